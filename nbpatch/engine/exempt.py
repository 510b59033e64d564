"""Enforce a policy, less the settings that a notebook exempts with an ignore comment or tag."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nbpatch.engine.patch import patch_document
from nbpatch.model.outcomes import FileOutcome, RunChoice, StepOutcome
from nbpatch.model.place import Place
from nbpatch.model.settings import SCHEDULE_SETTINGS
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import other_document
from nbpatch.recipe.model import SetStep, Step
from nbpatch.steps.context import Context


def patch_unless_exempt(
    document: Document, steps: Sequence[Step], run: RunChoice
) -> tuple[FileOutcome, Document]:
    """As `patch_document`, but a step that an ignored place would refuse is left out."""
    outcome, patched = patch_document(document, steps, run)
    # Among several runs, a mark in one must not exempt the others, so the refusal stands.
    if not _ignored_place(outcome, document) or _has_several_runs(document, run):
        return outcome, patched
    enforced, exempt = [], []
    for step in (part for whole in steps for part in _parts(whole)):
        if place := _ignored_place(patch_document(document, [step], run)[0], document):
            name = ", ".join(step.settings) if isinstance(step, SetStep) else step.recipe
            detail = "exempt: it is marked to be ignored"
            exempt.append(StepOutcome(name, "skipped", "", "", detail, place, recipe=step.recipe))
        else:
            enforced.append(step)
    if enforced:
        outcome, patched = patch_document(document, enforced, run)
    if not enforced or outcome.status == "skipped":
        outcome = FileOutcome(document.path, "unchanged")
    return replace(outcome, steps=(*outcome.steps, *exempt)), patched


def _ignored_place(outcome: FileOutcome, document: Document) -> Place | None:
    place = outcome.place
    if outcome.status != "refused" or place is None:
        return None
    holder = other_document(document, place.module) if place.module else document
    is_code = holder and any(cell.number == place.cell for cell in holder.cells)
    return place if holder and is_code and holder.is_ignored(place.cell, place.line) else None


def _has_several_runs(document: Document, run: RunChoice) -> bool:
    return not isinstance(run, int) and len(Context(document, run).all_runs) > 1


def _parts(step: Step) -> Iterator[Step]:
    """A `set` step for each setting, but one for all that make up the schedule."""
    if not isinstance(step, SetStep):
        yield step
        return
    for name, value in step.settings.items():
        if name not in SCHEDULE_SETTINGS:
            yield replace(step, settings={name: value})
    if schedule := {
        name: value for name, value in step.settings.items() if name in SCHEDULE_SETTINGS
    }:
        yield replace(step, settings=schedule)
