"""The report for programs, with an entry for every file."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.model.outcomes import FileResult, StepOutcome
from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report.diff import plain_diff
from nbpatch.report.envelope import place_fields, report_json
from nbpatch.report.view import View, masked_values


def render(results: Iterable[FileResult], view: View) -> str:
    return report_json(file_entry(result, view) for result in results)


def file_entry(result: FileResult, view: View) -> dict[str, object]:
    outcome = result.outcome
    entry: dict[str, object] = {
        "path": str(outcome.path),
        "status": outcome.status,
        "reason": mask_secrets(outcome.reason),
        **place_fields(outcome.place),
        "steps": [_step(step, view) for step in outcome.steps],
        "warnings": [mask_secrets(warning) for warning in outcome.warnings],
        "written": str(result.written) if result.written else None,
    }
    if any(change.module for change in outcome.changes):
        entry["changed_files"] = [str(path) for path in outcome.changed_files]
    if view.diff:
        entry["diff"] = plain_diff(outcome)
    return entry


def _step(step: StepOutcome, view: View) -> dict[str, object]:
    old, new = masked_values(step)
    return {
        "name": mask_secrets(step.name),
        "status": step.status,
        "old": old,
        "new": new,
        **place_fields(view.place_of(step)),
        "detail": mask_secrets(step.detail),
        "run": step.run,
        "recipe": step.recipe,
    }
