"""Floats in the code. A trace that never looked at one holds for any other in its place."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import TypeGuard, TypeVar

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Const

Result = TypeVar("Result")
# The new text of each float, by the nodes that lead from its cell's tree down to it.
Respelled = Mapping[tuple[ast.AST, ...], str]


class Literals:
    """`read`: the floats whose number was asked for. `quoted`: the code whose text was."""

    def __init__(self) -> None:
        self.read: set[ast.AST] = set()
        self.quoted: set[ast.AST] = set()
        self.supposed: dict[ast.AST, str] = {}
        self._steering: set[ast.AST] = set()

    def note_traced(self) -> None:
        """The trace may depend on all that has been asked for until now."""
        self._steering |= self.read | self.quoted

    def supposing(self, respelled: Respelled, study: Callable[[], Result]) -> Result | None:
        """What `study` finds in the trace, were these floats spelled so. None if it cannot tell."""
        holders = {holder for path in respelled for holder in path}
        if not holders.isdisjoint(self._steering):
            return None
        self.quoted.clear()
        self.supposed = {path[-1]: text for path, text in respelled.items()}
        try:
            result = study()
        finally:
            self.supposed = {}
        return result if holders.isdisjoint(self.quoted) else None


class Float(Const):
    """A float other than zero. To ask for its `constant` counts as looking at it."""

    node: ast.Constant
    is_float = True

    def __init__(self, node: ast.Constant, moment: Moment, literals: Literals) -> None:
        self.node, self.moment, self.root, self._literals = node, moment, self, literals

    @property
    def constant(self) -> object:
        self._literals.read.add(self.node)
        text = self._literals.supposed.get(self.node)
        return float(text) if text else self.node.value

    @property
    def text(self) -> str:
        return self._literals.supposed.get(self.node) or super().text


def is_float(node: ast.AST) -> TypeGuard[ast.Constant]:
    return type(node) is ast.Constant and type(node.value) is float and bool(node.value)
