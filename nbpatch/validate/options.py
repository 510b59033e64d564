"""How to run a validation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nbpatch.model.outcomes import RunChoice
from nbpatch.recipe.model import Step


@dataclass(frozen=True)
class TrialProgress:
    """`planned` grows as a search or a comparison asks for more trials."""

    done: int
    planned: int
    seconds: float
    budget: float


@dataclass(frozen=True, kw_only=True)
class Options:
    """`recipe` holds the bound steps to patch with; None validates the file as it is.

    `timeout` is for each run, and `budget` for all of a file's trials. `jobs` trials run at once.
    """

    steps: int = 60
    recipe: tuple[Step, ...] | None = None
    run: RunChoice = None
    overrides: tuple[tuple[str, str], ...] = ()
    kernel: str | None = None
    device: str = "auto"
    timeout: float = 600.0
    seed: int = 0
    allow_shell: bool = False
    ranks: int | None = None
    stand_in: bool = False
    data: Path | None = None
    follow: bool | None = None  # None leaves it to the config
    metric: str | None = None
    budget: float | None = None
    jobs: int | None = None
    progress: bool = False
    on_progress: Callable[[TrialProgress], None] | None = None
