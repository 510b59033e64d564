"""A file's result as messages at lines of the file, which is what code review tools take."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from nbpatch.engine.batch import FileResult, change_place, leading_place
from nbpatch.model.place import Place
from nbpatch.project.git import repository_path
from nbpatch.report.diff import plain_diff
from nbpatch.report.safe import readable
from nbpatch.report.view import View, step_label, step_values

Level = Literal["error", "warning", "note"]

# Beside these, each recipe is a rule.
RULES = {
    "refused": "nbpatch cannot make the change with certainty.",
    "error": "nbpatch cannot read or write the file.",
    "warning": "Something to know before this change is merged.",
}


@dataclass(frozen=True)
class Finding:
    path: str
    line: int
    level: Level
    rule: str
    message: str


def findings(result: FileResult, view: View) -> Iterator[Finding]:
    outcome = result.outcome

    def finding(level: Level, rule: str, place: Place | None, message: str) -> Finding:
        if place and str(place) not in message:
            message = f"{place}: {message}"
        line = result.file_lines.get(place, 1) if place else 1
        path = repository_path(result.written or outcome.path)
        return Finding(path, line, level, rule, readable(message))

    if outcome.status in ("refused", "error"):
        yield finding("error", outcome.status, outcome.place, outcome.reason)
    if outcome.status != "changed":
        return
    first = change_place(outcome.changes[0]) if outcome.changes else None
    # The first message carries the diff, since the steps' edits may be one and the same.
    diff = f"\n\n{plain_diff(outcome)}"
    for step in outcome.steps:
        if step.status == "changed":
            message = f"{step_label(step, outcome)}: {step_values(step)}\n{step.detail}".strip()
            place = step.original_place if view.dry_run else step.place
            level: Level = "error" if view.dry_run else "note"
            yield finding(level, step.recipe or "recipe", place or first, (message + diff).strip())
            diff = ""
    for warning in outcome.warnings:
        yield finding("warning", "warning", leading_place(warning), warning)
