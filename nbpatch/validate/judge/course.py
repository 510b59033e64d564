"""One optimizer's part of a run: its losses, how far its weights went, and what is left to run."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from nbpatch.validate.judge.epochs import across_epochs
from nbpatch.validate.judge.rates import peak_rate
from nbpatch.validate.judge.trend import Trend, judge_trend
from nbpatch.validate.observations import ObservedOptimizer, ObservedStep
from nbpatch.validate.record import Record

NEAR_PEAK = 0.5
# Weights that move by less than this share of their size leave the loss flat, however noisy it is.
BARELY_MOVED = 1e-3
# Past this share, the weights are taken to have caused a fall.
_PLAINLY_MOVED = 0.05
# The weights have not caused a fall that is this many times the most that they could have.
_UNEXPLAINED = 4
# A slow learner keeps its direction, and at its pace would move or fall by these in the whole run.
_STEADY_HEADING = 0.6
_USEFUL_MOVE = 0.07
_USEFUL_FALL = 0.003
_STEPS_IF_UNKNOWN = 2000
# Within these shares of a guess's loss, a model only guesses: once level, and while it still falls.
_LEVEL_MARGIN = 0.02
_FALLING_MARGIN = 0.005
_FEWEST_GUESSES = 3
Item = TypeVar("Item")


class Course:
    def __init__(self, record: Record, optimizer: ObservedOptimizer) -> None:
        self.record, self.optimizer = record, optimizer
        self.steps = record.steps_of(optimizer)
        self._backwards = statistics.mode(step.backwards for step in self.steps)
        # A window that an epoch cut short has another sum, and a skipped step repeats the level.
        self._comparable = [
            step
            for step in self.steps
            if step.backwards == self._backwards and not step.skipped
            if step.loss is not None and math.isfinite(step.loss)
        ]
        self.sign = -1 if optimizer.maximize else 1
        # Lower is better.
        self.losses = [self.sign * (step.loss or 0.0) for step in self._comparable]
        self.peak = peak_rate(record, optimizer)

    @cached_property
    def trend(self) -> Trend:
        epochs = itertools.groupby(step.epoch for step in self._comparable)
        whole = [len(list(steps)) for _, steps in epochs][:-1]
        period = statistics.mode(whole) if whole else None
        return across_epochs(judge_trend(self.losses), self.losses, period)

    @property
    def has_ended(self) -> bool:
        return self.record.ran_to_its_end(self.optimizer)

    @property
    def length(self) -> int | None:
        """The steps of the whole run, where they are known."""
        schedule = self.record.schedule_of(self.optimizer)
        if self.has_ended:
            return len(self.steps)
        return schedule.length if schedule else None

    @cached_property
    def steps_near_peak(self) -> list[int]:
        least = NEAR_PEAK * self.peak[0] if self.peak else math.inf
        return [n for n, s in enumerate(self.steps) if s.rate is None or s.rate >= least]

    @cached_property
    def partners(self) -> list[ObservedOptimizer]:
        """The optimizers that step on the same losses, this one among them."""
        windows = {step.window for step in self.steps}
        numbers = {step.optimizer for step in self.record.steps if step.window in windows}
        return [other for other in self.record.optimizers if other.number in numbers]

    @property
    def has_rivals(self) -> bool:
        """Whether another optimizer of the run takes turns with it, on a loss of its own."""
        first, last = self.steps[0].step, self.steps[-1].step
        others = {o.number for o in self.record.optimizers if o.run == self.optimizer.run}
        others -= {partner.number for partner in self.partners}
        return any(s.optimizer in others and first < s.step < last for s in self.record.steps)

    @property
    def movement(self) -> float | None:
        shares = [self.record.movement.get(partner.number) for partner in self.partners]
        return None if None in shares else max(filter(None, shares), default=0.0)

    @property
    def barely_moved(self) -> bool:
        return self.movement is not None and self.movement < BARELY_MOVED

    @property
    def moved_little(self) -> bool:
        return self.movement is not None and self.movement < _PLAINLY_MOVED

    @property
    def fall_is_unexplained(self) -> bool:
        """A move of the weights lowers the loss by at most its length times the gradient's norm."""
        if not self.moved_little:
            return False
        most = 0.0
        for partner in self.partners:
            steps, travel = self.record.steps_of(partner), self.record.travel.get(partner.number)
            if travel is None or not travel.steps or any(step.replayed for step in steps):
                return self.barely_moved
            steepest = max((s.grad_norm for s in steps if math.isfinite(s.grad_norm)), default=0.0)
            most += steepest * travel.distance * len(steps) / travel.steps
        return self.trend.start - self.trend.end > _UNEXPLAINED * most

    @property
    def may_be_slow(self) -> bool:
        """The loss creeps down or the weights keep their direction, at a pace that will tell."""
        if self.movement is None or self.barely_moved or self.trend.outcome == "rose":
            return False
        travel = self.record.travel.get(self.optimizer.number)
        needed = _STEADY_HEADING / 2 if self.moved_little else _STEADY_HEADING
        is_steady = travel is not None and (travel.heading or 0) >= needed and not self.has_ended
        whole_run = (self.length or _STEPS_IF_UNKNOWN) / len(self.steps)
        creeps = self.trend.still_falling and self.trend.fall * whole_run >= _USEFUL_FALL
        return creeps or (is_steady and self.movement * whole_run >= _USEFUL_MOVE)

    @cached_property
    def guess(self) -> float | None:
        """The loss of giving each class the same odds, if the probe could work it out."""
        guesses = [s.uniform_guess for s in self._comparable if s.uniform_guess is not None]
        if not guesses or min(guesses) <= 0 or self.optimizer.maximize:
            return None
        return statistics.fmean(guesses[-_FEWEST_GUESSES:])

    @cached_property
    def likely_guess(self) -> float | None:
        """`guess`, or for a loss with more in it, that of its one cross-entropy."""
        classes = {step.classes for step in self.steps if step.classes}
        if self.guess or len(classes) != 1 or not self.losses or (count := classes.pop()) < 2:
            return self.guess
        # The loop may or may not divide each micro-batch's loss by their number.
        levels = (math.log(count), self._backwards * math.log(count))
        return min(levels, key=lambda level: abs(level - self.losses[0]))

    @property
    def is_at_guess(self) -> bool:
        guess = self.likely_guess
        return guess is not None and abs(self.trend.end / guess - 1) <= _LEVEL_MARGIN

    @property
    def is_no_better_than_guess(self) -> bool:
        if self.guess is None:
            return self.is_at_guess and not self.trend.still_falling
        margin = _FALLING_MARGIN if self.trend.still_falling else _LEVEL_MARGIN
        return (
            min(self.trend.end, statistics.fmean(_last(self.losses, 6)))
            >= (1 - margin) * self.guess
        )

    @property
    def has_settled_at_a_constant(self) -> bool:
        """It has levelled out where always predicting the same would, on the same batches."""
        pairs = [(s.loss, s.constant_guess) for s in _last(self._comparable, 3) if s.constant_guess]
        if self.trend.still_falling or self.optimizer.maximize or len(pairs) < _FEWEST_GUESSES:
            return False
        losses, guesses = map(sum, zip(*pairs, strict=True))
        return bool(guesses > 0 and losses >= (1 - _LEVEL_MARGIN) * guesses)

    @property
    def impossible_step(self) -> ObservedStep | None:
        """The first at which a cross-entropy or a divergence was negative."""
        checked = (step for step in self._comparable if step.never_negative)
        return next((step for step in checked if (step.loss or 0) < -1e-4), None)


def _last(values: Sequence[Item], parts: int) -> Sequence[Item]:
    return values[-max(2, len(values) // parts) :]
