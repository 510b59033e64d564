"""The plan of a step that does one thing to a run."""

from __future__ import annotations

from nbpatch.change.editor import Editor
from nbpatch.model.outcomes import StepOutcome
from nbpatch.model.place import Place
from nbpatch.recipe.model import Step
from nbpatch.steps.plan import Plan
from nbpatch.training.run import Run


def run_plan(
    step: Step,
    run: Run,
    editor: Editor,
    name: str,
    standing: str,
    detail: str = "",
    place: Place | None = None,
) -> Plan:
    """`standing` is how things are now. The engine sets the first against the last."""
    outcome = StepOutcome(
        name,
        "changed" if editor.edits else "unchanged",
        standing,
        standing,
        detail,
        place or run.place,
        run=run.number,
        recipe=step.recipe,
    )
    return Plan(editor.edits, [outcome], editor.warnings)
