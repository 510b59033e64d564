"""Edits within a statement: parse it with libcst, transform it, and splice what libcst prints."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from nbpatch.edit.draft import Draft
from nbpatch.edit.items import edit_items
from nbpatch.edit.render import LIBCST_ERRORS
from nbpatch.edit.targets import ExpressionEdit, Target, ValueEdit, find_target
from nbpatch.edit.values import edit_value
from nbpatch.notebook.text import Splice, line_starts

# libcst is slow, so of a statement with more characters it gets only the part around the edits.
_LONG = 80
_NOT_ALONE = ast.FormattedValue | ast.Match


def edit_expressions(draft: Draft, edits: Sequence[ExpressionEdit]) -> list[Splice]:
    return list(_splices(draft, [find_target(draft, edit) for edit in edits]))


def _splices(draft: Draft, targets: list[Target], depth: int = 0) -> Iterator[Splice]:
    """Edit each node at `depth` of the paths, or else its children, if libcst cannot do it."""
    groups: dict[Any, list[Target]] = {}
    for target in targets:
        groups.setdefault(target.path[depth], []).append(target)
    for node, group in groups.items():
        is_last = any(node is _innermost_holder(draft, target) for target in group)
        if (is_last or _is_whole_piece(draft, node)) and (done := _edit(draft, node, group)):
            yield done
        elif is_last:
            raise draft.refusal(draft.start(node), "libcst cannot edit this code")
        else:
            yield from _splices(draft, group, depth + 1)


def _is_whole_piece(draft: Draft, node: Any) -> bool:
    """Whether it is a short expression, or a short statement that holds no others."""
    if (
        not isinstance(node, ast.expr | ast.stmt)
        or isinstance(node, _NOT_ALONE)
        or hasattr(node, "body")
    ):
        return False
    start, end = draft.start(node), draft.end(node)
    return end - start <= _LONG


def _innermost_holder(draft: Draft, target: Target) -> Any:
    """The target's node; but the brackets of a lone generator are those of its call."""
    *outer, node = target.path
    is_lone = outer and isinstance(outer[-1], ast.Call) and draft.end(outer[-1]) == draft.end(node)
    return outer[-1] if is_lone else node


def _edit(draft: Draft, node: Any, targets: list[Target]) -> Splice | None:
    """None unless libcst reads the node, prints it back exactly, and holds each target."""
    start, end = draft.offset(node.lineno, node.col_offset), draft.end(node)
    head, tail = ("(", ")\n") if isinstance(node, ast.expr) else ("", "\n")
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        end, tail = draft.start(node.body[0]), "pass\n"
    text = head + draft.text[start:end] + tail
    try:
        module = cst.parse_module(text)
        if module.code != text:
            return None
        editor = _Editor(draft, module, text, start - len(head), targets)
        code = module.visit(editor).code
    except LIBCST_ERRORS:
        return None
    return None if editor.waiting else Splice(start, end, code[len(head) : -len(tail)])


class _Editor(cst.CSTTransformer):
    def __init__(
        self, draft: Draft, module: cst.Module, text: str, origin: int, targets: list[Target]
    ) -> None:
        self._draft = draft
        self._ranges = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
        self._starts = [origin + start for start in line_starts(text)]
        self._lone_generators: dict[cst.CSTNode, tuple[int, int]] = {}
        self.waiting: dict[tuple[int, int] | None, list[Target]] = {}  # None is the `def`
        for target in targets:
            node = target.path[-1]
            key = (draft.start(node), draft.end(node)) if isinstance(node, ast.expr) else None
            self.waiting.setdefault(key, []).append(target)

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.Call) and len(node.args) == 1:
            opening = self._range(node.whitespace_after_func)[1]
            self._lone_generators[node.args[0].value] = opening, self._range(node)[1]
        return bool(self.waiting)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        old, node = original_node, updated_node
        if isinstance(old, cst.FunctionDef):
            return edit_items(self._draft, node, self.waiting.pop(None))
        if not isinstance(old, cst.BaseExpression):
            return node
        place, own_brackets = self._range(old), 0
        # `ast` counts the brackets of a tuple or a generator as part of it, and libcst does not.
        if place not in self.waiting and isinstance(old, cst.Tuple | cst.GeneratorExp):
            own_brackets = len(old.lpar[-1:])
            if own_brackets:
                place = self._range(old.lpar[-1])[0], self._range(old.rpar[0])[1]
            place = place if own_brackets else self._lone_generators.get(old, place)
        targets = self.waiting.pop(place, [])
        if within := [target for target in targets if not isinstance(target.edit, ValueEdit)]:
            node = edit_items(self._draft, node, within)
        if whole := [target for target in targets if isinstance(target.edit, ValueEdit)]:
            kept = len(node.lpar) - own_brackets
            left, right = node.lpar[:kept], node.rpar[own_brackets:]
            node = node.with_changes(lpar=node.lpar[kept:], rpar=node.rpar[:own_brackets])
            for target in whole:
                node = edit_value(self._draft, node, target)
            node = node.with_changes(lpar=[*left, *node.lpar], rpar=[*node.rpar, *right])
        return node

    def _range(self, node: cst.CSTNode) -> tuple[int, int]:
        start, end = self._ranges[node].start, self._ranges[node].end
        return self._starts[start.line - 1] + start.column, self._starts[end.line - 1] + end.column
