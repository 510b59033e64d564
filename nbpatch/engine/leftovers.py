"""What a patch leaves unused: an import goes, and a definition is reported."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nbpatch.engine.follow import apply_across
from nbpatch.engine.places import cell_changes, differing_lines
from nbpatch.engine.review import WORD
from nbpatch.model.outcomes import CellChange
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document

# Importing a module of the project's own may do more than bind a name, so that stays.
LIBRARIES = ("torch.", "transformers.", "timm.", "diffusers.")
OWN_READ = re.compile(r"\bself(?:\.\w+)+\b(?![.(]| *=[^=])")
FROM_IMPORT = re.compile(r"\bfrom \S+ import (\([^)]*|.*)")


def without_dead_imports(original: Document, patched: Document) -> Document:
    names = set(_used_less(each for each in cell_changes(original, patched) if not each.module))
    sources = [cell.source for cell in patched.cells] if names else []
    imports = (line for source in sources for line in FROM_IMPORT.findall(source))
    if names.isdisjoint(word for line in imports for word in WORD.findall(line)):
        return patched
    from nbpatch.rewrite.dead_imports import dead_imports, import_changes
    from nbpatch.rewrite.names import names_of

    suspects = (
        each
        for each in names_of(patched).bindings
        if each.name in names and each.imported.startswith(LIBRARIES)
    )
    dead = dead_imports(suspects, patched, patched)
    return apply_across(patched, import_changes(patched, dead, [])) if dead else patched


def _used_less(changes: Iterable[CellChange]) -> list[str]:
    lost: Counter[str] = Counter()
    for change in changes:
        before, after = differing_lines(change)
        lost.update(WORD.findall(before))
        lost.subtract(WORD.findall(after))
    return [name for name, count in lost.items() if count > 0]


def leftovers(patched: Document, changes: Sequence[CellChange]) -> Iterator[Note]:
    """Names that the patch leaves defined, with nothing reading them."""
    names, dead = _used_less(changes), set[Place]()
    yield from _unread_attributes(patched, changes)
    yield from _unread_parameters(changes, names)
    for name in names:
        word = re.compile(rf"\b{name}\b")
        lines = [
            (place, code)
            for cell in patched.cells
            if name in cell.source
            for number, line in enumerate(cell.source.split("\n"), 1)
            if name in line and (place := Place(cell.number, number)) not in dead
            for code in [line.partition("#")[0]]
            for _ in word.findall(code)
        ]
        if len(lines) == 1 and re.match(
            rf"\s*((def|class|import) {name}\b|[\"']?{name}[\"']?\s*[:=][^=])",
            lines[0][1],
        ):
            yield Note(f"{name} is no longer used, and can be removed.", lines[0][0])
            # What only fed it is unused too.
            for place, code in _lines_of_statement(patched, lines[0][0]):
                dead.add(place)
                names += WORD.findall(code)


def _unread_attributes(patched: Document, changes: Sequence[CellChange]) -> Iterator[Note]:
    """Such as `self.hparams.max_epochs`, whose last word lives on as a parameter."""
    for change in (each for each in changes if not each.module):
        for read in sorted({*OWN_READ.findall(change.before)} - {*OWN_READ.findall(change.after)}):
            name = read.rpartition(".")[2]
            lines = enumerate(change.after.split("\n"), 1)
            declared = (at for at, line in lines if re.search(rf"def .*\b{name}\b", line))
            is_read = any(read in OWN_READ.findall(cell.source) for cell in patched.cells)
            if not is_read and (line := next(declared, None)):
                yield Note(
                    f"{read} is no longer read, so this parameter has no effect.",
                    Place(change.cell, line),
                )


def _unread_parameters(changes: Sequence[CellChange], names: list[str]) -> Iterator[Note]:
    def unread(source: str) -> dict[tuple[str, str], int]:
        nodes = ast.walk(parse_cell(source).tree or ast.Pass())
        return {
            (function.name, each.arg): each.lineno
            for function in (node for node in nodes if isinstance(node, ast.FunctionDef))
            for each in (*function.args.args, *function.args.kwonlyargs)
            if each.arg in names
            and not any(getattr(node, "id", "") == each.arg for node in ast.walk(function))
        }

    for change in (each for each in changes if names and "def " in each.before):
        before = unread(change.before)
        for (function, name), line in unread(change.after).items():
            if (function, name) not in before and f"def {function}(" in change.before:
                message = f"{function} no longer reads its parameter {name}, which has no effect."
                yield Note(message, Place(change.cell, line, change.module))


def _lines_of_statement(document: Document, start: Place) -> Iterator[tuple[Place, str]]:
    source = document.cell(start.cell).source
    nodes = ast.walk(parse_cell(source).tree or ast.Pass())
    ends = (n.end_lineno for n in nodes if isinstance(n, ast.stmt) and n.lineno == start.line)
    lines = source.split("\n")[start.line - 1 : next(ends, start.line)]
    return ((Place(start.cell, number), line) for number, line in enumerate(lines, start.line))
