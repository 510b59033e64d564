"""Where something is in a notebook."""

from __future__ import annotations

from dataclasses import dataclass

SCRIPT_CELL = 0  # a .py file is one cell with this number


@dataclass(frozen=True, order=True)
class Place:
    """A line of a cell, or of a module beside the notebook. Both count from 1."""

    cell: int
    line: int
    module: str = ""

    def __str__(self) -> str:
        if self.module:
            return f"{self.module}, line {self.line}"
        if self.cell == SCRIPT_CELL:
            return f"line {self.line}"
        return f"cell {self.cell}, line {self.line}"
