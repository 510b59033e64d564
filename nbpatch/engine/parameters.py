"""A parameter that a patch adds becomes a required one, where every caller now passes it.

It starts as `name=None`, since runs that share a function are patched one after the other.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nbpatch.edit.apply import apply_edits
from nbpatch.edit.edits import (
    AddItem,
    Edit,
    RemoveArgument,
    Replace,
    ReplaceStatements,
    RequireParameter,
    Span,
    Surround,
)
from nbpatch.edit.imports import ensure_import
from nbpatch.model.frozen import frozen
from nbpatch.model.place import SCRIPT_CELL, Place
from nbpatch.model.problem import Note
from nbpatch.notebook.bindings import name_bound_by
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document

_EXPORTED = re.compile(r"(?m)^#\s*\|?\s*export")


@frozen
class _Added:
    """A new parameter that is None by default."""

    cell: int
    function: ast.FunctionDef
    parameter: ast.arg
    is_method: bool


def with_required_parameters(original: Document, patched: Document) -> Document:
    # A function that hands the parameter on goes first, so that the next is sure to get it.
    while found := next(_always_passed(original, patched), None):
        patched = _require(patched, *found)
    edits = [edit for added in _added(original, patched) for edit in _may_be_none(patched, added)]
    return apply_edits(patched, edits) if edits else patched


def optional_parameters(original: Document, patched: Document) -> Iterator[Note]:
    """Why a new parameter has a default that no call in sight makes use of."""
    for added in _added(original, patched):
        if _calls(patched, added) is None:
            name = added.function.name
            message = f"{added.parameter.arg} is optional, since other code may call {name}."
            yield Note(message, Place(added.cell, added.function.lineno))


def _nodes(document: Document, word: str) -> Iterator[tuple[int, ast.AST]]:
    """Those of the cells that have this word, and that run in the notebook itself."""
    for cell in document.cells:
        code = parse_cell(cell.source) if word in cell.source else None
        if code and code.tree and not code.written_file:
            yield from ((cell.number, node) for node in ast.walk(code.tree))


def _functions(source: str) -> Iterator[tuple[ast.FunctionDef, bool]]:
    for parent in ast.walk(parse_cell(source).tree or ast.Pass()):
        children = (n for n in ast.iter_child_nodes(parent) if isinstance(n, ast.FunctionDef))
        yield from ((node, isinstance(parent, ast.ClassDef)) for node in children)


def _added(original: Document, patched: Document) -> Iterator[_Added]:
    for before, after in zip(original.cells, patched.cells, strict=True):
        if after is before or after.source.count("None") <= before.source.count("None"):
            continue
        old = [function for function, _ in _functions(before.source)]
        for function, is_method in _functions(after.source):
            twins = [each for each in old if each.name == function.name]
            had = {each.arg for twin in twins for each in twin.args.args}
            pairs = zip(function.args.args[::-1], function.args.defaults[::-1], strict=False)
            for parameter, default in pairs if twins else ():
                if parameter.arg not in had and ast.unparse(default) == "None":
                    yield _Added(after.number, function, parameter, is_method)


def _calls(document: Document, added: _Added) -> list[tuple[int, ast.Call]] | None:
    """None if the function may be called in some other way, or from another file."""
    name, source = added.function.name, document.cell(added.cell).source
    if added.cell == SCRIPT_CELL or parse_cell(source).written_file or _EXPORTED.search(source):
        return None
    if added.function.decorator_list or name.startswith("__") or name == "forward":
        return None
    codes = (parse_cell(cell.source) for cell in document.cells if name in cell.source)
    if any(code.error or any(name in magic.text for magic in code.magics) for code in codes):
        return None
    nodes, field = list(_nodes(document, name)), "attr" if added.is_method else "id"
    mentions = [node for _, node in nodes if vars(node).get(field) == name]
    calls = [(cell, n) for cell, n in nodes if isinstance(n, ast.Call) and n.func in mentions]
    is_only = sum(isinstance(n, ast.FunctionDef) and n.name == name for _, n in nodes) == 1
    return calls if is_only and len(calls) == len(mentions) else None


def _always_passed(
    original: Document, patched: Document
) -> Iterator[tuple[_Added, list[tuple[int, ast.Call]]]]:
    for added in _added(original, patched):
        declared, calls = added.function.args, _calls(patched, added)
        if not calls or declared.posonlyargs or declared.vararg:
            continue
        given = [_keyword(call, added.parameter.arg) for _, call in calls]
        is_in_the_way = any(
            len(call.args) > _position(added) or any(isinstance(n, ast.Starred) for n in call.args)
            for _, call in calls
        )
        if not is_in_the_way and all(
            each and _is_made(original, patched, each.value, cell)
            for each, (cell, _) in zip(given, calls, strict=True)
        ):
            yield added, calls


def _position(added: _Added) -> int:
    """How many arguments have no default."""
    return len(added.function.args.args) - len(added.function.args.defaults) - added.is_method


def _keyword(call: ast.Call, name: str) -> ast.keyword | None:
    return next((each for each in call.keywords if each.arg == name), None)


def _is_made(original: Document, patched: Document, argument: ast.expr, cell: int) -> bool:
    """Whether a variable only ever holds what the patch makes, and so is never None."""
    if not isinstance(argument, ast.Name):
        return False
    for added in _added(original, patched):
        lines = range(added.function.lineno, (added.function.end_lineno or 0) + 1)
        if (added.cell, added.parameter.arg) == (cell, argument.id) and argument.lineno in lines:
            return False
    return _bindings(original, argument.id).isdisjoint(_bindings(patched, argument.id))


def _bindings(document: Document, name: str) -> set[str]:
    """How a variable gets its values: the whole assignment, or else the kind of binding."""
    nodes = [node for _, node in _nodes(document, name)]
    assigned = {each: node for node in nodes for each in vars(node).get("targets", ())}
    return {ast.dump(assigned.get(node, node)) for node in nodes if name_bound_by(node) == name}


def _require(document: Document, added: _Added, calls: list[tuple[int, ast.Call]]) -> Document:
    name, position = added.parameter.arg, _position(added)
    edits: list[Edit] = [RequireParameter(Span.of(added.cell, added.function), name)]
    edits += _without_guards(added)
    # Where every argument goes by its position, this one does too.
    is_positional = position and all(
        len(call.args) == position and len(call.keywords) == 1 for _, call in calls
    )
    if not is_positional:
        return apply_edits(document, edits)
    passed = [call.keywords[0].value for _, call in calls]
    edits += (
        RemoveArgument(Span.of(cell, value)) for (cell, _), value in zip(calls, passed, strict=True)
    )
    document = apply_edits(document, edits)
    moved = zip(_calls(document, added) or (), passed, strict=True)
    items = (
        AddItem(Span.of(at, call.args[-1]), "after", ast.unparse(x)) for (at, call), x in moved
    )
    return apply_edits(document, items)


def _without_guards(added: _Added) -> Iterator[Edit]:
    guard = f"{added.parameter.arg} is not None"
    for node in ast.walk(added.function):
        match node:
            case ast.If(test, [only], []) if ast.unparse(test) == guard:
                yield ReplaceStatements(Span.of(added.cell, node), ast.unparse(only))
            case ast.If(ast.BoolOp(ast.And(), [first, rest])) if ast.unparse(first) == guard:
                yield Replace(Span.of(added.cell, node.test), ast.unparse(rest))


def _may_be_none(document: Document, added: _Added) -> Iterator[Edit]:
    """Not `| None`, which Python 3.9 cannot evaluate."""
    if annotation := added.parameter.annotation:
        function = Span.of(added.cell, added.function)
        yield from ensure_import(document, "from typing import Optional", function)
        yield Surround(Span.of(added.cell, annotation), "Optional[", "]")
