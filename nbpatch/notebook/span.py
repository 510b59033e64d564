"""The place of a syntax node in a cell."""

from __future__ import annotations

import ast
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Span:
    """Where a node stands in a cell, as `ast` counts: lines from 1, columns in UTF-8 bytes."""

    cell: int
    line: int
    column: int
    end_line: int
    end_column: int
    module: str = ""  # another file, named as in `Place`

    @classmethod
    def of(cls, cell: int, node: ast.expr | ast.stmt, module: str = "") -> Span:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return cls(cell, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset, module)
