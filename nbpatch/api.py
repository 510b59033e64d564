"""The Python API. What `__all__` names is kept compatible; no other module of nbpatch is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from nbpatch.diagnose.results import Cause, Diagnosis, Proof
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
from nbpatch.validate.trial_results import Attempt, PairedComparison, Search, Tuning

__all__ = [
    "Attempt",
    "Cause",
    "CellChange",
    "Claim",
    "Diagnosis",
    "FileOutcome",
    "Finding",
    "Inspection",
    "NbpatchError",
    "Note",
    "PairedComparison",
    "Place",
    "Proof",
    "Reading",
    "RunSummary",
    "Search",
    "StepOutcome",
    "StepRecord",
    "Tuning",
    "Validation",
    "diagnose",
    "inspect",
    "patch",
    "tune",
    "validate",
]

File = str | PathLike[str]
Parameters = Mapping[str, object]


class TrialArguments(TypedDict, total=False):
    """These mean what the command's options of the same names do."""

    metric: str | None
    budget: float | None
    stand_in: bool
    data: File | None
    follow: bool
    jobs: int | None


class RunArguments(TrialArguments, total=False):
    run: RunChoice
    steps: int
    overrides: Mapping[str, object] | None
    kernel: str | None
    device: str
    timeout: float
    seed: int


def patch(
    path: File,
    recipe: File,
    parameters: Parameters | None = None,
    *,
    run: RunChoice = None,
    output: File | None = None,
    dry_run: bool = False,
    follow: bool = False,
) -> FileOutcome:
    """Apply a recipe to one notebook or script, in full or not at all.

    A bad recipe or parameter raises NbpatchError. A refusal, or trouble with the file, is the
    outcome's `status` and `reason`.
    """
    destination = None if output is None else Path(output)
    job = Job(Path(path), _steps(path, recipe, parameters), run, destination, follow=follow)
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
    **trials: Unpack[TrialArguments],
) -> Validation:
    """Run a notebook for some steps and judge it; with a recipe, before and after the patch."""
    from nbpatch.diagnose.in_validate import EXAMINER
    from nbpatch.validate.notebook import validate_notebook

    if parameters and recipe is None:
        raise NbpatchError("parameters are for a recipe. To change a variable, use overrides.")
    options = _options(
        run=run,
        steps=steps,
        overrides=overrides,
        kernel=kernel,
        device=device,
        timeout=timeout,
        seed=seed,
        **trials,
    )
    if recipe is not None:
        options = replace(options, recipe=_steps(path, recipe, parameters))
    if reason := _cannot_run(options):
        return Validation(Path(path), "inconclusive", reason)
    return validate_notebook(Path(path), options, examiner=EXAMINER)


def diagnose(
    path: File,
    *,
    no_run: bool = False,
    fix: bool = False,
    save: File | None = None,
    **running: Unpack[RunArguments],
) -> Diagnosis:
    """Find why a run does not learn, and try mends. With `fix`, write those that are proven."""
    options = _options(**running)
    if no_run:
        from nbpatch.diagnose.static.files import diagnose_static

        if fix or save:
            raise NbpatchError("only a run proves a mend", advice="Leave out no_run.")
        return diagnose_static(Path(path), options.run)
    from nbpatch.diagnose.run import diagnose as diagnose_by_running

    if reason := _cannot_run(options):
        return Diagnosis(Path(path), "inconclusive", reason)
    return diagnose_by_running(Path(path), options, fix=fix, save=Path(save) if save else None)


def tune(
    path: File,
    over: Mapping[str, Iterable[object]] | None = None,
    *,
    fix: bool = False,
    save: File | None = None,
    **running: Unpack[RunArguments],
) -> Tuning:
    """Find the rate by trials, or the best of the values `over`. With `fix`, write the winner."""
    from nbpatch.validate.trials.tune import tune_notebook

    grid = {}
    for name, values in (over or {}).items():
        grid[name] = [] if isinstance(values, str) else [str(value) for value in values]
        if not grid[name]:
            raise NbpatchError(f"over[{name!r}] is no list of values, such as [1e-4, 1e-3]")
    options = _options(**running)
    if reason := _cannot_run(options):
        return Tuning(Path(path), Search("unknown", reason))
    return tune_notebook(Path(path), options, grid, fix=fix, save=Path(save) if save else None)


def _options(**running: Unpack[RunArguments]) -> Options:
    if stray := sorted(running.keys() - RunArguments.__optional_keys__):
        raise TypeError(f"got an unexpected keyword argument {stray[0]!r}")
    overrides, data = running.get("overrides") or {}, running.get("data")
    converted: dict[str, Any] = {
        "follow": False,
        **running,
        "overrides": tuple((name, repr(value)) for name, value in overrides.items()),
        "data": Path(data) if data else None,
    }
    return Options(**converted)


def _steps(path: File, recipe: File, parameters: Parameters | None) -> tuple[Step, ...]:
    name = recipe if isinstance(recipe, str) else Path(recipe)
    found = find_recipe(name, find_config(Path(path)).recipe_paths)
    return bind(found, {key: str(value) for key, value in (parameters or {}).items()})


def _cannot_run(options: Options) -> str:
    """Why a notebook that calls the API cannot have a run started beside it, if it cannot."""
    if is_trial():
        return "Nothing was run: this call is itself part of a run that nbpatch started."
    try:
        if not options.overrides:
            check_room_on_gpu(options.device)
    except Refusal as refusal:
        return str(refusal)
    return ""


def _as_html(result: object) -> str:
    from nbpatch.report import inline

    return inline.styled(inline.render([result]) or inline.terminal_text(inline.plain(result)))


def _as_text(result: object, printer: Any, _cycle: bool) -> None:
    from nbpatch.report import inline

    printer.text(inline.plain(result))


# IPython looks for these methods. The results' own layers know nothing of reports.
for _result in (FileOutcome, Inspection, Validation, Diagnosis, Tuning):
    _result._repr_html_ = _as_html  # type: ignore[union-attr,attr-defined,unused-ignore]
    _result._repr_pretty_ = _as_text  # type: ignore[union-attr,attr-defined,unused-ignore]
