"""A file's result as messages at lines of the file, which is what code review tools take."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from nbpatch.model.outcomes import FileResult
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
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
class Annotation:
    path: str
    line: int
    level: Level
    rule: str
    message: str


def findings(result: FileResult, view: View) -> Iterator[Annotation]:
    outcome = result.outcome

    def finding(level: Level, rule: str, place: Place | None, message: str) -> Annotation:
        line = result.file_lines.get(place) if place else None
        file = outcome.file_of(place.module if place and line else "")
        is_copy = result.written and not any(change.module for change in outcome.changes)
        path = repository_path(result.written if result.written and is_copy else file)
        return Annotation(path, line or 1, level, rule, readable(message))

    if outcome.status in ("refused", "error"):
        yield finding("error", outcome.status, outcome.place, outcome.reason)
    if outcome.status != "changed":
        return
    first = outcome.changes[0].place if outcome.changes else None
    # The first message carries the diff, since the steps' edits may be one and the same.
    diff = f"\n\n{plain_diff(outcome)}"
    for step in outcome.steps:
        if step.status == "changed":
            message = f"{step_label(step, outcome)}: {step_values(step)}\n{step.detail}".strip()
            place = (step.original_place if view.dry_run else step.place) or first
            message = str(Note(message, place))
            level: Level = "error" if view.dry_run else "note"
            yield finding(level, step.recipe or "recipe", place, (message + diff).strip())
            diff = ""
    places = {str(note): note.place for note in outcome.notes}
    for warning in outcome.warnings:
        yield finding("warning", "warning", places.get(warning), warning)
