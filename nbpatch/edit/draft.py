"""A cell that is being edited: converts between its text's offsets, spans and syntax nodes."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nbpatch.edit.edits import Span
from nbpatch.edit.style import Style
from nbpatch.model.errors import Refusal
from nbpatch.model.frozen import frozen
from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.text import byte_length, line_starts

_BY_HAND = "Make the change by hand."
OVERLAP = "two edits overlap here"


@dataclass(frozen=True, eq=False)
class Block:
    """The statements under one header. `field` is "body", "orelse" or "finalbody"."""

    owner: ast.AST
    field: str
    statements: list[ast.stmt]


@frozen
class Stretch:
    """Neighbouring statements of one block, by the index of the first and the last."""

    block: Block
    first: int
    last: int

    @property
    def statements(self) -> list[ast.stmt]:
        return self.block.statements[self.first : self.last + 1]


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
            what = f"with this edit the code does not parse ({code.error})"
            raise Refusal(what, Place(self.cell, code.error_line), advice=_BY_HAND)
        return code.tree

    @cached_property
    def magic_lines(self) -> set[int]:
        return {magic.line for magic in parse_cell(self.text[:-1]).magics}

    def offset(self, line: int, column: int) -> int:
        if not 0 < line < len(self._starts):
            raise Refusal("there is no such line to edit", Place(self.cell, line))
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

        found = self._statement_at(start, end)
        return [*found.statements, *search(found.statements[0])] if found else search(self.tree)

    def stretch(self, span: Span) -> Stretch:
        """The statements that `span` covers."""
        start, end = self.range(span)
        found = self._statement_at(start, start + 1)
        # `ast` puts a decorated definition at its `def`, which is past where it begins.
        node = found.statements[0] if found else None
        if not found or not node or start > self.offset(node.lineno, node.col_offset):
            raise self.refusal(start, "no statement begins here")
        last = bisect_left(found.block.statements, end, key=self.start) - 1
        return Stretch(found.block, found.first, max(last, found.first))

    def refusal(self, offset: int, problem: str) -> Refusal:
        return Refusal(problem, Place(self.cell, self.line(offset)), advice=_BY_HAND)

    def is_elif(self, node: ast.stmt) -> bool:
        return isinstance(node, ast.If) and self.text.startswith("elif", self.start(node))

    def _statement_at(self, start: int, end: int, owner: ast.AST | None = None) -> Stretch | None:
        """The innermost statement that holds these offsets."""
        for block in child_blocks(owner or self.tree):
            index = bisect_right(block.statements, start, key=self.start) - 1
            if index >= 0 and end <= self.end(node := block.statements[index]):
                return self._statement_at(start, end, node) or Stretch(block, index, index)
        return None


def child_blocks(node: ast.AST) -> Iterator[Block]:
    """The blocks directly under a statement, in order."""
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        children = getattr(node, field, None) or []
        if field in ("handlers", "cases"):
            yield from (Block(child, "body", child.body) for child in children)
        elif children:
            yield Block(node, field, children)
