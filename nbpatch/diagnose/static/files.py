"""Diagnose files without running them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from nbpatch.diagnose.results import Cause, Diagnosis, Mend
from nbpatch.engine.review import refusing_deep_formulas
from nbpatch.faults.fault import Fault
from nbpatch.faults.find import faults_shown
from nbpatch.frameworks.discovery import why_no_run
from nbpatch.model.errors import NoMatch, OtherLanguage, Refusal
from nbpatch.model.outcomes import RunChoice
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import open_document
from nbpatch.project.discovery import discover
from nbpatch.project.failures import explain
from nbpatch.project.processes import map_in_order
from nbpatch.steps.context import Context

NOTHING_SHOWS = "the code and the saved outputs show no cause; a run can show more"
CHOICES = {
    "out-of-memory": (
        "Lower the batch size, and keep its effect with the grad-accumulation recipe.",
        "Use the mixed-precision recipe.",
    ),
    "all-labels-ignored": (
        "Raise the longest length, so that the answers are not cut off.",
        "Check the code that sets labels to -100.",
    ),
}


def diagnose_files(
    paths: Sequence[Path], run: RunChoice = None, processes: int | None = None
) -> Iterator[Diagnosis]:
    """Files and folders. What a folder holds is left out if it trains nothing."""

    def crashed(path: Path) -> tuple[Diagnosis, bool]:
        return Diagnosis(path, "error", "the process that read it died"), True

    found = map_in_order(partial(_diagnose_file, run=run), discover(paths), crashed, processes)
    return (diagnosis for diagnosis, trains in found if trains or diagnosis.path in paths)


def diagnose_static(path: Path, run: RunChoice = None) -> Diagnosis:
    return _diagnose_file(path, run)[0]


def _diagnose_file(path: Path, run: RunChoice) -> tuple[Diagnosis, bool]:
    """The diagnosis, and whether the file may train."""
    try:
        return diagnose_document(open_document(path, Disk()), run), True
    except Exception as error:
        is_sound = isinstance(error, Refusal | OtherLanguage)
        diagnosis = Diagnosis(
            path, "inconclusive" if is_sound else "error", str(explain(path, error))
        )
        return diagnosis, not isinstance(error, NoMatch | OtherLanguage)


def diagnose_document(document: Document, run: RunChoice = None) -> Diagnosis:
    """Raises NoMatch if it has no training run, and Refusal if it cannot be traced."""
    context = Context(document, run)
    with refusing_deep_formulas():
        program, runs = context.analysis
        chosen = context.chosen if runs else []
        faults = (
            faults_shown(program, chosen, [each for each in runs if each not in chosen])
            if program
            else []
        )
    causes = tuple(_cause(fault) for fault in faults if not fault.minor)
    if not (causes or runs):
        raise why_no_run(document, program)
    notes = tuple(fault.note for fault in faults if fault.minor)
    return Diagnosis(
        document.path,
        "cause-found" if causes else "healthy",
        "" if causes else NOTHING_SHOWS,
        causes,
        notes,
    )


def _cause(fault: Fault) -> Cause:
    mends = (Mend(fault.recipe),) if fault.recipe else ()
    message = f"{fault.message[0].upper()}{fault.message[1:]}."
    choices = CHOICES.get(fault.code, ())
    return Cause(fault.code, fault.place, message, fault.evidence, mends, choices, fault.related)
