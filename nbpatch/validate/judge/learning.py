"""What the losses say of each optimizer: that it learned, that it is stuck, or why neither."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from nbpatch.model.wording import counted
from nbpatch.validate.judge.rates import peak_rate, stays_at_zero
from nbpatch.validate.judge.trend import HIDDEN_FALL, Trend, judge_trend
from nbpatch.validate.record import ObservedOptimizer, ObservedStep, Record
from nbpatch.validate.results import Finding

NEAR_PEAK = 0.5
_FEWEST_NEAR_PEAK = 15
# A loss this far below chance, or this small, may be flat because there is nothing left to learn.
_WELL_BELOW_CHANCE = 0.25
_TINY_LOSS = 1e-4
# Weights that move by less than this share of their size leave the loss flat, however noisy it is.
_BARELY_MOVED = 1e-3
_FEWEST_IDLE_BACKWARDS = 10


@dataclass(frozen=True)
class Learning:
    """`evidence` is a sentence. Where the state is in doubt, it says what would settle it."""

    optimizer: ObservedOptimizer
    state: Literal["fell", "stuck", "warming", "unclear"]
    evidence: str


def judge_learning(record: Record) -> list[Learning]:
    """One for each optimizer that stepped."""
    return [_judge(record, o) for o in record.optimizers if record.steps_of(o)]


def loss_stuck(record: Record, learning: Sequence[Learning]) -> Iterator[Finding]:
    reported = set()
    for found in learning:
        steps = record.steps_of(found.optimizer)
        if found.state == "stuck" and found.optimizer.run not in reported:
            reported.add(found.optimizer.run)
            yield Finding("loss-stuck", found.evidence, None, steps[-1].place, "fix-stuck-loss")
    idle = record.ending in ("finished", "no-steps") and not record.steps and record.unstepped
    if idle and record.backwards >= _FEWEST_IDLE_BACKWARDS:
        message = (
            f"backward() ran {record.backwards:,} times and the optimizer never stepped, so the "
            "loss cannot fall. Call its step() after backward()."
        )
        yield Finding("loss-stuck", message, None, record.unstepped[-1])


def _judge(record: Record, optimizer: ObservedOptimizer) -> Learning:
    steps = record.steps_of(optimizer)
    losses, chance = _losses(steps)
    trend = judge_trend(losses, chance)
    over = counted(len(steps), "step")
    if all(step.skipped for step in steps):
        return Learning(optimizer, "unclear", f"The scaler skipped all {over}. {_more(record)}")
    if stays_at_zero(steps):
        return Learning(optimizer, "unclear", "The rate is 0.")
    if trend.outcome == "fell":
        evidence = f"The loss fell from {trend.start:.4g} to {trend.end:.4g} over {over}."
        return Learning(optimizer, "fell", evidence)
    if not any(step.loss is not None for step in steps):
        return Learning(optimizer, "unclear", "No loss was seen: none had backward() called on it.")
    if warming := _warming(record, optimizer, steps):
        return Learning(optimizer, "warming", warming)
    if doubt := _doubt(record, optimizer, trend, losses, chance):
        return Learning(optimizer, "unclear", doubt)
    return Learning(optimizer, "stuck", _stuck(trend, steps, _barely_moved(record, optimizer)))


def _barely_moved(record: Record, optimizer: ObservedOptimizer) -> bool:
    movement = record.movement.get(optimizer.number)
    return movement is not None and movement < _BARELY_MOVED


def _losses(steps: Sequence[ObservedStep]) -> tuple[list[float], float | None]:
    """The comparable losses, and the loss of guessing in their units."""
    usual = statistics.mode(step.backwards for step in steps)
    # A window that an epoch cut short has another sum, and a skipped step repeats the level.
    kept = [s.loss for s in steps if s.backwards == usual and not s.skipped and s.loss is not None]
    losses = [loss for loss in kept if math.isfinite(loss)]
    classes = {step.classes for step in steps if step.classes}
    if len(classes) != 1 or not losses or (count := classes.pop()) < 2:
        return losses, None
    # The loop may or may not divide each micro-batch's loss by their number.
    levels = (math.log(count), usual * math.log(count))
    return losses, min(levels, key=lambda level: abs(level - losses[0]))


def _warming(record: Record, optimizer: ObservedOptimizer, steps: Sequence[ObservedStep]) -> str:
    rate, peak = steps[-1].rate, peak_rate(record, optimizer)
    if rate is None or record.ran_to_its_end(optimizer):
        return ""
    if peak is None:
        return f"The rate, {rate:.3g}, is still rising. {_more(record)}"
    highest, at = peak
    near = sum((step.rate or 0.0) >= NEAR_PEAK * highest for step in steps)
    first_near = next(
        (n for n, s in enumerate(steps) if (s.rate or 0) >= NEAR_PEAK * highest), None
    )
    if near >= _FEWEST_NEAR_PEAK or (first_near is not None and first_near < len(steps) / 2):
        return ""
    settle = f"Run with --steps {at + 2 * _FEWEST_NEAR_PEAK} or more" if at else "Run more --steps"
    return (
        f"The run is in its warmup: the rate has reached {rate:.3g} of a peak of {highest:.3g}. "
        f"{settle}, shorten the warmup with --override, or try --reference."
    )


def _doubt(
    record: Record,
    optimizer: ObservedOptimizer,
    trend: Trend,
    losses: list[float],
    chance: float | None,
) -> str:
    """Why a loss that has not fallen may still be healthy."""
    steps = record.steps_of(optimizer)
    if trend.outcome == "short":
        return f"{counted(len(losses), 'step')} cannot show whether the loss falls. {_more(record)}"
    course = f"from {trend.start:.4g} to {trend.end:.4g}"
    if trend.outcome == "noisy" and (
        optimizer.trained_before or not _barely_moved(record, optimizer)
    ):
        return f"The loss went {course}, within its noise of {trend.noise:.2g}. {_more(record)}"
    peak = peak_rate(record, optimizer)
    near = (
        sum(step.rate is None or step.rate >= NEAR_PEAK * peak[0] for step in steps) if peak else 0
    )
    if near < min(_FEWEST_NEAR_PEAK, len(steps) / 3):
        return f"The loss went {course}, with the rate near its peak for {counted(near, 'step')}."
    windows = {step.window for step in steps}
    rivals = {o.number for o in record.optimizers if o.run == optimizer.run}
    if any(step.optimizer in rivals and step.window not in windows for step in record.steps):
        return (
            f"The loss went {course}. Optimizers with different losses take turns, as in a GAN, "
            "where a level loss is no fault. Judge by the model's output."
        )
    if min(losses) < 0 < max(losses):
        return f"The loss went {course} and changes sign, as a policy's does. Judge by the reward."
    low = abs(trend.end) < _TINY_LOSS or (chance and trend.end < _WELL_BELOW_CHANCE * chance)
    if trend.outcome != "rose" and (low or (optimizer.trained_before and not trend.at_chance)):
        return (
            f"The loss is level at {trend.end:.4g}, but the model may have converged already. "
            "Run more --steps, or start from fresh weights."
        )
    return ""


def _stuck(trend: Trend, steps: Sequence[ObservedStep], barely_moved: bool) -> str:
    rate = max(step.rate or 0.0 for step in steps)
    verb = "rose" if trend.outcome == "rose" or trend.fall < -HIDDEN_FALL else "stayed flat,"
    evidence = (
        f"The loss {verb} from {trend.start:.4g} to {trend.end:.4g} (noise {trend.noise:.2g} a "
        f"step), over {counted(len(steps), 'step')} with the rate at its peak of {rate:.3g}."
    )
    if barely_moved:
        evidence += f" The weights moved by less than {_BARELY_MOVED:.1%}: the rate may be too low."
    elif trend.at_chance:
        evidence += " That is the loss of guessing: check that inputs and labels belong together."
    return evidence


def _more(record: Record) -> str:
    if record.ending == "finished":
        return "Train for longer, with --override on the number of epochs or steps."
    return f"Run with --steps {4 * max(len(record.steps), _FEWEST_NEAR_PEAK)}."
