"""Plain results of a validation. They pickle, so that they can cross to another process."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nbpatch.model.outcomes import FileOutcome
from nbpatch.model.place import Place
from nbpatch.recipe.model import Step
from nbpatch.validate.reference_results import Reference
from nbpatch.validate.trial_results import PairedComparison, Search

# `error` is for a file that could not be run at all: unreadable, or with no kernel to run it in.
Verdict = Literal["pass", "fail", "inconclusive", "error"]


@dataclass(frozen=True)
class StepRecord:
    """One optimizer step. The loss and the norms are unscaled; None means not seen.

    `step` counts from 1 over the whole notebook, and `optimizer` from 1 in order of creation.
    """

    step: int
    loss: float | None
    rates: tuple[float, ...]
    grad_norm: float | None = None
    clipped_grad_norm: float | None = None
    skipped: bool = False
    optimizer: int = 1


@dataclass(frozen=True)
class Finding:
    """A fault, with its evidence in `message` and the recipe that mends it if there is one."""

    code: str
    message: str
    step: int | None = None
    place: Place | None = None
    recipe: str = ""


@dataclass(frozen=True)
class Claim:
    """Something that the recipe set, and whether the run did it."""

    setting: str
    expected: str
    status: Literal["confirmed", "failed", "unchecked"]
    evidence: str
    place: Place | None = None


@dataclass(frozen=True)
class Validation:
    """The verdict on one file. With a recipe it is the patched run's, and `before` the original's.

    `curves` holds the steps that ran. `schedule` is the whole run's rate as (step, rate) points,
    where it could be fast-forwarded. `notes` say what was skipped, diverted or not shown.
    """

    path: Path
    verdict: Verdict
    reason: str = ""
    steps: int = 0
    device: str = ""
    findings: tuple[Finding, ...] = ()
    curves: tuple[StepRecord, ...] = ()
    schedule: tuple[tuple[int, float], ...] = ()
    notes: tuple[str, ...] = ()
    seconds: float = 0.0
    before: Validation | None = None
    claims: tuple[Claim, ...] = ()
    patch: FileOutcome | None = None
    reference: Reference | None = None
    comparison: PairedComparison | None = None
    # The steps that were applied, with `lr: auto` replaced if the `rate_search` found a rate.
    recipe: tuple[Step, ...] = ()
    rate_search: Search | None = None
    # With `--run all`, each run's own verdict, and there its number.
    runs: tuple[Validation, ...] = ()
    run: int | None = None
    # What kept the run from the user's files: "overlay", "landlock" or "mirror".
    protection: str = ""
