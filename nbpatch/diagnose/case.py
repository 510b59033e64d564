"""All that is known of one run, and how well it learns."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from nbpatch.diagnose.examination.evidence import Evidence, Output, Task
from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.observations import ObservedStep
from nbpatch.validate.record import Record
from nbpatch.validate.results import Finding, Validation

_TAIL = 0.15  # the share of a run's batches by which its end is judged
_FEWEST_STEPS = 20


@dataclass(frozen=True)
class Standing:
    """Where a run ends, beside guessing. Where that is unknown, its first loss stands for it."""

    loss: float
    guess: float
    accuracy: float | None = None
    guess_accuracy: float = 0.0

    @property
    def progress(self) -> float:
        """The share of the way from guessing to perfection that the run has come."""
        if self.accuracy is not None and self.guess_accuracy < 1:
            return (self.accuracy - self.guess_accuracy) / (1 - self.guess_accuracy)
        return 1 - self.loss / self.guess


@dataclass(frozen=True)
class Case:
    """`is_whole` if the training ran to its own end.

    `evaluated` is the best accuracy that the notebook's own evaluation shows, if it has one.
    """

    record: Record
    evidence: Evidence
    is_whole: bool = False
    evaluated: float | None = None

    @cached_property
    def validation(self) -> Validation:
        return judge(Path(), self.record)

    def finding(self, code: str) -> Finding | None:
        return next((found for found in self.validation.findings if found.code == code), None)

    def outputs(self, *tasks: Task) -> Iterator[Output]:
        return (output for output in self.evidence.get("outputs", ()) if output["task"] in tasks)

    @cached_property
    def steps(self) -> list[ObservedStep]:
        """Those of the optimizer that stepped last."""
        steps = self.record.steps
        return [step for step in steps if step.optimizer == steps[-1].optimizer]

    @cached_property
    def losses(self) -> list[float]:
        return [step.loss for step in self.steps if step.loss is not None]

    @cached_property
    def rates(self) -> list[float]:
        return [step.rate for step in self.steps if step.rate is not None]

    @property
    def largest_update(self) -> float:
        """Among the first steps, as a share of the weights' size."""
        loop = self.evidence.get("loop")
        return max(filter(math.isfinite, loop["updates"]), default=0.0) if loop else 0.0

    @cached_property
    def is_adversarial(self) -> bool:
        """Optimizers take turns on different losses, as in a GAN, so none is meant to fall."""
        last = self.record.steps[-12:]
        turns = sum(a.optimizer != b.optimizer for a, b in pairwise(last))
        return turns > 1 and len({step.window for step in last}) == len(last)

    @cached_property
    def standing(self) -> Standing | None:
        if self.is_adversarial:
            return None
        scores = self.evidence.get("scores")
        if scores and scores["guess"] > 0:
            accuracy = _tail(scores["accuracies"]) if scores["accuracies"] else None
            loss = _tail(scores["losses"])
            return Standing(loss, scores["guess"], accuracy, scores["guess_accuracy"])
        if self.losses and min(self.losses) > 0:
            return Standing(_tail(self.losses), self.losses[0])
        return None

    @property
    def learns_well(self) -> bool:
        if self.record.non_finite or not self.standing:
            return False
        return self.standing.progress >= (0.9 if self.standing.accuracy is None else 0.8)

    @property
    def is_stuck(self) -> bool:
        """It broke down, or ends no better than guessing."""
        if self.record.non_finite:
            return True
        scores, standing = self.evidence.get("scores"), self.standing
        if not (scores and standing) or len(scores["losses"]) < _FEWEST_STEPS:
            return self.finding("loss-stuck") is not None
        return not standing.loss < 0.97 * standing.guess and not standing.progress > 0.1


def _tail(values: Sequence[float]) -> float:
    last = values[-max(1, round(_TAIL * len(values))) :]
    return statistics.fmean(last) if all(map(math.isfinite, last)) else math.inf
