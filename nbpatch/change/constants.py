"""Where a new constant or helper goes: beside the notebook's own, and laid out like them."""

from __future__ import annotations

import ast
from typing import Literal

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import (
    Class,
    Function,
    NewLiteral,
    Value,
)
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.notebook.span import Span


def assignment(name: str, number: NewLiteral, equals: str = " = ") -> str:
    return f"{name}{equals}{number.text}" + (f"  # {number.remark}" if number.remark else "")


def settings_line(value: Value | None) -> Moment | None:
    """The top-level `NAME = number` that a setting comes from."""
    root = value.root if value else None
    moment = root.moment if root else None
    if not (root and moment) or moment.path or moment.unit.module or moment.scope.parent:
        return None
    statement = moment.statement
    is_plain = isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
    return moment if is_plain and getattr(statement, "value", None) is root.node else None


def is_written_above(moment: Moment, anchor: Moment) -> bool:
    """Whether a statement runs later than the anchor, but is written above it."""
    return (moment.unit.cell, moment.statement.lineno) <= (
        anchor.unit.cell,
        anchor.statement.lineno,
    )


def aligned_width(anchor: Moment) -> int:
    """The width of the names, where the settings have their `=` in one column."""
    number = anchor.statement.lineno
    nearby = anchor.unit.lines[max(0, number - 4) : number + 3]
    column = anchor.unit.lines[number - 1].index("=")
    is_aligned = any(
        line[:column].endswith("  ") and line[column:].startswith("=") for line in nearby
    )
    return column - 1 - anchor.statement.col_offset if is_aligned else 0


def helper_home(use: Moment, set_up: Moment | None) -> tuple[Span, Literal["before", "after"]]:
    """Not in the middle of a cell that trains: in its set-up, after a definition, or on top."""
    unit, holder = use.unit, use.unit.outermost(use.statement)
    if unit.cell == SCRIPT_CELL or isinstance(holder, ast.FunctionDef | ast.ClassDef):
        return unit.span(holder), "before"
    if set_up and not set_up.path and set_up.scope is use.scope and set_up.unit.cell < unit.cell:
        last = set_up.unit.tree.body[-1]
        # The value of a last expression is what the cell shows.
        if isinstance(last, ast.Assign) and not set_up.unit.module:
            return set_up.unit.span(last), "after"
    defined = (
        held.root.moment
        for _, held in use.scope.items(use.time)
        if isinstance(held.root, Function | Class)
    )
    last_lines = [
        at
        for at in defined
        if at and at.scope is use.scope and not at.unit.module and at.unit.cell < unit.cell
        if at.statement is at.unit.tree.body[-1]
    ]
    if last_lines:
        return max(last_lines, key=lambda at: at.time).span, "after"
    leading = ast.Import | ast.ImportFrom | ast.Pass
    first = next(each for each in unit.tree.body if not isinstance(each, leading))
    return unit.span(first), "before"
