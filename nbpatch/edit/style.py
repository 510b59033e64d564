"""The indentation, quotes and line length that a cell uses, or else its notebook."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Cell
from nbpatch.notebook.lexer import logical_lines, tokens

# New code may always be this wide, and never wider than that, whatever the lines around it are.
SHORTEST_WIDTH, LONGEST_WIDTH = 88, 120


class Style:
    def __init__(self, cells: Sequence[Cell], fallback: Style | None = None) -> None:
        self._cells, self._fallback = cells, fallback

    @cached_property
    def indent(self) -> str:
        return self._commonest(_indents) or (self._fallback.indent if self._fallback else "    ")

    @cached_property
    def quote(self) -> str:
        return self._commonest(_quotes) or (self._fallback.quote if self._fallback else '"')

    @cached_property
    def width(self) -> int:
        """The longest line of code. Long comments and shell commands set no example."""
        codes = (parse_cell(cell.source).python for cell in self._cells)
        lengths = (len(line.partition("#")[0].rstrip()) for c in codes for line in c.split("\n"))
        return min(max(SHORTEST_WIDTH, *lengths), LONGEST_WIDTH)

    def _commonest(self, habits: Callable[[str], Iterator[str]]) -> str:
        codes = (parse_cell(cell.source).python for cell in self._cells)
        counts = Counter(habit for code in codes for habit in habits(code))
        return max(counts, key=lambda habit: (counts[habit], habit in ("    ", '"')), default="")


def _indents(code: str) -> Iterator[str]:
    outer = ""
    for first, *_ in logical_lines(code):
        if first.kind != "comment":
            indent = code[code.rfind("\n", 0, first.start) + 1 : first.start]
            if len(indent) > len(outer) and not indent.strip(" \t"):
                yield indent.removeprefix(outer)
            outer = indent


def _quotes(code: str) -> Iterator[str]:
    for token in tokens(code):
        if (
            token.kind == "string"
            and token.text[-1] in "\"'"
            and token.text[-3:] != token.text[-1] * 3
        ):
            yield token.text[-1]
