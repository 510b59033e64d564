"""Validate one file with the reference trainer. None of the file's own code runs."""

from __future__ import annotations

import importlib.util
import time
from dataclasses import replace
from pathlib import Path

from nbpatch.engine.inspect import inspect_document
from nbpatch.engine.patch import patch_document
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import FileOutcome, RunSummary
from nbpatch.notebook.document import Document
from nbpatch.notebook.files import read_document
from nbpatch.validate.options import Options
from nbpatch.validate.overrides import apply_overrides
from nbpatch.validate.reference.options import ReferenceOptions
from nbpatch.validate.results import Validation


def validate_reference(path: Path, options: Options, reference: ReferenceOptions) -> Validation:
    """Trouble with this one file comes back as a verdict, and is never raised."""
    started = time.monotonic()
    patch: FileOutcome | None = None
    try:
        document = read_document(path)
        before, after = None, _chosen_run(document, options)
        if options.recipe is not None:
            patch, patched = patch_document(document, options.recipe, options.run)
            if patch.status == "error":
                raise NbpatchError(patch.reason)
            if patch.status in ("refused", "skipped"):
                raise Refusal(f"the recipe does not apply: {patch.reason}")
            before, after = after, _chosen_run(patched, options)

        if importlib.util.find_spec("torch") is None:
            raise NbpatchError("the reference trainer needs torch: pip install 'nbpatch[validate]'")
        from nbpatch.validate.reference.experiment import run_experiment

        validation = run_experiment(path, after, before, options, reference)
    except NbpatchError as error:
        validation = Validation(path, "error", str(error).removeprefix(f"{path}: "))
    except Refusal as refusal:
        validation = Validation(path, "inconclusive", str(refusal))
    return replace(validation, patch=patch, seconds=time.monotonic() - started)


def _chosen_run(document: Document, options: Options) -> RunSummary:
    inspection = inspect_document(apply_overrides(document, options.overrides), curves=True)
    runs = inspection.runs
    if inspection.error:
        raise NbpatchError(inspection.error)
    if not runs:
        raise Refusal("there is no training run here to take settings from.")
    listed = "; ".join(f"{run.number} at {run.place}" for run in runs)
    if isinstance(options.run, int):
        if not 1 <= options.run <= len(runs):
            raise NbpatchError(f"there is no run {options.run}. The runs are: {listed}.")
        return runs[options.run - 1]
    if any(_gist(run) != _gist(runs[0]) for run in runs):
        raise Refusal(
            f"the reference trainer takes over one run, and these differ: {listed}. "
            "Choose with --run N."
        )
    return runs[0]


def _gist(run: RunSummary) -> object:
    values = {name: (reading.status, reading.value) for name, reading in run.settings.items()}
    return run.optimizer, run.rate_curve, values
