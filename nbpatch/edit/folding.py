"""Break a new expression over several lines where one would be too long, much as Black does."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import libcst as cst

from nbpatch.edit.brackets import (
    Items,
    bracketed,
    brackets_of,
    code_of,
    line_break,
    with_inner_space,
)
from nbpatch.model.frozen import frozen

_OPERATIONS = cst.BinaryOperation | cst.BooleanOperation


@frozen
class Room:
    """The space for an expression. It starts at `column`, and `tail` characters follow it."""

    width: int
    step: str  # one level of indentation
    margin: str = ""  # the indentation of its first line
    column: int = 0
    tail: int = 0

    def holds(self, code: str) -> bool:
        padded = " " * self.column + code + " " * self.tail
        return all(len(line) <= self.width for line in padded.split("\n"))

    def inner(self) -> Room:
        margin = self.margin + self.step
        return replace(self, margin=margin, column=len(margin), tail=0)


def fold(node: Any, room: Room) -> Any:
    code = code_of(node)
    if room.holds(code) or "#" in code:
        return node
    match node:
        case cst.Call(args=[]):
            return fold_part(node, "func", room)
        case cst.Attribute() | cst.Subscript():
            return fold_part(node, "value", room)
        case cst.Lambda():
            return fold_part(node, "body", room)
        case cst.Call() | cst.Dict() | cst.List() | cst.Set() | cst.Tuple(lpar=[_, *_]):
            return _fold_items(node, room)
    if "\n" in code or not isinstance(node, _OPERATIONS | cst.IfExp | cst.BaseComp):
        return node
    is_lone_generator = isinstance(node, cst.GeneratorExp) and not node.lpar
    if is_lone_generator or (room.column == len(room.margin) and not brackets_of(node)):
        return _break_within(node, room)
    inner = room.inner()
    node = node if brackets_of(node) else bracketed(node)
    node = node if inner.holds(code_of(node)[1:-1]) else _break_within(node, inner)
    return with_inner_space(node, line_break(inner.margin), line_break(room.margin))


def fold_part(node: Any, field: str, room: Room) -> Any:
    """Fold one child, in the room that the rest of the node's line leaves it."""
    part = getattr(node, field)
    head, _, tail = code_of(node).rpartition(code_of(part))
    tail = tail.partition("\n")[0]
    room = replace(room, column=room.column + len(head), tail=room.tail + len(tail))
    return node.with_changes(**{field: fold(part, room)})


def _fold_items(node: Any, room: Room) -> Any:
    items, inner = Items(node), room.inner()
    bare = [item.with_changes(comma=cst.MaybeSentinel.DEFAULT) for item in items.nodes]
    joined = ", ".join(code_of(item).strip() for item in bare)
    gap: Any = cst.SimpleWhitespace(" ")
    if "\n" in joined or not inner.holds(joined):
        gap, items.ends_with_comma = line_break(inner.margin), len(bare) > 1
        items.nodes = [fold_part(item, "value", replace(inner, tail=1)) for item in bare]
    items.gaps = [line_break(inner.margin), *[gap] * (len(bare) - 1), line_break(room.margin)]
    return items.build() if bare else node


def _break_within(node: Any, room: Room) -> Any:
    """Start a line at each operator, `if`, `else` or `for`."""
    gap = line_break(room.margin)
    if isinstance(node, cst.IfExp):
        return node.with_changes(whitespace_before_if=gap, whitespace_before_else=gap)
    if isinstance(node, cst.BaseComp):
        return node.with_changes(for_in=node.for_in.with_changes(whitespace_before=gap))
    return node.with_changes(
        left=fold(node.left, room),
        operator=node.operator.with_changes(whitespace_before=gap),
        right=fold(node.right, replace(room, column=room.column + len("or "))),
    )
