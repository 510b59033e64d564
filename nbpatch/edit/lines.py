"""A block as a flat list of statements, comment lines and blank lines."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import libcst as cst

Line = cst.EmptyLine | cst.BaseStatement
BLANK = cst.EmptyLine(indent=False)

# Comments that speak to a tool about the cell or file, not to a reader about the next statement.
_DIRECTIVE = re.compile(
    r"""\#(?:
        ! | .*\bcoding[:=] | \ ///                            # shebang, encoding, script metadata
      | \s*[!%] | \ (?:---|\+|-)\s*$ | \ \+\ \w+= | \ In\[    # Jupytext and nbconvert
      | \s*@title                                             # Colab
      | \s*\| | \s*(?:export[is]?|hide)\s*$                   # nbdev
      | \s*nbpatch:
    )""",
    re.VERBOSE,
)


def lines_of(body: Sequence[Any], footer: Sequence[cst.EmptyLine]) -> list[Line]:
    """libcst keeps comments in the statement below them. Here each is an item of its own."""
    lines: list[Line] = []
    for node in body:
        lines += node.leading_lines
        lines.append(node.with_changes(leading_lines=()) if node.leading_lines else node)
    return [*lines, *footer]


def comment_line(text: str) -> cst.EmptyLine:
    return cst.EmptyLine(comment=cst.Comment(text))


def regrouped(lines: list[Any]) -> tuple[list[Any], list[cst.EmptyLine]]:
    """The statements, each holding the comments above it, and the comments after the last."""
    body, above = [], []
    for line in lines:
        if isinstance(line, cst.EmptyLine):
            above.append(line)
        else:
            body.append(line.with_changes(leading_lines=above) if above else line)
            above = []
    return body, above


def top_of_comments(lines: list[Any]) -> int:
    """Where the comments begin that lead the next statement."""
    top = len(lines)
    while top and isinstance(line := lines[top - 1], cst.EmptyLine) and line.comment:
        if not line.indent or line.whitespace.value or _DIRECTIVE.match(line.comment.value):
            break
        top -= 1
    return top


def is_hanging_comment(line: cst.EmptyLine) -> bool:
    """Indented further than its block, it belongs to the statement above."""
    return bool(line.comment and line.indent and line.whitespace.value)


def is_blank(line: object) -> bool:
    return isinstance(line, cst.EmptyLine) and not line.comment


class Shift(cst.CSTTransformer):
    """Prepares lines at `margin` for another block, where they are `added` further right.

    Left to itself, libcst would indent blank lines, and not the line after a backslash.
    """

    def __init__(self, margin: str, added: str, default_indent: str) -> None:
        self._margins, self._added, self._default_indent = [margin], added, default_indent

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.IndentedBlock):
            self._margins.append(node.indent or self._default_indent)
        return True

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        if isinstance(node, cst.IndentedBlock):
            self._margins.pop()
        elif isinstance(node, cst.SimpleWhitespace) and "\n" in node.value:
            return node.with_changes(value=node.value.replace("\n", "\n" + self._added))
        elif is_blank(node) and node.indent:
            space = cst.SimpleWhitespace("".join(self._margins) + node.whitespace.value)
            return node.with_changes(indent=False, whitespace=space)
        return node
