"""Plain results of the reference trainer. Losses are in nats a token."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Outcome = Literal["better", "worse", "no measurable difference", "unknown"]


@dataclass(frozen=True, kw_only=True)
class SeedResult:
    """One seed's run. `plain_losses` are the training losses with the smoothing left out."""

    seed: int
    initial_loss: float
    heldout_loss: float
    losses: tuple[float, ...]
    plain_losses: tuple[float, ...]
    grad_norms: tuple[float, ...]
    factors: tuple[float, ...]


@dataclass(frozen=True)
class Takeover:
    """What became of one of the notebook's settings. `used` is what the trainer ran with."""

    setting: str
    used: str
    status: Literal["taken", "adapted", "not taken"] = "taken"
    why: str = ""


@dataclass(frozen=True, kw_only=True)
class ReferenceSide:
    """The runs under one version of the notebook's settings, a trace for each seed."""

    traces: tuple[SeedResult, ...]
    settings: tuple[Takeover, ...] = ()
    smoothing_floor: float = 0.0

    @property
    def heldout_loss(self) -> float:
        return mean([trace.heldout_loss for trace in self.traces])

    @property
    def spread(self) -> float:
        """The standard deviation of the held-out loss over the seeds."""
        if not math.isfinite(self.heldout_loss):
            return math.nan
        return statistics.stdev(trace.heldout_loss for trace in self.traces)

    @property
    def training_loss(self) -> float:
        return mean([_ending(trace.losses) for trace in self.traces])

    @property
    def plain_training_loss(self) -> float:
        return mean([_ending(trace.plain_losses) for trace in self.traces])


@dataclass(frozen=True, kw_only=True)
class ReferenceComparison:
    """After minus before. `margin` is half the width of the 95% interval of `difference`.

    `from_smoothing` is the part of `training_change` that is only a change in label smoothing.
    `unequal` names the settings in which the sides differ because one of them has a stand-in.
    """

    outcome: Outcome
    difference: float
    margin: float
    training_change: float
    from_smoothing: float
    unequal: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Reference:
    """Without a recipe, `after` holds the notebook as it is.

    `frequency_loss` is what guessing by the tokens' frequencies scores on the held-out data.
    `pretrained` says that the notebook starts from trained weights, as the trainer does not.
    """

    after: ReferenceSide
    before: ReferenceSide | None = None
    comparison: ReferenceComparison | None = None
    size: str
    task: str
    parameters: int
    steps: int
    frequency_loss: float
    tokens_per_second: float
    peak_memory: int | None
    pretrained: bool = False


def mean(values: Sequence[float]) -> float:
    """Unlike `statistics.fmean`, this carries infinities through without raising."""
    return sum(values) / len(values)


def _ending(losses: Sequence[float]) -> float:
    return mean(losses[-max(1, len(losses) // 10) :])
