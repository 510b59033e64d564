"""Schedules and rates that keep a run from learning."""

from __future__ import annotations

from collections.abc import Iterator

from nbpatch.analysis.numeric import compute
from nbpatch.analysis.operators import plain, truth
from nbpatch.analysis.values import Call, Value, as_call
from nbpatch.faults.fault import Fault
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.model.problem import Note
from nbpatch.training.run import Run
from nbpatch.training.schedule.scheduler import Scheduler

MOST_EPOCHS = 500  # with more, a size that looks like epochs may well be meant as steps
_SIZES = {"StepLR": "step_size", "MultiStepLR": "milestones", "CosineAnnealingLR": "T_max"}


def long_warmup(flow: Flow, run: Run) -> Iterator[Fault]:
    warmup = run.setting("warmup_steps")
    if not isinstance(warmup.value, int):
        return
    total = run.setting("total_steps")
    if isinstance(total.value, int) and 0 < total.value < warmup.value:
        yield Fault(
            "warmup-longer-than-run",
            warmup.place or run.place,
            "the run ends during its warmup, so the rate never reaches its peak",
            f"the warmup is {warmup.value:,} steps, and the run {total.value:,}",
            "warmup",
        )


def zero_rate(flow: Flow, run: Run) -> Iterator[Fault]:
    rate = run.setting("lr")
    if rate.status == "found" and rate.value == 0 and run.setting("schedule").status != "unknown":
        is_set_later = any(write.key == "lr" for write in run.program.trace.writes)
        if not is_set_later:
            message = "the learning rate is 0, so the weights never change"
            yield Fault("lr-zero", rate.place or run.place, message, "lr comes to 0", "set-lr")


def idle_schedulers(flow: Flow, run: Run) -> Iterator[Fault]:
    for schedule in run.schedules:
        for scheduler in () if schedule.parts else schedule.idle:
            if at := Fragment.of(scheduler.call):
                yield Fault(
                    "scheduler-not-stepped",
                    at.place,
                    f"{scheduler.name} is never stepped, so the rate stays at its first value",
                    "it lowers the rate as it is made, and nothing calls its step()",
                    "step-scheduler",
                    (at,),
                    minor=scheduler is not schedule.held_down_by,
                )


def hasty_schedulers(flow: Flow, run: Run) -> Iterator[Fault]:
    for schedule in run.schedules:
        for part in schedule.parts:
            scheduler = part.scheduler
            if not scheduler or part.pace not in ("step", "batch"):
                continue
            calls = scheduler_steps(run, scheduler)
            at = Fragment.of(calls[0] if calls else scheduler.call)
            is_told_when = any(call.arguments for call in calls)
            if at and not is_told_when and (evidence := _sized_in_epochs(run, scheduler)):
                yield Fault(
                    "scheduler-stepped-per-batch",
                    at.place,
                    f"{scheduler.name} is sized in epochs, and is stepped after every batch, so "
                    "the rate falls far too soon",
                    evidence,
                    "step-scheduler-per-epoch",
                    (at,),
                    (Note("the scheduler is made here", scheduler.call.place),) * bool(calls),
                )


def scheduler_steps(run: Run, scheduler: Scheduler) -> list[Call]:
    return [
        call
        for call in run.program.calls("step")
        if call.moment.live and call.receiver and scheduler.root in call.receiver.alternatives
    ]


def _sized_in_epochs(run: Run, scheduler: Scheduler) -> str:
    """Why the scheduler must be meant to move once an epoch, or nothing."""
    epochs, steps = run.setting("epochs").value, run.setting("total_steps").value
    if not isinstance(epochs, int) or epochs < 2 or (isinstance(steps, int) and steps < 3 * epochs):
        return ""
    if isinstance(steps, int) and scheduler.factor and scheduler.name != "CosineAnnealingLR":
        early = _factor(scheduler.factor, scheduler.step, steps // 5)
        if early is not None and early < 1e-3 and scheduler.kind.chainable:
            return f"a fifth of the way through the run, the rate is {early:.1g} of what it was"
        if early is not None:
            return ""
    if scheduler.name == "ExponentialLR":
        gamma = scheduler.argument("gamma")
        is_steep = gamma and gamma.number and gamma.number <= 0.96
        return f"each batch multiplies the rate by {gamma.number:g}" if gamma and is_steep else ""
    name = _SIZES.get(scheduler.name, "")
    given = scheduler.argument(name) if name else None
    size = plain(given) if given else None
    largest = max(size, default=None) if isinstance(size, tuple) else size
    gamma = scheduler.argument("gamma")
    is_gentle = gamma is not None and (gamma.number or 1) > 0.96
    if isinstance(largest, int | float) and largest <= epochs <= MOST_EPOCHS and not is_gentle:
        shown = list(size) if isinstance(size, tuple) else size
        return f"its {name} is {shown}, in a run of {epochs} epochs"
    return ""


def _factor(formula: Value, step: Value, at: int) -> float | None:
    factor = compute(formula, {step: at})
    return factor if isinstance(factor, int | float) else None


def scaled_clipping(flow: Flow, run: Run) -> Iterator[Fault]:
    for site in run.loop.clipping.sites if run.loop else ():
        for clip in site.clips:
            is_scaled = site.update.scaler and all(each.time > clip.time for each in site.unscales)
            if (
                is_scaled
                and clip.moment.live
                and site.update.moment.live
                and _scales(site.update.scaler)
            ):
                yield Fault(
                    "clip-before-unscale",
                    clip.place,
                    "the gradients are clipped while they are still scaled, so almost nothing "
                    "is left of them",
                    "no scaler.unscale_() comes before the clip",
                    "clip-grad-norm",
                )


def _scales(scaler: Value | None) -> bool:
    made = as_call(scaler)
    enabled = made.keywords.get("enabled") if made else None
    return not enabled or truth(enabled) is not False
