"""`tune` for one file: search, and write or save the winner."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from nbpatch.engine.job import Draft, Job, write_draft
from nbpatch.engine.patch import patch_document
from nbpatch.engine.readers import other_readers
from nbpatch.model.errors import NbpatchError
from nbpatch.model.outcomes import FileResult
from nbpatch.notebook.document import Document
from nbpatch.project import journal
from nbpatch.transfer.authoring import check_recipe_path, save_recipe
from nbpatch.validate.cluster import Cluster
from nbpatch.validate.options import Options
from nbpatch.validate.sides import as_measured, read_for_run, without_path
from nbpatch.validate.trial_results import Search, Tuning
from nbpatch.validate.trials.lab import Lab
from nbpatch.validate.trials.search import search_grid, search_rate
from nbpatch.validate.trials.variants import outline_of


def tune_notebook(
    path: Path,
    options: Options,
    over: Mapping[str, Sequence[str]] | None = None,
    *,
    fix: bool = False,
    save: Path | None = None,
    cluster: Cluster | None = None,
) -> Tuning:
    """Searches the rate, or the values `over`. Trouble with the file is the outcome `error`."""
    started = time.monotonic()
    if save:
        check_recipe_path(save)
    try:
        document = read_for_run(path, options)
        with Lab(document, options, cluster) as lab:
            search = search_grid(lab, document, over) if over else search_rate(lab, document)
            tuning = Tuning(path, replace(search, notes=(*lab.notes(), *search.notes)))
    except NbpatchError as error:
        return Tuning(path, Search("error", without_path(error, path)))
    if search.steps:
        tuning = _patch(tuning, document, options, fix)
    if save and search.best and search.outcome in ("changed", "kept"):
        description = f"Set the values that trials on {path.name} found best."
        save_recipe(save, outline_of(search.best, document).text(description))
        tuning = replace(tuning, saved=save)
    return replace(tuning, seconds=time.monotonic() - started)


def _patch(tuning: Tuning, document: Document, options: Options, fix: bool) -> Tuning:
    """From the document that was tried, so that a file changed meanwhile is not written over."""
    outcome, patched = patch_document(document, tuning.search.steps, options.run)
    outcome = as_measured(outcome)
    if patched.others:
        outcome = outcome.with_notes(*other_readers(patched))
    if not fix:
        return replace(tuning, patch=outcome)
    job = Job(tuning.path, tuning.search.steps, options.run, follow=document.follow)
    result = write_draft(Draft(job, FileResult(outcome), patched))
    journal.prune()
    return replace(tuning, patch=result.outcome, written=result.written is not None)
