"""Keeping a schedule's length true when the run comes to take fewer steps."""

from __future__ import annotations

import math

from nbpatch.analysis.numeric import same, walk
from nbpatch.analysis.values import NewLiteral, Value
from nbpatch.change.editor import Editor
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.counts import UnboundedLoop, divide, times
from nbpatch.training.loop.length import StepCounter
from nbpatch.training.schedule.schedule import Part, Schedule


def _ticking(schedule: Schedule) -> list[Part]:
    """A rate that is assigned by hand follows the batch's number, and needs no change."""
    return [part for part in schedule.parts if part.scheduler and part.pace == "step"]


def _length(part: Part) -> list[Value]:
    """The readings of the input that says how many steps the decay takes."""
    if part.scheduler and part.stated_shape == "onecycle":
        given = map(part.scheduler.argument, ("total_steps", "steps_per_epoch"))
        return [value for value in given if value and value.known is not None][:1]
    knob = part.readable.length if part.readable and part.shape in ("cosine", "linear") else None
    return knob.uses if knob else []


def lengths_of(schedule: Schedule) -> list[Value]:
    return [value for part in _ticking(schedule) for value in _length(part)]


def shorten(
    schedule: Schedule,
    measure: StepCounter,
    batches: Value | None,
    window: NewLiteral,
    editor: Editor,
) -> None:
    """`batches` an epoch now make one step for each `window`. With None, windows span epochs."""
    for part in _ticking(schedule):
        uses = _length(part)
        if not part.shape:
            continue
        if not uses:
            raise _refusal(part, "its length is not among its arguments")
        old, number = uses[0], schedule.sizes.number
        new = divide(batches or old, window, round_up=True)
        if batches and not _agree(schedule, old, batches):
            try:
                epochs = measure.epochs(measure.use.main)
            except UnboundedLoop as unbounded:
                raise _refusal(part, unbounded.reason) from None
            if _agree(schedule, old, times(epochs, batches)):
                new = times(epochs, new)
            elif (steps := number(old)) and window.number:
                new = NewLiteral(count := math.ceil(steps / window.number), str(count))
            else:
                raise _refusal(part, "its length is not the loop's")
        warmup = number(part.ramp) if part.ramp and old.root not in walk([part.ramp]) else None
        if warmup and (total := number(new)) and warmup >= total:
            raise _refusal(part, f"its warmup of {warmup} steps would outlast the run's {total}")
        if not editor.try_set(old, new, uses):
            if not (total := number(new)):
                raise _refusal(part, "the number of batches has no name where its length is set")
            editor.set(old, NewLiteral(total, str(total)), uses)


def _agree(schedule: Schedule, first: Value, second: Value) -> bool:
    number = schedule.sizes.number(first)
    return same(first, second) or (number is not None and number == schedule.sizes.number(second))


def _refusal(part: Part, why: str) -> Refusal:
    return Refusal(
        "cannot fit the schedule to fewer steps",
        part.place,
        why,
        "Take the scheduler out, apply this recipe, and then apply cosine-decay or linear-decay.",
    )
