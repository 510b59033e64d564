"""Pieces of a cell's text, cut out so that they can be written somewhere else."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache

from nbpatch.edit.draft import Draft
from nbpatch.edit.style import Style
from nbpatch.notebook.document import Document
from nbpatch.notebook.lexer import tokens
from nbpatch.rewrite.per_document import per_document

LONGEST_SHOWN = 100


def draft_of(document: Document, cell: int) -> Draft:
    return _drafts(document)(cell)


@per_document
def _drafts(document: Document) -> Callable[[int], Draft]:
    style = Style(document.cells)

    @cache
    def draft(cell: int) -> Draft:
        return Draft(cell, document.cell(cell).source + "\n", Style([document.cell(cell)], style))

    return draft


def excerpt(draft: Draft, start: int, end: int) -> str:
    """The text between two offsets, less the indentation of the line on which it starts."""
    margin = draft.indent(start)
    return _each_further_line(draft.text[start:end], lambda line: line.removeprefix(margin))


def text_of(draft: Draft, node: ast.AST) -> str:
    return excerpt(draft, draft.start(node), draft.end(node))


def indented(code: str, margin: str) -> str:
    return _each_further_line(code, lambda line: margin + line if line else line)


def comments_in(code: str) -> list[str]:
    return [token.text for token in tokens(code) if token.kind == "comment"]


def with_comments(draft: Draft, first: ast.AST, last: ast.AST) -> tuple[int, int]:
    """The range of some statements, with the comment lines above and the comment at the end."""
    start, end = draft.start(first), draft.end(last)
    while not draft.before(start).strip() and (top := draft.line_start(start)):
        above = draft.before(top - 1)
        if not above.lstrip().startswith("#") or above.rstrip().endswith(('"""', "'''")):
            break
        start = top - 1 - len(above.lstrip())
    return start, draft.line_end(end) if draft.after(end).lstrip().startswith("#") else end


def shown(code: str) -> str:
    """Code on one line, short enough for a report."""
    line = " ".join(code[: 4 * LONGEST_SHOWN].split())
    return line if len(line) <= LONGEST_SHOWN else line[: LONGEST_SHOWN - 3] + "..."


def _each_further_line(code: str, change: Callable[[str], str]) -> str:
    """A line that continues a string is part of its value, and stays as it is."""
    breaks = [t.end for t in tokens(code) if t.kind in ("newline", "continuation")]
    pieces = [code[start:end] for start, end in zip([0, *breaks], [*breaks, None], strict=True)]
    return pieces[0] + "".join(piece if piece == "\n" else change(piece) for piece in pieces[1:])
