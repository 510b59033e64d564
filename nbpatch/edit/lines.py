"""Where statements stand among the lines of a cell, and how to give them lines of their own."""

from __future__ import annotations

import ast
import re

from nbpatch.edit.draft import Draft, Stretch
from nbpatch.notebook.lexer import code_tokens, tokens
from nbpatch.notebook.magics import STATEMENT_MAGIC, mask
from nbpatch.notebook.text import Splice

# Comments that speak to a tool about the cell or file, not to a reader about the next statement.
_DIRECTIVE = re.compile(
    r"""\#(?:
        ! | .*\bcoding[:=] | \ ///                            # shebang, encoding, script metadata
      | \s*[!%] | \ (?:---|\+|-)$ | \ \+\ \w+= | \ In\[       # Jupytext and nbconvert
      | \s*@title                                             # Colab
      | \s*\| | \s*(?:export[is]?|hide)$                      # nbdev
      | \s*nbpatch:
    )""",
    re.VERBOSE,
)


def starts_line(draft: Draft, statement: ast.stmt) -> bool:
    start = draft.start(statement)
    before, top = draft.before(start), draft.line_start(start)
    if draft.text.endswith("\\\n", 0, top):
        *_, last = tokens(draft.text, draft.line_start(top - 1), top)
        if last.kind == "continuation":
            return False
    return not before.strip() or bool(STATEMENT_MAGIC.fullmatch(before.lstrip()))


def is_elif(draft: Draft, statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and draft.text.startswith("elif", draft.start(statement))


def top_of(draft: Draft, stretch: Stretch) -> int:
    """Where the comment lines that lead the statements begin, or else their own line."""
    start = draft.start(stretch.statements[0])
    indent, top = draft.indent(start), draft.line_start(start)
    floor = draft.end(stretch.previous) if stretch.previous else 0
    while top and draft.line_start(top - 1) >= floor:
        line = draft.before(top - 1)
        if not line.startswith(indent + "#") or _DIRECTIVE.match(line.strip()):
            break
        top = draft.line_start(top - 1)
    return top


def bottom_of(draft: Draft, stretch: Stretch) -> int:
    """The start of the line after the statements, and after the comments that end their blocks."""
    last = stretch.statements[-1]
    bottom = draft.line_end(draft.end(last)) + 1
    width = len(draft.indent(draft.start(last)))
    while (
        bottom < len(draft.text)
        and _is_comment(draft.after(bottom))
        and len(draft.indent(bottom)) > width
    ):
        bottom = draft.line_end(bottom) + 1
    return bottom


def else_keyword(draft: Draft, stretch: Stretch) -> int:
    """Where the `else` stands that opens the block."""
    owner = vars(stretch.block.owner)
    above = (owner.get("handlers") or owner["body"])[-1]
    return next(
        token.start for token in code_tokens(draft.text, draft.end(above)) if token.text == "else"
    )


def unfold(draft: Draft, stretch: Stretch, above: bool, below: bool) -> list[Splice]:
    """One step towards a line break above or below the statements; none once they have it."""
    head, first = stretch.block.statements[0], stretch.statements[0]
    start = draft.start(head)
    if is_elif(draft, head):
        indent = draft.indent(start)
        return [
            Splice(start, start, f"else:\n{indent}{draft.style.indent}"),
            Splice(start, start + len("el"), ""),
            *indent_lines(draft, start, draft.end(head))[1:],
        ]
    if not starts_line(draft, head):
        colon = len(draft.text[:start].rstrip(" \t\\\n"))
        if isinstance(stretch.block.owner, ast.Module) or draft.text[colon - 1] != ":":
            raise draft.refusal(start, "cannot add lines beside one that is pasted with its prompt")
        header = _header(draft, stretch, colon)
        if STATEMENT_MAGIC.fullmatch(draft.before(header).lstrip()):
            raise draft.refusal(start, "%time takes one line, and this edit needs more")
        return [Splice(colon, start, "\n" + draft.indent(header) + draft.style.indent)]

    gaps = [(above, stretch.previous, first), (below, stretch.statements[-1], stretch.following)]
    return [
        Splice(draft.end(left), draft.start(right), "\n" + draft.indent(start))
        for wanted, left, right in gaps
        if wanted and left and right and not starts_line(draft, right)
    ]


def indent_lines(draft: Draft, start: int, end: int) -> list[Splice]:
    """One more level for the lines from `start` to `end`, but not within a string or a magic."""
    python = mask(draft.text).python
    rows = python.split("\n")
    in_strings: set[int] = set()
    line = 1
    for token in tokens(python):
        breaks = token.text.count("\n")
        if token.kind == "string":
            in_strings.update(range(line + 1, line + breaks + 1))
        line += breaks
    outer, splices = draft.indent(start), []
    for line in range(draft.line(start), draft.line(end - 1) + 1):
        if line not in in_strings and rows[line - 1].strip():
            offset = draft.offset(line, 0)
            offset += len(outer) if draft.text.startswith(outer, offset) else 0
            splices.append(Splice(offset, offset, draft.style.indent))
    return splices


def _header(draft: Draft, stretch: Stretch, colon: int) -> int:
    """A place on the first line of the header that ends at `colon`."""
    owner = stretch.block.owner
    if stretch.block.field == "finalbody":
        return colon
    if stretch.block.field == "orelse":
        return else_keyword(draft, stretch)
    return draft.start(owner.pattern if isinstance(owner, ast.match_case) else owner)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")
