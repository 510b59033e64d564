"""Findings on the learning rate, and how near its peak a run has come."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nbpatch.model.wording import counted
from nbpatch.validate.observations import ObservedOptimizer, ObservedScheduler, ObservedStep
from nbpatch.validate.record import Record
from nbpatch.validate.results import Finding

# A warmup may start at 0, and a scheduler's turn may come just after an epoch's first batches.
_GRACE_STEPS = 3


def stays_at_zero(steps: Sequence[ObservedStep]) -> bool:
    taken = [step for step in steps if not step.skipped]
    return len(taken) >= _GRACE_STEPS and all(step.rate == 0 for step in taken)


def lr_zero(record: Record) -> Iterator[Finding]:
    for optimizer in record.optimizers:
        steps = record.steps_of(optimizer)
        if stays_at_zero(steps):
            message = f"The rate of {optimizer.name} is 0 at each of {counted(len(steps), 'step')}."
            recipe = "warmup" if record.schedulers_of(optimizer) else "set-lr"
            yield Finding("lr-zero", message, None, optimizer.place, recipe)


def scheduler_not_stepped(record: Record) -> Iterator[Finding]:
    for optimizer in record.optimizers:
        schedulers = record.schedulers_of(optimizer)
        # Beside one that is stepped, another may be waiting its turn or be a spare choice.
        if schedulers and not any(scheduler.calls for scheduler in schedulers):
            reasons = [_why_overdue(scheduler, optimizer, record) for scheduler in schedulers]
            if all(reasons):
                rate = record.steps_of(optimizer)[-1].rate or 0
                message = (
                    f"{schedulers[-1].name} was never stepped, {reasons[-1]}. The rate is "
                    f"{rate:.4g}. Call its step() after the optimizer's, or once an epoch."
                )
                yield Finding("scheduler-not-stepped", message, None, schedulers[-1].place)
        for scheduler in record.schedulers:
            if scheduler.replaced_by == optimizer.number and scheduler.calls and not schedulers:
                message = (
                    f"{scheduler.name} belongs to an optimizer that was replaced, so it never sets "
                    "the rate that trains the model. Build it after the new optimizer."
                )
                yield Finding("scheduler-not-stepped", message, None, scheduler.place)


def _why_overdue(scheduler: ObservedScheduler, optimizer: ObservedOptimizer, record: Record) -> str:
    steps = record.steps_of(optimizer)[-scheduler.steps :] if scheduler.steps else []
    if sum(not step.skipped for step in steps) < 2:
        return ""
    if stays_at_zero(steps):
        return "and holds the rate at 0"
    if record.ran_to_its_end(optimizer):
        return f"and the run ended after {counted(len(steps), 'step')}"
    if scheduler.turn == "absent":
        return "and nothing in the training loop steps it"
    later = [step for step in steps if step.epoch > steps[0].epoch]
    if scheduler.turn == "unknown" and len(later) >= _GRACE_STEPS and not scheduler.follows_metric:
        return f"though an epoch ended before step {later[0].step}"
    return ""


def peak_rate(record: Record, optimizer: ObservedOptimizer) -> tuple[float, int | None] | None:
    """The highest rate, and its step if known. None if it is still rising to an unknown peak."""
    seen = [(n, step.rate or 0.0) for n, step in enumerate(record.steps_of(optimizer), start=1)]
    schedule = record.schedule_of(optimizer)
    if schedule and schedule.points:
        within = [p for p in schedule.points if p[0] <= (schedule.length or p[0])]
        step, rate = max([*seen, *within], key=lambda point: point[1])
        return rate, step
    step, rate = max(seen, key=lambda point: point[1])
    if record.ran_to_its_end(optimizer) or seen[-1][1] < rate:
        return rate, step
    if step > len(seen) / 2:
        return None
    declared = [group.get("max_lr") or group.get("initial_lr") for group in optimizer.groups]
    highest = max(filter(None, declared), default=optimizer.default_rate or 0.0)
    return (highest, None) if highest > rate else (rate, step)
