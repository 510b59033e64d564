"""What the losses say of each optimizer: that it learned, that it is stuck, or why neither."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from nbpatch.model.wording import counted
from nbpatch.validate.judge.course import BARELY_MOVED, Course
from nbpatch.validate.judge.rates import stays_at_zero
from nbpatch.validate.judge.trend import FEWEST_TO_BE_FLAT, HIDDEN_FALL
from nbpatch.validate.observations import ObservedOptimizer
from nbpatch.validate.record import Record
from nbpatch.validate.results import Finding

_FEWEST_NEAR_PEAK = 15
# A loss this far below guessing, or this small, may be flat because there is nothing left to learn.
_WELL_BELOW_GUESSING = 0.25
_TINY_LOSS = 1e-4
_NEAR_GUESSING = 1.1
_FEWEST_IDLE_BACKWARDS = 10
_TRAIN_LONGER = "Train for longer, with --override on the number of epochs or steps."


@dataclass(frozen=True)
class Learning:
    """`evidence` is a sentence. Where the state is in doubt, it says what would settle it.

    `suspect` is what a stuck run points to, if nothing else explains it.
    """

    optimizer: ObservedOptimizer
    state: Literal["fell", "stuck", "warming", "unclear"]
    evidence: str
    suspect: Literal["rate", "labels"] | None = None


def judge_learning(record: Record) -> list[Learning]:
    """One for each optimizer that stepped."""
    return [_judge(course) for course in _courses(record)]


def _courses(record: Record) -> list[Course]:
    stepped = {step.optimizer for step in record.steps}
    return [Course(record, found) for found in record.optimizers if found.number in stepped]


def loss_stuck(
    record: Record,
    learning: Sequence[Learning],
    *,
    is_explained: bool = False,
    data_is_cleared: bool = False,
) -> Iterator[Finding]:
    """The flags tell what else the report says, which the advice must not contradict."""
    data_is_cleared |= any(found.state == "fell" for found in learning)
    reported = set()
    for found in learning:
        if found.state == "stuck" and found.optimizer.run not in reported:
            reported.add(found.optimizer.run)
            suspect, message = None if is_explained else found.suspect, found.evidence
            if suspect == "rate":
                message += " So the rate may be too low."
            elif suspect == "labels" and not data_is_cleared:
                message += " Check that inputs and labels belong together."
            recipe = "" if is_explained or suspect == "labels" else "fix-stuck-loss"
            place = record.steps_of(found.optimizer)[-1].place
            yield Finding("loss-stuck", message, None, place, recipe)
    idle = record.ending in ("finished", "no-steps") and not record.steps and record.unstepped
    if idle and record.backwards >= _FEWEST_IDLE_BACKWARDS:
        message = (
            f"backward() ran {record.backwards:,} times and the optimizer never stepped, so the "
            "loss cannot fall. Call its step() after backward()."
        )
        yield Finding("loss-stuck", message, None, record.unstepped[-1])


def impossible_loss(record: Record) -> Iterator[Finding]:
    for course in _courses(record):
        if step := course.impossible_step:
            message = (
                f"The loss at step {step.step} is {step.loss:.4g}, but its function is never "
                "negative on the inputs that it is meant for. nll_loss and kl_div need "
                "log-probabilities, and a binary cross-entropy needs targets from 0 to 1."
            )
            yield Finding("impossible-loss", message, step.step, step.place)
            return


def _judge(course: Course) -> Learning:
    optimizer, steps = course.optimizer, course.steps
    over = counted(len(steps), "step")
    if all(step.skipped for step in steps):
        return Learning(optimizer, "unclear", f"The scaler skipped all {over}. {_more(course)}")
    if stays_at_zero(steps):
        return Learning(optimizer, "unclear", "The rate is 0.")
    if not any(step.loss is not None for step in steps):
        return Learning(optimizer, "unclear", "No loss was seen: none had backward() called on it.")
    if course.impossible_step:
        return Learning(optimizer, "unclear", "The loss is one that its function cannot give.")
    fell = course.trend.outcome == "fell"
    hollow = _hollow_fall(course) if fell else None
    if fell and not hollow:
        verb = "rose" if optimizer.maximize else "fell"
        return Learning(optimizer, "fell", f"{_went(course, verb)} over {over}.")
    if warming := _warming(course):
        return Learning(optimizer, "warming", warming)
    if hollow:
        return hollow
    if doubt := _doubt(course):
        return Learning(optimizer, "unclear", doubt)
    return _stuck(course)


def _went(course: Course, verb: str = "went") -> str:
    start, end = (course.sign * level for level in (course.trend.start, course.trend.end))
    name = "objective" if course.optimizer.maximize else "loss"
    return f"The {name} {verb} from {start:.4g} to {end:.4g}"


def _hollow_fall(course: Course) -> Learning | None:
    """Why a loss that fell shows no learning, if it does not."""
    optimizer, went = course.optimizer, _went(course)
    if course.fall_is_unexplained:
        evidence = (
            f"{went}, but the weights moved too little to have caused that: the later batches are "
            "easier, or the loss itself changes."
        )
        if course.barely_moved and len(course.steps) >= FEWEST_TO_BE_FLAT:
            return Learning(optimizer, "stuck", evidence, "rate")
        return Learning(optimizer, "unclear", f"{evidence} Shuffle the data, or raise the rate.")
    if course.is_no_better_than_guess:
        evidence = f"{went}, which is no better than guessing ({course.likely_guess:.4g})."
        is_near = course.trend.end < _NEAR_GUESSING * (course.likely_guess or 0)
        is_over = is_near and not course.trend.still_falling
        if is_over and len(course.steps) >= FEWEST_TO_BE_FLAT and not _excuse(course):
            return Learning(optimizer, "stuck", evidence, _suspect_at_guess(course))
        return Learning(optimizer, "unclear", f"{evidence} {_more(course)}")
    if course.has_settled_at_a_constant:
        evidence = f"{went}, which is no better than always predicting the same."
        return Learning(optimizer, "unclear", f"{evidence} {_more(course)}")
    return None


def _warming(course: Course) -> str:
    rate, near = course.steps[-1].rate, course.steps_near_peak
    if rate is None or course.has_ended:
        return ""
    if course.peak is None:
        return f"The rate, {rate:.3g}, is still rising. {_more(course)}"
    if len(near) >= _FEWEST_NEAR_PEAK or (near and near[0] < len(course.steps) / 2):
        return ""
    highest, at = course.peak
    more = _more(course, at + 2 * _FEWEST_NEAR_PEAK if at else None)
    return (
        f"The run is in its warmup: the rate has reached {rate:.3g} of a peak of {highest:.3g}. "
        f"{more} Or shorten the warmup with --override, or try --reference."
    )


def _doubt(course: Course) -> str:
    """Why a loss that has not fallen may still be healthy."""
    trend, optimizer = course.trend, course.optimizer
    if trend.outcome == "short":
        steps = counted(len(course.losses), "step")
        return f"{steps} cannot show whether the loss falls. {_more(course)}"
    guess = course.likely_guess
    may_have_converged = optimizer.trained_before and not (guess and trend.end > 0.9 * guess)
    if trend.outcome == "noisy" and (may_have_converged or not course.barely_moved):
        return f"{_went(course)}, within its noise of {trend.noise:.2g}. {_more(course)}"
    if excuse := _excuse(course):
        return excuse
    if min(course.losses) < 0 < max(course.losses):
        return f"{_went(course)} and changes sign, as a policy's does. Judge by the reward."
    low = abs(trend.end) < _TINY_LOSS or (guess and trend.end < _WELL_BELOW_GUESSING * guess)
    if trend.outcome != "rose" and (low or may_have_converged):
        fresh = " Or start from fresh weights." if optimizer.trained_before else ""
        return (
            f"The loss is level at {course.sign * trend.end:.4g}, but the model may have converged "
            f"already. {_more(course)}{fresh}"
        )
    return ""


def _excuse(course: Course) -> str:
    """What keeps a level loss, even at that of guessing, from being a fault."""
    near = len(course.steps_near_peak)
    if near < min(_FEWEST_NEAR_PEAK, len(course.steps) / 3):
        return f"{_went(course)}, with the rate near its peak for {counted(near, 'step')}."
    if course.has_rivals and not course.barely_moved:
        return (
            f"{_went(course)}. Optimizers with different losses take turns, as in a GAN, "
            "where a level loss is no fault. Judge by the model's output."
        )
    if course.may_be_slow:
        return (
            f"{_went(course)}, and the weights move steadily: it may be learning too slowly to "
            f"show in {counted(len(course.steps), 'step')}. {_more(course)}"
        )
    return ""


def _stuck(course: Course) -> Learning:
    trend, optimizer = course.trend, course.optimizer
    rate = max(step.rate or 0.0 for step in course.steps)
    got_worse = trend.outcome == "rose" or trend.fall < -HIDDEN_FALL
    verb = ("fell" if optimizer.maximize else "rose") if got_worse else "stayed flat,"
    evidence = (
        f"{_went(course, verb)} (noise {trend.noise:.2g} a step), over "
        f"{counted(len(course.steps), 'step')} with the rate at its peak of {rate:.3g}."
    )
    if course.barely_moved:
        evidence += f" The weights moved by less than {BARELY_MOVED:.1%}."
        return Learning(optimizer, "stuck", evidence, "rate")
    if course.is_at_guess:
        evidence += " That is the loss of guessing."
        return Learning(optimizer, "stuck", evidence, _suspect_at_guess(course))
    return Learning(optimizer, "stuck", evidence)


def _suspect_at_guess(course: Course) -> Literal["rate", "labels"] | None:
    """A rate that is far too high also ends in guessing, after the loss has shot up."""
    if course.moved_little:
        return "rate"
    return None if max(course.losses) > 2 * course.losses[0] else "labels"


def _more(course: Course, wanted: int | None = None) -> str:
    """How to see more of the run: `wanted` steps of this optimizer, but no more than it has."""
    taken, length = len(course.steps), course.length
    if course.record.ending == "finished" or (length is not None and length <= taken):
        return _TRAIN_LONGER
    wanted = wanted or 4 * max(taken, _FEWEST_NEAR_PEAK)
    others = len(course.record.steps) - taken  # --steps counts those of all optimizers
    if length is None:
        return f"Raise --steps, to {wanted + others} if the run is that long."
    return f"Run with --steps {min(wanted, length) + others}."
