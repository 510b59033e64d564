"""`--override NAME=VALUE`: give a setting of the notebook another value, for one run."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nbpatch.edit.draft import Draft
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.syntax import try_parse
from nbpatch.notebook.text import Splice, splice
from nbpatch.rewrite.excerpts import draft_of

# Of the places that give a name a value, only those of the best rank are changed.
VARIABLE, FIELD, LOCAL, ARGUMENT, DEFAULT = range(5)


@dataclass(frozen=True)
class _Binding:
    name: str  # dotted: `cfg.batch_size` for a field or key of `cfg`
    rank: int
    value: ast.expr


def apply_overrides(document: Document, overrides: Sequence[tuple[str, str]]) -> Document:
    for name, value in overrides:
        document = _override(document, name, as_source(value, document))
    return document


def as_source(value: str, document: Document) -> str:
    """Python if it is that, and else a string, as `cpu` or `data/small.txt` is meant."""
    parsed = try_parse(value.strip(), "eval")
    if isinstance(parsed, SyntaxError) or "\n" in value or "#" in value:
        return repr(value)
    known = {name for cell in document.cells for name in _names(parse_cell(cell.source).tree)}
    has_call = any(isinstance(node, ast.Call | ast.Attribute) for node in ast.walk(parsed))
    is_word = isinstance(getattr(parsed, "body", None), ast.Name)
    if not _names(parsed) or (_names(parsed) <= known and (has_call or not is_word)):
        return f"({value.strip()})" if "," in value or " " in value.strip() else value.strip()
    return repr(value)


def _names(tree: ast.AST | None) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} if tree else set()


def full_name(document: Document, name: str) -> str:
    """`cfg.width` for `width`, if that is no variable but a field or key of `cfg`."""
    matches = [found for _, found in _matches(_every_binding(document), name)]
    fields = [found.name for found in matches if found.rank == FIELD]
    is_variable = any(found.rank == VARIABLE for found in matches)
    return fields[0] if len(set(fields)) == 1 and not is_variable else name


def _every_binding(document: Document) -> list[tuple[int, _Binding]]:
    trees = {cell.number: parse_cell(cell.source).tree for cell in document.cells}
    return [(cell, found) for cell, tree in trees.items() if tree for found in _bindings(tree)]


def _matches(every: list[tuple[int, _Binding]], name: str) -> list[tuple[int, _Binding]]:
    return [(cell, found) for cell, found in every if f".{found.name}".endswith(f".{name}")]


def _override(document: Document, name: str, source: str) -> Document:
    every = _every_binding(document)
    matches = _matches(every, name)
    if not matches and "." in name:  # a field of an instance, which its class gives a value
        return _override(document, name.partition(".")[2], source)
    if not matches:
        known = {found.name.rpartition(".")[2] for _, found in every}
        near = [other for other in known if other.lower() == name.lower()]
        near = near or difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {near[0]}?" if near else "Name a variable, field, key or argument."
        raise NbpatchError(f"--override {name}: nothing gives {name} a value. {hint}")
    best = min(found.rank for _, found in matches)
    splices: dict[int, list[Splice]] = {}
    for cell, found in matches:
        if found.rank == best:
            splices.setdefault(cell, []).append(
                _splice(draft_of(document, cell), found.value, source)
            )
    return document.with_sources(
        {cell: splice(document.cell(cell).source, sorted(each)) for cell, each in splices.items()}
    )


def _splice(draft: Draft, node: ast.expr, text: str) -> Splice:
    """Keeps the number of lines, so that findings point at the lines of the file."""
    breaks = "\n" * ((node.end_lineno or node.lineno) - node.lineno)
    return Splice(draft.start(node), draft.end(node), f"({text}{breaks})" if breaks else text)


def _bindings(node: ast.AST, owner: str = "", rank: int = VARIABLE) -> Iterator[_Binding]:
    inner = owner
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield from _assigned(target, node.value, owner, rank)
            inner = f"{owner}{_dotted(target)}."
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                yield _Binding(f"{owner}{key.value}", max(rank, FIELD), value)
    elif isinstance(node, ast.Call):
        yield from _arguments(node, owner, rank)
    elif isinstance(node, ast.ClassDef):
        inner, rank = f"{node.name}.", max(rank, FIELD)
    elif isinstance(node, ast.FunctionDef):
        named = [*node.args.args[::-1], *node.args.posonlyargs[::-1]]
        pairs = [*zip(named, node.args.defaults[::-1], strict=False)]
        pairs += [
            (a, d) for a, d in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True) if d
        ]
        yield from (_Binding(f"{node.name}.{a.arg}", DEFAULT, value) for a, value in pairs)
        inner, rank = f"{node.name}.", max(rank, LOCAL)
    elif isinstance(node, ast.For | ast.While):
        rank = max(rank, LOCAL)
    for child in ast.iter_child_nodes(node):
        yield from _bindings(child, inner, rank)


def _assigned(target: ast.expr, value: ast.expr, owner: str, rank: int) -> Iterator[_Binding]:
    if isinstance(target, ast.Tuple):
        if isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
            for part, item in zip(target.elts, value.elts, strict=True):
                yield from _assigned(part, item, owner, rank)
    elif name := _dotted(target):
        # `self.width = width` only hands the value on.
        hands_on = "." in name and _dotted(value).rpartition(".")[2] == name.rpartition(".")[2]
        if not hands_on:
            yield _Binding(f"{owner}{name}", max(rank, FIELD) if "." in name else rank, value)


def _arguments(call: ast.Call, owner: str, rank: int) -> Iterator[_Binding]:
    is_option = _dotted(call.func).endswith(".add_argument")
    flags = [str(a.value) for a in call.args if isinstance(a, ast.Constant)] if is_option else []
    for keyword in call.keywords:
        if keyword.arg == "default" and flags:
            yield _Binding(flags[-1].lstrip("-").replace("-", "_"), FIELD, keyword.value)
        elif keyword.arg:
            # A literal in `cfg = Config(width=512)` outranks the default in the class.
            is_field = owner and rank <= FIELD and not _names(keyword.value)
            yield _Binding(f"{owner}{keyword.arg}", FIELD if is_field else ARGUMENT, keyword.value)


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return f"{_dotted(node.value)}.{node.slice.value!s}"
    return ""
