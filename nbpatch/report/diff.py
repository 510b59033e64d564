"""A file's changes for reading: cell by cell, as code and not as JSON."""

from __future__ import annotations

from collections.abc import Iterator

import click

from nbpatch.model.outcomes import FileOutcome
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.notebook.secrets import masked_lines
from nbpatch.report.hunks import hunks
from nbpatch.report.safe import one_line, printable

# An unchanged line may be a whole data set.
_MAX_CONTEXT_WIDTH = 300
_COLOURS = {"-": "red", "+": "green", "@": "cyan"}


def diff_lines(outcome: FileOutcome) -> Iterator[str]:
    for change in outcome.changes:
        name = one_line(str(outcome.file_of(change.module)))
        if change.cell != SCRIPT_CELL:
            name += f" (cell {change.cell})"
        yield from (f"--- {name}", f"+++ {name}")
        # Compared before masking, so that a changed credential still shows as a change.
        if not (found := list(hunks(_lines(change.before), _lines(change.after)))):
            continue
        old = masked_lines(change.before, range(found[0].old.start, found[-1].old.stop))
        new = masked_lines(change.after, range(found[0].new.start, found[-1].new.stop))
        for hunk in found:
            yield hunk.header
            for sign, index in hunk.rows:
                line = new[index] if sign == "+" else old[index]
                if sign == " " and len(line) > _MAX_CONTEXT_WIDTH:
                    line = f"{line[:_MAX_CONTEXT_WIDTH]} ..."
                yield printable(sign + line)


def plain_diff(outcome: FileOutcome) -> str:
    return "\n".join(diff_lines(outcome))


def coloured_diff(outcome: FileOutcome) -> str:
    return "\n".join(
        click.style(line, fg=_COLOURS[line[0]]) if line[0] in _COLOURS else line
        for line in diff_lines(outcome)
    )


def _lines(source: str) -> list[str]:
    return source.removesuffix("\n").split("\n") if source else []
