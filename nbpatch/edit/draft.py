"""A cell in the course of being edited: its text, its tree, and the way between the two."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nbpatch.edit.edits import Span
from nbpatch.edit.style import Style
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.text import byte_length, line_starts


@dataclass(frozen=True, eq=False)
class Block:
    """The statements under one header. `field` is "body", "orelse" or "finalbody"."""

    owner: ast.AST
    field: str
    statements: list[ast.stmt]


@dataclass(frozen=True)
class Stretch:
    """Neighbouring statements of one block, by the index of the first and the last."""

    block: Block
    first: int
    last: int

    @property
    def statements(self) -> list[ast.stmt]:
        return self.block.statements[self.first : self.last + 1]

    @property
    def previous(self) -> ast.stmt | None:
        return self.block.statements[self.first - 1] if self.first else None

    @property
    def following(self) -> ast.stmt | None:
        rest = self.block.statements[self.last + 1 : self.last + 2]
        return rest[0] if rest else None


class Draft:
    """Offsets count characters of `text`, which always ends with a newline."""

    def __init__(self, cell: int, text: str, style: Style) -> None:
        self.cell, self.text, self.style = cell, text, style
        self._starts = line_starts(text)

    @cached_property
    def tree(self) -> ast.Module:
        return self.parse()

    def parse(self) -> ast.Module:
        code = parse_cell(self.text[:-1])
        if code.tree is None:
            place = Place(self.cell, code.error_line)
            raise Refusal(
                f"{place}: with this edit the code does not parse ({code.error}). "
                "Make the change by hand."
            )
        return code.tree

    def offset(self, line: int, column: int) -> int:
        if not 0 < line < len(self._starts):
            raise Refusal(f"{Place(self.cell, line)}: there is no such line to edit.")
        start = self._starts[line - 1]
        head = self.text[start : start + column]
        if head.isascii():
            return start + column
        encoded = head.encode("utf-8", "surrogatepass")[:column]
        return start + sum(byte & 0xC0 != 0x80 for byte in encoded)

    def range(self, span: Span) -> tuple[int, int]:
        return self.offset(span.line, span.column), self.offset(span.end_line, span.end_column)

    def span(self, start: int, end: int) -> Span:
        def place(offset: int) -> tuple[int, int]:
            return self.line(offset), byte_length(self.before(offset))

        return Span(self.cell, *place(start), *place(end))

    def start(self, node: ast.AST) -> int:
        """Where a node begins, counting its decorators."""
        at = vars(node)
        if at.get("decorator_list"):
            return self.text.rindex("@", 0, self.start(at["decorator_list"][0]))
        return self.offset(at["lineno"], at["col_offset"])

    def end(self, node: ast.AST) -> int:
        return self.offset(vars(node)["end_lineno"], vars(node)["end_col_offset"])

    def line(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def line_start(self, offset: int) -> int:
        return self._starts[self.line(offset) - 1]

    def line_end(self, offset: int) -> int:
        return self.text.index("\n", offset)

    def before(self, offset: int) -> str:
        """The text of the line, up to `offset`."""
        return self.text[self.line_start(offset) : offset]

    def after(self, offset: int) -> str:
        return self.text[offset : self.line_end(offset)]

    def indent(self, offset: int) -> str:
        line = self.after(self.line_start(offset))
        return line[: len(line) - len(line.lstrip(" \t\f"))].rpartition("\f")[2]

    def path_to(self, span: Span) -> list[ast.AST]:
        """The nodes that hold `span`, outermost first."""
        start, end = self.range(span)

        def search(node: ast.AST) -> list[ast.AST]:
            for child in ast.iter_child_nodes(node):
                if not hasattr(child, "lineno"):
                    if rest := search(child):
                        return [child, *rest]
                elif self.start(child) <= start and end <= self.end(child):
                    # Before Python 3.12, each part of an f-string has the span of the whole.
                    rest = search(child)
                    if rest or not isinstance(node, ast.JoinedStr):
                        return [child, *rest]
            return []

        offsets, stretches = self._statements
        index = bisect_right(offsets, start) - 1
        nearest = stretches[index].statements[0] if index >= 0 else None
        if nearest and end <= self.end(nearest):
            return [nearest, *search(nearest)]
        return search(self.tree)

    def stretch(self, span: Span) -> Stretch:
        """The statements that `span` covers."""
        start, end = self.range(span)
        offsets, stretches = self._statements
        index = bisect_right(offsets, start) - 1
        # `ast` puts a decorated definition at its `def`, which is past where it begins.
        if index < 0 or start > self.offset(*_own_start(stretches[index].statements[0])):
            raise self.refusal(start, "no statement begins here")
        found = stretches[index]
        last = bisect_left(found.block.statements, end, key=self.start) - 1
        return Stretch(found.block, found.first, max(last, found.first))

    def refusal(self, offset: int, problem: str) -> Refusal:
        return Refusal(
            f"{Place(self.cell, self.line(offset))}: {problem}. Make the change by hand."
        )

    @cached_property
    def _statements(self) -> tuple[list[int], list[Stretch]]:
        by_offset = {
            self.start(statement): Stretch(block, index, index)
            for block in blocks(self.tree)
            for index, statement in enumerate(block.statements)
        }
        offsets = sorted(by_offset)
        return offsets, [by_offset[offset] for offset in offsets]


def blocks(node: ast.AST) -> Iterator[Block]:
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        children = getattr(node, field, None) or []
        if children and isinstance(children[0], ast.stmt):
            yield Block(node, field, children)
        for child in children:
            yield from blocks(child)


def _own_start(statement: ast.stmt) -> tuple[int, int]:
    return statement.lineno, statement.col_offset
