"""How to run a validation."""

from __future__ import annotations

from dataclasses import dataclass

from nbpatch.model.outcomes import RunChoice
from nbpatch.recipe.model import Step


@dataclass(frozen=True, kw_only=True)
class Options:
    """`recipe` holds the bound steps to patch with; None validates the file as it is."""

    steps: int = 60
    recipe: tuple[Step, ...] | None = None
    run: RunChoice = None
    overrides: tuple[tuple[str, str], ...] = ()
    kernel: str | None = None
    device: str = "auto"
    timeout: float = 600.0
    seed: int = 0
    allow_shell: bool = False
    progress: bool = False
