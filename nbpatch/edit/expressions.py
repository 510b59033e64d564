"""Edits within a statement: parse it with libcst, transform it, and splice what libcst prints.

libcst's position metadata is slow. So each node to edit is a placeholder name in the parsed text,
and the transformer puts the edited node in its place.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

import libcst as cst

from nbpatch.edit.brackets import code_of
from nbpatch.edit.draft import Draft
from nbpatch.edit.edits import Replace
from nbpatch.edit.items import edit_items
from nbpatch.edit.render import LIBCST_ERRORS, parse_expression
from nbpatch.edit.targets import ExpressionEdit, Target, ValueEdit, find_target
from nbpatch.edit.values import edit_value
from nbpatch.notebook.text import Splice, splice

# Of a statement with more characters, libcst gets only the part around the edits.
_LONG = 60
_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef


class _NotExact(Exception):
    """libcst would not print the code back as it is."""


def edit_expressions(draft: Draft, edits: Sequence[ExpressionEdit]) -> list[Splice]:
    return list(_splices(draft, [find_target(draft, edit) for edit in edits], 0))


def _splices(draft: Draft, targets: list[Target], depth: int) -> Iterator[Splice]:
    """Edit each node at `depth` of the paths, or else its children, if libcst cannot do it."""
    for node, group in _by_node(targets, depth).items():
        is_target = any(target.path[-1] is node for target in group)
        if is_target or _is_short_and_simple(draft, node):
            try:
                yield _splice(draft, node, group, depth)
                continue
            except (*LIBCST_ERRORS, _NotExact):
                if is_target:
                    raise draft.refusal(draft.start(node), "libcst cannot edit this") from None
        yield from _splices(draft, group, depth + 1)


def _by_node(targets: list[Target], depth: int) -> dict[Any, list[Target]]:
    groups: dict[Any, list[Target]] = {}
    for target in (each for each in targets if len(each.path) > depth):
        groups.setdefault(target.path[depth], []).append(target)
    return groups


def _is_short_and_simple(draft: Draft, node: Any) -> bool:
    has_own_syntax = isinstance(node, ast.expr | ast.stmt) and not hasattr(node, "body")
    is_part = isinstance(node, ast.FormattedValue | ast.Match | ast.Starred | ast.Slice)
    return has_own_syntax and not is_part and draft.end(node) - draft.start(node) <= _LONG


def _splice(draft: Draft, node: Any, targets: list[Target], depth: int) -> Splice:
    start, end = _extent(draft, node)
    code = code_of(_edited(draft, node, targets, depth))
    if isinstance(node, ast.stmt):
        return Splice(start, end, code.removesuffix(_ending(node)))
    return Splice(start, end, f"({code})" if _is_attached(node, targets) else code)


def _edited(draft: Draft, node: Any, targets: list[Target], depth: int) -> Any:
    """The node as libcst has it, after the edits of it and within it."""
    own = [target for target in targets if target.path[-1] is node]
    is_replaced = any(isinstance(target.edit, Replace) for target in own)
    result = None if is_replaced else _parsed(draft, node, targets, depth)
    if within := [target for target in own if not isinstance(target.edit, ValueEdit)]:
        result = edit_items(draft, result, within)
    for target in (each for each in own if isinstance(each.edit, ValueEdit)):
        result = edit_value(draft, result, target)
    return result


def _parsed(draft: Draft, node: Any, targets: list[Target], depth: int) -> Any:
    start, end = _extent(draft, node)
    holes: list[Splice] = []
    edited: dict[str, cst.BaseExpression] = {}
    for inner, group, level in _outermost_targets(targets, depth + 1):
        if not start <= draft.start(inner) < end:  # in a decorator
            raise _NotExact
        name = f"_edited{len(edited)}_"
        edited[name] = _edited(draft, inner, group, level)
        hole = f"({name})" if _is_attached(inner, group) else name
        holes.append(Splice(draft.start(inner) - start, draft.end(inner) - start, hole))
    text = splice(draft.text[start:end], sorted(holes))
    result: Any
    if isinstance(node, ast.stmt):
        text += _ending(node)
        result = cst.parse_statement(text)
        if isinstance(result, cst.FunctionDef) and isinstance(result.body, cst.IndentedBlock):
            result = result.with_changes(body=result.body.with_changes(indent=draft.indent(end)))
    else:
        result = parse_expression(text)
    if code_of(result) != text:
        raise _NotExact
    result = result.visit(_Filler(edited)) if edited else result
    if edited:
        raise _NotExact
    return result


def _outermost_targets(
    targets: list[Target], depth: int
) -> Iterator[tuple[Any, list[Target], int]]:
    for node, group in _by_node(targets, depth).items():
        if any(target.path[-1] is node for target in group):
            yield node, group, depth
        else:
            yield from _outermost_targets(group, depth + 1)


def _extent(draft: Draft, node: Any) -> tuple[int, int]:
    """Of a function, only the header."""
    start = draft.offset(node.lineno, node.col_offset)
    return start, draft.start(node.body[0]) if isinstance(node, _FUNCTION) else draft.end(node)


def _ending(statement: ast.stmt) -> str:
    return "pass\n" if isinstance(statement, _FUNCTION) else "\n"


def _is_attached(node: Any, targets: list[Target]) -> bool:
    return any(target.is_attached for target in targets if target.path[-1] is node)


class _Filler(cst.CSTTransformer):
    """Takes each node out of `edited`, and puts it in the place of its name."""

    def __init__(self, edited: dict[str, cst.BaseExpression]) -> None:
        self._edited = edited

    def on_visit(self, node: cst.CSTNode) -> bool:
        return bool(self._edited) and not isinstance(node, cst.Name)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        name = updated_node
        if not isinstance(name, cst.Name) or not (new := self._edited.pop(name.value, None)):
            return updated_node
        return new.with_changes(lpar=[*name.lpar, *new.lpar], rpar=[*new.rpar, *name.rpar])
