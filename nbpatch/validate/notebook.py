"""Validate one file: run it, before and after a recipe if there is one, and judge the runs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.document import Document
from nbpatch.notebook.files import read_document
from nbpatch.recipe.model import Step
from nbpatch.validate.execute import record_run
from nbpatch.validate.expectations import Expectation, expectations
from nbpatch.validate.judge.claims import check_claims
from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.options import Options
from nbpatch.validate.overrides import apply_overrides
from nbpatch.validate.results import Validation
from nbpatch.validate.trials.trial import Trial


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the verdict on as much as had run."""

    def __init__(self, partial: Validation) -> None:
        super().__init__()
        self.partial = partial


def validate_notebook(path: Path, options: Options) -> Validation:
    """Trouble with this one file comes back as the verdict `error`. Ctrl-C raises Interrupted."""
    started = time.monotonic()
    try:
        document = read_document(path)
        if options.recipe is None:
            result = run_and_judge(apply_overrides(document, options.overrides), options)
        else:
            result = _before_and_after(document, options.recipe, options)
    except NbpatchError as error:
        return Validation(path, "error", str(error).removeprefix(f"{path}: "))
    return replace(result, seconds=time.monotonic() - started)


def run_and_judge(
    document: Document, options: Options, expected: Sequence[Expectation] = (), label: str = ""
) -> Validation:
    record = record_run(
        Trial(document, steps=options.steps, expected=tuple(expected)), options
    ).record
    result = judge(document.path, record, check_claims(record, expected))
    if record.ending == "interrupted":
        raise Interrupted(result)
    return result


def _before_and_after(document: Document, recipe: tuple[Step, ...], options: Options) -> Validation:
    from nbpatch.engine.inspect import inspect_document
    from nbpatch.engine.patch import patch_document

    patch, patched = patch_document(document, recipe, options.run)
    if patch.status == "error":
        return Validation(document.path, "error", patch.reason, patch=patch)
    if patch.status in ("refused", "skipped"):
        lead = "was refused" if patch.status == "refused" else "has nothing to match"
        reason = f"Nothing was run, as the recipe {lead}: {patch.reason}"
        return Validation(document.path, "inconclusive", reason, patch=patch)
    # Overrides come after the patch, so that the patch that is run is the one that is written.
    original, patched = (apply_overrides(each, options.overrides) for each in (document, patched))
    expected = expectations(recipe, patch, inspect_document(patched))
    after = run_and_judge(patched, options, expected, " (patched)")
    if patch.status == "unchanged":
        note = "The recipe changes nothing here, so the notebook was run once."
        findings = tuple(finding for finding in after.findings if finding.code != "claim-failed")
        before = replace(after, findings=findings, claims=())
        return replace(after, before=before, patch=patch, notes=(note, *after.notes))
    try:
        before = run_and_judge(original, options, label=" (original)")
    except Interrupted as interrupt:
        raise Interrupted(replace(after, before=interrupt.partial, patch=patch)) from None
    return replace(after, before=before, patch=patch)
