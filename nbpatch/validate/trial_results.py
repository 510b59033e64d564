"""Plain results of comparing two documents, and of searching for a value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nbpatch.model.outcomes import FileOutcome
from nbpatch.model.problem import Note
from nbpatch.recipe.model import Step

Outcome = Literal["better", "worse", "no measurable difference", "unknown"]
SearchOutcome = Literal["changed", "kept", "none learned", "unknown", "error"]
# By setting or variable, as the user would type them.
Values = Mapping[str, str]


@dataclass(frozen=True)
class Yardstick:
    """A measure. Its scores are negated where `higher_is_better`, so that lower always wins."""

    key: str
    name: str
    higher_is_better: bool = False

    @property
    def score_name(self) -> str:
        return f"minus {self.name}" if self.higher_is_better else self.name

    def shown(self, score: float) -> float:
        return -score if self.higher_is_better else score


@dataclass(frozen=True)
class Coverage:
    """How much of the run the trials trained for. `length` is None where it is not known."""

    steps: int = 0
    length: int | None = None
    kind: Literal["whole", "squeezed", "start"] = "whole"


@dataclass(frozen=True)
class PairedComparison:
    """Two documents' scores on the same seeds. `margin` is the uncertainty of their difference.

    `reason` says why the outcome is unknown. `doubt` says why the patch may do harm. `crash` is
    an error of the second document alone, and `has_learned` is about that one too.
    """

    outcome: Outcome
    yardstick: Yardstick | None = None
    before: float | None = None
    after: float | None = None
    margin: float | None = None
    pairs: tuple[tuple[float, float], ...] = ()
    coverage: Coverage = Coverage()
    reason: str = ""
    doubt: str = ""
    crash: Note | None = None
    has_learned: bool = False

    @property
    def seeds(self) -> int:
        return len(self.pairs)


@dataclass(frozen=True)
class Attempt:
    """One trial of a search. `score` is None if it failed, and infinite if it diverged."""

    values: Values
    score: float | None
    steps: int
    failure: str = ""
    learned: bool = False
    is_current: bool = False
    is_good: bool = False


@dataclass(frozen=True)
class Search:
    """`trials` are ranked. `steps` set the `best` values, and are empty unless it is a change.

    `comparison` is the winner against the notebook as it is, on fresh seeds.
    """

    outcome: SearchOutcome
    reason: str = ""
    trials: tuple[Attempt, ...] = ()
    yardstick: Yardstick | None = None
    coverage: Coverage = Coverage()
    current: Values | None = None
    best: Values | None = None
    good_range: tuple[float, float] | None = None
    comparison: PairedComparison | None = None
    steps: tuple[Step, ...] = ()
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Tuning:
    """What `tune` found for one file. `patch` makes the change, whether or not it is `written`."""

    path: Path
    search: Search
    patch: FileOutcome | None = None
    written: bool = False
    saved: Path | None = None
    seconds: float = 0.0
