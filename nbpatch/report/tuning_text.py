"""The report of `tune` for a terminal: the answer, the ranked trials, a plot and the patch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import click

from nbpatch.model.outcomes import FileResult
from nbpatch.report import tuning as words
from nbpatch.report.curves_terminal import terminal_plot
from nbpatch.report.formats import text
from nbpatch.report.safe import one_line, readable
from nbpatch.report.table import aligned
from nbpatch.report.view import View
from nbpatch.validate.trial_results import Tuning

_COLOURS = {"changed": "green", "kept": "green", "unknown": "yellow"}


def render(results: Iterable[Tuning], diff: bool = False) -> str:
    return "".join(f"{line}\n" for result in results for line in _lines(result, diff))


def _lines(tuning: Tuning, diff: bool) -> Iterator[str]:
    search = tuning.search
    answer = click.style(readable(words.answer(search)), fg=_COLOURS.get(search.outcome, "red"))
    took = f" ({tuning.seconds:.0f} s)" if search.trials else ""
    yield f"{one_line(str(tuning.path))}: {answer}{took}"
    body = [*words.conclusions(search), *(f"note: {note}" for note in search.notes)]
    if search.trials:
        rows = [[one_line(readable(cell)) for cell in row] for row in words.ranked_table(search)]
        body += ["", words.method(tuning), *aligned(rows)]
    yield from (f"  {line}".rstrip() for part in body for line in readable(part).split("\n"))
    if (panel := words.score_panel(search)) and (plot := terminal_plot(panel)):
        yield from ("", *plot)
    if tuning.patch:
        result = FileResult(tuning.patch, tuning.path if tuning.written else None)
        yield f"\n{text.render([result], View(dry_run=not tuning.written, diff=diff)).rstrip()}"
        if tuning.patch.status == "changed" and not tuning.written:
            yield "Write it with --fix."
    if tuning.saved:
        yield f"Saved the recipe as {one_line(str(tuning.saved))}."
