"""Which of a notebook's imports the warm parent may do on behalf of all trials."""

from __future__ import annotations

import ast
import re

from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document

# Slow to import, and known to write nothing of the user's and to survive a fork.
_HEAVY = frozenset(
    {
        *("torch", "torchvision", "torchaudio", "torchmetrics", "timm", "lightning"),
        *("pytorch_lightning", "transformers", "accelerate", "peft", "trl", "datasets"),
        *("numpy", "scipy", "pandas", "sklearn", "matplotlib", "seaborn", "PIL", "tqdm"),
    }
)
# What a library does as it is imported may depend on these having come first.
_PREPARES_IMPORTS = re.compile(r"\benviron\b|putenv|%(set_)?env|dotenv|sys\.path|unsloth")
_INSTALLS = re.compile(r"\b(pip3?|conda|mamba|uv)\b.*\b(install|add)\b")


def heavy_imports(document: Document, allow_shell: bool) -> list[str]:
    folder = document.path.parent
    found: list[str] = []
    for cell in document.cells:
        tree = parse_cell(cell.source).tree
        barrier = _PREPARES_IMPORTS.search(cell.source)
        if allow_shell and _INSTALLS.search(cell.source):
            break
        last_line = cell.source.count("\n", 0, barrier.start() if barrier else None)
        for node in tree.body if tree else ():
            if node.lineno <= last_line + (not barrier):
                found += [
                    statement
                    for package, statement in _imports(node)
                    if package in _HEAVY
                    and not (folder / f"{package}.py").exists()
                    and not (folder / package / "__init__.py").exists()
                ]
        if barrier:
            break
    return list(dict.fromkeys(found))


def _imports(node: ast.stmt) -> list[tuple[str, str]]:
    """Each top package, and the statement that imports from it."""
    if isinstance(node, ast.Import):
        return [(alias.name.partition(".")[0], f"import {alias.name}") for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [(node.module.partition(".")[0], ast.unparse(node))]
    return []
