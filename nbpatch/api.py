"""The Python API. What `__all__` names is kept compatible; no other module of nbpatch is."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from nbpatch.engine.batch import inspect_files, patch_files
from nbpatch.engine.job import Job, draft_patch
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import (
    CellChange,
    FileOutcome,
    Inspection,
    Reading,
    RunChoice,
    RunSummary,
    StepOutcome,
)
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.project.config import find_config
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from nbpatch.recipe.model import Step
from nbpatch.validate.live_kernel import check_room_on_gpu, is_trial
from nbpatch.validate.options import Options
from nbpatch.validate.results import Claim, Finding, StepRecord, Validation

__all__ = [
    "CellChange",
    "Claim",
    "FileOutcome",
    "Finding",
    "Inspection",
    "NbpatchError",
    "Note",
    "Place",
    "Reading",
    "RunSummary",
    "StepOutcome",
    "StepRecord",
    "Validation",
    "inspect",
    "patch",
    "validate",
]

File = str | PathLike[str]
Parameters = Mapping[str, object]


def patch(
    path: File,
    recipe: File,
    parameters: Parameters | None = None,
    *,
    run: RunChoice = None,
    output: File | None = None,
    dry_run: bool = False,
) -> FileOutcome:
    """Apply a recipe to one notebook or script, in full or not at all.

    A bad recipe or parameter raises NbpatchError. A refusal, or trouble with the file, is the
    outcome's `status` and `reason`.
    """
    destination = None if output is None else Path(output)
    job = Job(Path(path), _steps(path, recipe, parameters), run, destination)
    if dry_run:
        return draft_patch(job).result.outcome
    (result,) = patch_files([job], write=True, processes=1)
    return result.outcome


def inspect(path: File) -> Inspection:
    """Describe the training runs of one notebook or script. None of its code is run."""
    (inspection,) = inspect_files([Path(path)], processes=1)
    return inspection


def validate(
    path: File,
    recipe: File | None = None,
    parameters: Parameters | None = None,
    *,
    run: RunChoice = None,
    steps: int = Options.steps,
    overrides: Mapping[str, object] | None = None,
    kernel: str | None = None,
    device: str = Options.device,
    timeout: float = Options.timeout,
    seed: int = Options.seed,
) -> Validation:
    """Run a notebook for some steps and judge it; with a recipe, before and after the patch."""
    from nbpatch.validate.notebook import validate_notebook

    if reason := _cannot_run(device, overrides):
        return Validation(Path(path), "inconclusive", reason)
    if parameters and recipe is None:
        raise NbpatchError("parameters are for a recipe. To change a variable, use overrides.")
    options = Options(
        steps=steps,
        recipe=None if recipe is None else _steps(path, recipe, parameters),
        run=run,
        overrides=tuple((name, repr(value)) for name, value in (overrides or {}).items()),
        kernel=kernel,
        device=device,
        timeout=timeout,
        seed=seed,
    )
    return validate_notebook(Path(path), options)


def _steps(path: File, recipe: File, parameters: Parameters | None) -> tuple[Step, ...]:
    name = recipe if isinstance(recipe, str) else Path(recipe)
    found = find_recipe(name, find_config(Path(path)).recipe_paths)
    return bind(found, {key: str(value) for key, value in (parameters or {}).items()})


def _cannot_run(device: str, overrides: Mapping[str, object] | None) -> str:
    """Why a notebook that calls the API cannot have a run started beside it, if it cannot."""
    if is_trial():
        return "Nothing was run: this call is itself part of a run that nbpatch started."
    try:
        if not overrides:
            check_room_on_gpu(device)
    except Refusal as refusal:
        return str(refusal)
    return ""


def _as_html(result: object) -> str:
    from nbpatch.report import inline

    return inline.styled(inline.render([result]))


def _as_text(result: object, printer: Any, _cycle: bool) -> None:
    from nbpatch.report import inline

    printer.text(inline.plain(result))


# IPython looks for these methods. The results' own layers know nothing of reports.
for _result in (FileOutcome, Inspection, Validation):
    _result._repr_html_ = _as_html  # type: ignore[union-attr,attr-defined,unused-ignore]
    _result._repr_pretty_ = _as_text  # type: ignore[union-attr,attr-defined,unused-ignore]
