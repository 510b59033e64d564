"""What a trial is asked to run, and what comes back. Both pickle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nbpatch.notebook.document import Document
from nbpatch.validate.expectations import Expectation
from nbpatch.validate.judge.learning import judge_learning
from nbpatch.validate.record import Record

# (share of the run, rate) points.
Curve = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Plugin:
    """Code to run inside a trial. `module` is a dotted path under nbpatch, with relative imports.

    Its `install(session, **arguments)` is called before the first cell, and returns a function
    that is called as the trial ends. That one's JSON value is `TrialResult.reports[module]`.
    """

    module: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Squeeze:
    """Train for `steps` only, with each optimizer's whole rate curve played within them."""

    steps: int
    curves: tuple[Curve, ...] = ()


@dataclass(frozen=True)
class Trial:
    """`seed` is added to the notebook's own seeds, so 0 runs it as it is written.

    With `steps`, the probe ends the trial after that many and fast-forwards the schedule. Else all
    cells run. Training that takes over `seconds` is cut short, and the cells after it still run.
    """

    document: Document
    seed: int = 0
    steps: int | None = None
    expected: tuple[Expectation, ...] = ()
    plugins: tuple[Plugin, ...] = ()
    squeeze: Squeeze | None = None
    # On a GPU, wait for the device at each step, so that a fault is seen at its own line.
    synchronous: bool = False
    seconds: float | None = field(default=None, compare=False)
    keeps_bad_batch: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class TrialResult:
    """`scores` are by measure (see `yardstick`). Lower is better, and infinity stands for NaN.

    `first_scores` are those of the first batch. `failure` says why there are no scores, and
    `unmeasured` why an expression gave none.
    """

    record: Record
    scores: Mapping[str, float] = field(default_factory=dict)
    first_scores: Mapping[str, float] = field(default_factory=dict)
    reports: Mapping[str, Any] = field(default_factory=dict)
    failure: str = ""
    unmeasured: Mapping[str, str] = field(default_factory=dict)
    steps: int = 0
    seconds: float = 0.0
    setup_seconds: float = 0.0
    step_seconds: float = 0.0
    is_smoothed: bool = False
    is_out_of_time: bool = False

    @cached_property
    def learned(self) -> bool:
        learning = [] if self.record.non_finite else judge_learning(self.record)
        return any(found.state == "fell" for found in learning)
