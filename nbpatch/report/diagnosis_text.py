"""The report of `diagnose` for a terminal: each cause, its evidence, its mend and the proof."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable, Iterator

import click

from nbpatch.diagnose.results import Cause, Diagnosis
from nbpatch.report import diagnosis as words
from nbpatch.report import tuning
from nbpatch.report.curves_terminal import terminal_panels, terminal_plot
from nbpatch.report.diff import coloured_diff
from nbpatch.report.safe import one_line, readable

_COLOURS = {"healthy": "green", "mended": "green", "inconclusive": "yellow"}
_WIDEST = 100


def render(results: Iterable[Diagnosis]) -> str:
    results = list(results)
    # Over a folder, the files with nothing to say would bury the others.
    quiet = [
        r for r in results if results[1:] and r.verdict == "healthy" and not (r.ran or r.notes)
    ]
    hidden = set(map(id, quiet))
    lines = [line for result in results if id(result) not in hidden for line in _lines(result)]
    if quiet:
        lines.append(f"No cause shows in {len(quiet):,} of {len(results):,} files.")
    return "".join(f"{line}\n" for line in lines)


def cause_lines(cause: Cause) -> Iterator[str]:
    place = f"{one_line(str(cause.place))}: " if cause.place else ""
    yield f"  {place}{click.style(cause.code, bold=True)}"
    yield from _wrapped(cause.message, 4, hanging=0)
    for label, text in words.details(cause):
        yield from _wrapped(f"{label}: {text}", 4)
    if cause.choices:
        yield "    Your choice:"
        yield from (line for choice in cause.choices for line in _wrapped(f"- {choice}", 6))
    if cause.patch:
        yield from (f"      {line}" for line in coloured_diff(cause.patch).split("\n"))
    for text in words.proof_lines(cause.proof) if cause.proof else ():
        yield from _wrapped(f"Proof: {text}", 4)


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    answer = click.style(words.answer(diagnosis), fg=_COLOURS.get(diagnosis.verdict, "red"))
    took = f" ({diagnosis.seconds:.0f} s)" if diagnosis.ran else ""
    yield f"{one_line(str(diagnosis.path))}: {answer}{took}"
    yield from _wrapped(diagnosis.reason, 2)
    for cause in diagnosis.causes:
        yield from ([""] if diagnosis.ran else [])
        yield from cause_lines(cause)
    if diagnosis.causes and (panel := words.loss_panel(diagnosis)):
        yield from _set_apart(terminal_panels([panel]))
    if diagnosis.causes and diagnosis.search and (rates := tuning.score_panel(diagnosis.search)):
        yield from _set_apart(terminal_plot(rates))
    ending = [*(f"note: {note}" for note in diagnosis.notes), *words.closing(diagnosis)]
    yield from ([""] if ending and diagnosis.causes and diagnosis.ran else [])
    yield from (line for text in ending for line in _wrapped(text, 2))


def _set_apart(lines: list[str]) -> list[str]:
    return ["", *lines] if lines else []


def _wrapped(text: str, indent: int, hanging: int = 2) -> Iterator[str]:
    width = max(40, min(shutil.get_terminal_size((_WIDEST, 24)).columns, _WIDEST))
    for number, part in enumerate(readable(text).split("\n")):
        first, rest = " " * (indent + 2 * bool(number)), " " * (indent + hanging)
        yield from textwrap.wrap(
            part,
            width,
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )
