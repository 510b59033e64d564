"""Edits as data. Steps return them; `apply.apply_edits` carries them out.

New code is written with four-space indents from column 0 and double quotes. It takes on the
cell's own indentation, quotes, line length and line ends as it is applied. No edit deletes a
comment: one that loses its code is kept on a line of its own.
"""

from __future__ import annotations

from typing import Literal

from nbpatch.model.frozen import frozen
from nbpatch.notebook.span import Span as Span


@frozen
class Replace:
    """Replace an expression, in brackets where precedence needs them."""

    span: Span
    code: str


@frozen
class Surround:
    """Put code around an expression, which keeps its bytes, with brackets where they are needed."""

    span: Span
    before: str
    after: str


@frozen
class ReplaceWord:
    """Replace text that is not Python, such as a flag's value on a shell line."""

    span: Span
    text: str


@frozen
class AddArgument:
    """Append `name=code` to a call. With no name, put `code` in front of all its arguments."""

    span: Span
    name: str
    code: str


@frozen
class RemoveArgument:
    """Remove the argument, dict entry or element whose value is at `span`."""

    span: Span


@frozen
class AddItem:
    """Add a positional argument, or an element, beside the one at `span`."""

    span: Span
    side: Literal["before", "after"]
    code: str


@frozen
class AddEntry:
    """Append `"key": code` to a dict display."""

    span: Span
    key: str
    code: str


@frozen
class AddParameter:
    """Give the function defined at `span` a parameter that callers pass by keyword."""

    span: Span
    name: str
    default: str = "None"
    annotation: str = ""


@frozen
class RequireParameter:
    """Take a parameter's default away, and put it after the others that have none."""

    span: Span
    name: str


@frozen
class Insert:
    """Insert statements beside the statement at `span`, in its block.

    `before` goes above the comment lines that lead the statement. Blank lines at either end of
    `code` are kept, except where they would double a blank line or open or close a block.
    Inserts at one place keep their order, but those marked `first` go ahead of the others.
    """

    span: Span
    side: Literal["before", "after"]
    code: str
    first: bool = False


@frozen
class ReplaceStatements:
    """Replace the statements of one block that `span` covers; with no code, remove them.

    A block left empty gets `pass`, and an `else` left empty goes.
    """

    span: Span
    code: str = ""


@frozen
class Wrap:
    """Indent the statements that `span` covers under a new header, such as `with x:`."""

    span: Span
    header: str


@frozen
class Move:
    """Move the statements that `span` covers, with their comments, beside another of the cell."""

    span: Span
    to: Span
    side: Literal["before", "after"]


Edit = (
    Replace
    | Surround
    | AddItem
    | Move
    | ReplaceWord
    | AddArgument
    | RemoveArgument
    | AddEntry
    | AddParameter
    | RequireParameter
    | Insert
    | ReplaceStatements
    | Wrap
)
