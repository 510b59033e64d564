"""Validate one file with the reference trainer. None of the file's own code runs."""

from __future__ import annotations

import importlib.util
from pathlib import Path

from nbpatch.engine.inspect import inspect_document
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import RunSummary
from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document
from nbpatch.validate.kernel import INSTALL
from nbpatch.validate.options import Options
from nbpatch.validate.overrides import apply_overrides
from nbpatch.validate.reference.options import ReferenceOptions
from nbpatch.validate.results import Validation
from nbpatch.validate.sides import Sides, with_sides


def validate_reference(path: Path, options: Options, reference: ReferenceOptions) -> Validation:
    """Trouble with this one file comes back as a verdict, and is never raised."""

    def judge(sides: Sides) -> Validation:
        before = _run_to_take_over(sides.before, options) if sides.patch else None
        after = _run_to_take_over(sides.after, options)
        if importlib.util.find_spec("torch") is None:
            raise NbpatchError("the reference trainer needs torch", advice=f"Run: {INSTALL}")
        from nbpatch.validate.reference.experiment import run_experiment

        return run_experiment(path, after, before, options, reference)

    return with_sides(path, options, judge)


def _run_to_take_over(document: Document, options: Options) -> RunSummary:
    """The chosen run. Runs with equal settings need no choice, since only the settings count."""
    inspection = inspect_document(apply_overrides(document, options.overrides), curves=True)
    if inspection.error:
        raise NbpatchError(inspection.error)
    if not inspection.runs:
        raise Refusal("there is no training run here to take settings from")
    listed = [Note(f"run {run.number}", run.place) for run in inspection.runs]
    chosen = [run for run in inspection.runs if options.run in (None, "all", run.number)]
    if not chosen:
        raise NbpatchError(f"there is no run {options.run}", related=listed)
    if any(_gist(run) != _gist(chosen[0]) for run in chosen):
        what = "the reference trainer takes over one run, and these differ"
        raise Refusal(what, advice="Choose with --run N.", related=listed)
    return chosen[0]


def _gist(run: RunSummary) -> object:
    values = {name: (reading.status, reading.value) for name, reading in run.settings.items()}
    return run.optimizer, run.rate_curve, values
