"""Listing a new parameter in a docstring that lists the others under `Args:`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import takewhile

from nbpatch.analysis.moments import Unit
from nbpatch.edit.edits import ReplaceWord, Span


def document_parameter(
    unit: Unit, function: ast.AST, name: str, is_scheduler: bool
) -> Iterator[ReplaceWord]:
    if not (isinstance(function, ast.FunctionDef) and ast.get_docstring(function)):
        return
    docstring = function.body[0]
    # The last line is left out: it holds the closing quotes.
    numbered = list(enumerate(unit.lines, 1))[docstring.lineno : (docstring.end_lineno or 0) - 1]
    start = next((at for at, (_, line) in enumerate(numbered, 1) if line.strip() == "Args:"), None)
    entries = list(takewhile(lambda each: each[1].strip(), numbered[start:])) if start else []
    is_closed = start and len(numbered) > start + len(entries)
    if not entries or not (is_closed or unit.lines[entries[-1][0]].strip() in ('"""', "'''")):
        return
    if any(line.rstrip().endswith(":") and " " not in line.strip() for _, line in entries):
        return  # another section follows with no gap
    (_, first), (number, last) = entries[0], entries[-1]
    end, margin = len(last.encode()), first[: len(first) - len(first.lstrip())]
    what = "learning rate scheduler to step after each update"
    text = f"\n{margin}{name}: The {what if is_scheduler else name.replace('_', ' ')}."
    yield ReplaceWord(Span(unit.cell, number, end, number, end, unit.module), text)
