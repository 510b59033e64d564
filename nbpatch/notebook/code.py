"""A cell's source as a syntax tree, with positions true to the source."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from functools import lru_cache

from nbpatch.model.frozen import frozen
from nbpatch.notebook.limits import MAX_CELL_CHARACTERS
from nbpatch.notebook.magics import Magic, Masking, mask
from nbpatch.notebook.syntax import try_parse
from nbpatch.notebook.text import byte_length, line_starts

__all__ = ["CellCode", "Magic", "parse_cell"]

_NEWER_SYNTAX = re.compile(
    r"""\b(?:(?:def|class|type)\s+\w+\s*\[ | type\s+\w+\s*= | (?i:r?[ft]|[ft]r)["'] | except)""",
    re.VERBOSE,
)


@frozen
class CellCode:
    """`tree` is shared between callers, so leave it as it is. It is None if there is an `error`.

    `python` is what was parsed. Its lines are the source's, but `%time` and the margin of an
    indented cell are gone from it: take a node's text from the source.
    """

    tree: ast.Module | None
    python: str
    magics: tuple[Magic, ...] = ()
    written_file: str | None = None
    appends: bool = False
    error: str = ""
    error_line: int = 0


@lru_cache(maxsize=4096)
def parse_cell(source: str) -> CellCode:
    if len(source) > MAX_CELL_CHARACTERS:
        error = f"the code is longer than the limit of {MAX_CELL_CHARACTERS:,} characters"
        return CellCode(None, source, error=error, error_line=1)
    parsed = try_parse(source)
    # A pasted `In [1]: a = 1` is Python too: an annotated assignment to `In[1]`.
    if isinstance(parsed, ast.Module) and not source.startswith("In ["):
        return CellCode(parsed, source)

    masking = mask(source)
    python = masking.python
    if python != source:
        parsed = try_parse(python)
    if isinstance(parsed, SyntaxError) and _may_be_newer(python, parsed):
        from nbpatch.notebook.newer_syntax import mask_newer_syntax

        python = mask_newer_syntax(python)
        parsed = try_parse(python)
    found = (python, tuple(masking.magics), masking.written_file, masking.appends)
    if isinstance(parsed, SyntaxError):
        return CellCode(None, *found, error=parsed.msg, error_line=parsed.lineno or 1)
    assert isinstance(parsed, ast.Module)
    _restore_positions(parsed, masking)
    return CellCode(parsed, *found)


def _may_be_newer(python: str, error: SyntaxError) -> bool:
    """Most cells that fail are simply wrong, and not worth libcst's import."""
    line = "".join(python.split("\n")[(error.lineno or 1) - 1 :][:1])
    return "f-string" in error.msg or bool(_NEWER_SYNTAX.search(line))


def _restore_positions(tree: ast.Module, masking: Masking) -> None:
    """Move each position past what was cut from its line, and stretch each placeholder."""
    source, starts = masking.source, line_starts(masking.source + "\n")

    def place(offset: int) -> tuple[int, int]:
        line = bisect_right(starts, offset)
        return line, byte_length(source[starts[line - 1] : offset])

    cuts: dict[int, list[tuple[int, int]]] = {}
    ends: dict[tuple[int, int], tuple[int, int]] = {}
    for start, end, text in masking.splices:
        line, column = place(start)
        if text.strip():
            ends[line, column + len(text.strip())] = place(end)
        elif not text:
            cuts.setdefault(line, []).append((column, byte_length(source[start:end])))

    def restore(line: int, column: int) -> tuple[int, int]:
        for cut_column, width in cuts.get(line, ()):
            if column >= cut_column:
                column += width
        return line, column

    touched = sorted({*cuts, *(line for line, _ in ends)})
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        at = vars(node)
        if "lineno" in at:
            first = min([at["lineno"], *(part.lineno for part in at.get("decorator_list", ()))])
            if bisect_right(touched, first - 1) == bisect_right(touched, at["end_lineno"]):
                continue
            at["lineno"], at["col_offset"] = restore(at["lineno"], at["col_offset"])
            end_at = restore(at["end_lineno"], at["end_col_offset"])
            at["end_lineno"], at["end_col_offset"] = ends.get(end_at, end_at)
        pending += ast.iter_child_nodes(node)
