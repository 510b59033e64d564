"""The report for a terminal: a line for each file, and under it a line for each setting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import click

from nbpatch.model.outcomes import NOT_FOR_THIS_RUN, FileOutcome, FileResult, StepOutcome
from nbpatch.report.diff import coloured_diff
from nbpatch.report.safe import one_line, readable
from nbpatch.report.table import aligned
from nbpatch.report.view import View, step_label, step_values

_COLOURS = {"changed": "green", "refused": "yellow", "error": "red"}
MOST_IDLE_REWRITES = 3  # more would bury the few that match


def render(results: Iterable[FileResult], view: View) -> str:
    coming, results = results, []
    lines: list[str] = []
    for result in coming:  # each as it comes, while other processes work on the rest
        results.append(result)
        if _is_shown(result.outcome, view, alone=False):
            lines += file_lines(result, view)
    if len(results) == 1 and not lines and _is_shown(results[0].outcome, view, alone=True):
        lines += file_lines(results[0], view)
    if len(results) != 1 or not lines or view.remedy:
        lines += [""] * bool(lines) + [view.summary(r.outcome.status for r in results)]
    if notebooks := sum(r.written.suffix.lower() == ".ipynb" for r in results if r.written):
        which = "the notebook is" if notebooks == 1 else "a changed notebook is"
        lines.append(
            f"If {which} open, reload it and restart its kernel: "
            "an open tab would save over the change."
        )
    elif any(r.written and r.outcome.path.suffix.lower() == ".ipynb" for r in results):
        lines.append("Restart the notebook's kernel, so that it reads the changed files again.")
    return "\n".join(lines) + "\n"


def file_lines(result: FileResult, view: View) -> Iterator[str]:
    outcome = result.outcome
    headline, *rest = readable(outcome.reason).split("\n")
    status = click.style(view.word(outcome.status), fg=_COLOURS.get(outcome.status))
    if any(change.module for change in outcome.changes):
        status += " " + one_line(", ".join(map(str, outcome.changed_files)))
    elif result.written and result.written != outcome.path:
        status += f", written to {one_line(str(result.written))}"
    yield f"{one_line(str(outcome.path))}: {status}" + (f": {headline}" if headline else "")
    yield from (f"  {line.removeprefix('  ')}" for line in rest)
    yield from _step_lines(outcome, view)
    for warning in outcome.warnings:
        text = readable(warning).replace("\n", "\n    ")
        yield f"  {click.style('warning', fg='yellow')}: {text}"
    if view.diff and outcome.status == "changed":
        yield coloured_diff(outcome)


def _is_shown(outcome: FileOutcome, view: View, *, alone: bool) -> bool:
    if outcome.status == "skipped":
        # A reason with a place is a near miss, such as a loop that is never called.
        return view.show_skipped or ((alone or outcome.place is not None) and not view.brief)
    return outcome.status != "unchanged" or not view.brief


def _is_idle_rewrite(step: StepOutcome) -> bool:
    return step.name == "rewrite" and step.status != "changed" and step.detail != "ignored"


def _step_lines(outcome: FileOutcome, view: View) -> Iterator[str]:
    if outcome.status not in ("changed", "unchanged"):
        return  # Nothing was applied, and the reason says why.
    steps = [step for step in outcome.steps if step.status == "changed" or not view.brief]
    steps = [step for step in steps if step.detail != NOT_FOR_THIS_RUN] or steps
    if sum(map(_is_idle_rewrite, steps)) > MOST_IDLE_REWRITES:
        steps = [step for step in steps if not _is_idle_rewrite(step)]
    # Runs that share their code get one line.
    alike: dict[object, list[StepOutcome]] = {}
    for index, step in enumerate(steps):
        rest = (step.name, step.recipe, step_values(step), view.place_of(step), step.detail)
        alike.setdefault(rest if step.run else index, []).append(step)
    groups = [group for each in alike.values() for group in _by_runs(each)]
    rows = [
        (_label(group, outcome), step_values(step), one_line(str(view.place_of(step) or "")))
        for group in groups
        for step in group[:1]
    ]
    for (step, *_), row in zip(groups, aligned(rows), strict=True):
        yield f"  {row}"
        if step.detail:
            yield from (f"      {line}" for line in readable(step.detail).split("\n"))


def _by_runs(steps: list[StepOutcome]) -> Iterator[list[StepOutcome]]:
    """Split into stretches of consecutive runs."""
    for _, group in groupby(enumerate(steps), lambda each: (each[1].run or 0) - each[0]):
        yield [step for _, step in group]


def _label(steps: list[StepOutcome], outcome: FileOutcome) -> str:
    first, last = steps[0], steps[-1]
    if first is last:
        return step_label(first, outcome)
    return f"runs {first.run}-{last.run}: {step_label(replace(first, run=None), outcome)}"
