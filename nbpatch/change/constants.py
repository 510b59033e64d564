"""Where a new constant goes: beside the notebook's own settings, and laid out like them."""

from __future__ import annotations

import ast

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import (
    NewLiteral,
    Value,
)


def assignment(name: str, number: NewLiteral) -> str:
    return f"{name} = {number.text}" + (f"  # {number.remark}" if number.remark else "")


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
