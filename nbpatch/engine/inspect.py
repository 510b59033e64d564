"""Describe a document's training runs."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.engine.review import refusing_deep_formulas
from nbpatch.faults.fault import Fault
from nbpatch.faults.find import faults_shown
from nbpatch.frameworks.discovery import analyse, has_backward, may_train
from nbpatch.frameworks.unread import unread_training
from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import Inspection, RunSummary
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.model.settings import READ_SETTINGS
from nbpatch.notebook.document import Document
from nbpatch.training.notes import gaps, idle_settings
from nbpatch.training.run import Run

CURVE_POINTS = 257


def inspect_document(document: Document, curves: bool = False) -> Inspection:
    """With `curves`, each run's whole schedule is worked out too."""
    if not (may_train(document) or has_backward(document)):
        return Inspection(document.path, warnings=_why_no_run(document))
    try:
        with refusing_deep_formulas():
            return _describe(document, curves)
    except Refusal as refusal:
        return Inspection(document.path, error=str(refusal))


def _describe(document: Document, curves: bool) -> Inspection:
    program, runs = analyse(document)
    idle = tuple(idle_settings(runs)) if runs else ()
    faults = faults_shown(program, runs) if runs else []
    summaries = tuple(
        RunSummary(
            run.number,
            run.framework,
            run.optimizer_name,
            run.place,
            {name: run.setting(name).reading() for name in READ_SETTINGS},
            (*_causes(run, faults), *run.notes(), *(idle if run is runs[0] else ()), *gaps(run)),
            run.rate_curve(CURVE_POINTS) if curves else (),
            run.pretrained.moment.place if run.pretrained else None,
            run.warmup_share(),
        )
        for run in runs
    )
    left_out = (
        Note(f"this is not Python ({c.error}), so the cell was left out.", Place(c.cell, c.line))
        for c in program.trace.unreadable
    )
    unread = () if runs else _why_no_run(document, program.library.problems)
    return Inspection(document.path, summaries, (*map(str, left_out), *unread))


def _why_no_run(document: Document, problems: Iterable[Note] = ()) -> tuple[str, ...]:
    unread = unread_training(document)
    return tuple(f"{note}".removesuffix(".") + "." for note in ([unread] if unread else problems))


def _causes(run: Run, faults: list[Fault]) -> list[Note]:
    """What `diagnose --no-run` reports, but for what the run's own notes say already."""
    noted = {note.place for note in run.notes()}
    own = (each for each in faults if each.run == run.number and each.place not in noted)
    return [fault.note for fault in own]
