"""Pieces of HTML in which a notebook's text stays text. Pages and notebook outputs share them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html import escape

from nbpatch.model.outcomes import FileOutcome
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.report.diff import diff_lines
from nbpatch.report.safe import readable

_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def text(content: str) -> str:
    return escape(readable(content)).replace("\n", "<br>")


def paragraphs(texts: Iterable[str], style: str = "") -> Iterator[str]:
    opening = f'<p class="{style}">' if style else "<p>"
    return (f"{opening}{text(content)}</p>" for content in texts if content)


def badge(word: str, style: str = "") -> str:
    """`style` is `pass` for green, `fail` for red, or anything else for amber."""
    return f'<span class="verdict {escape(style or word)}">{escape(word)}</span>'


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. A column with nothing under its header is left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    lines = []
    for number, row in enumerate(zip(*columns, strict=True)):
        tag = "td" if number else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in row) + "</tr>")
    return f'<div class="scroll"><table>{"".join(lines)}</table></div>'


def diff(patch: FileOutcome) -> str:
    spans = []
    for change in patch.changes:
        old_name, _new_name, *lines = diff_lines(replace(patch, changes=(change,)))
        title = (
            old_name.removeprefix("--- ")
            if change.module or change.cell == SCRIPT_CELL
            else f"cell {change.cell}"
        )
        # Each line ends in a break, for viewers that drop the style sheet.
        spans.append(f'<span class="place">{escape(title)}\n</span>')
        spans += [
            f'<span class="{_DIFF_CLASSES.get(line[0], "same")}">{escape(line)}\n</span>'
            for line in lines
        ]
    return f"<pre><code>{''.join(spans)}</code></pre>"
