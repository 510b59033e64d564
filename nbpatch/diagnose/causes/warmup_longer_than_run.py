"""The run ends before its warmup does."""

from __future__ import annotations

import itertools

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause
from nbpatch.model import settings


def check(case: Case) -> Cause | None:
    points = list(enumerate(case.rates, start=1)) if case.is_whole else []
    for schedule in () if case.is_whole else case.record.schedules:
        if schedule.length and not schedule.reason:
            points = [point for point in schedule.points if point[0] <= schedule.length]
    rates = [rate for _, rate in points]
    if len(rates) < 10 or any(later < rate for rate, later in itertools.pairwise(rates)):
        return None
    steps, last = points[-1]
    if last <= 1.05 * next(rate for step, rate in points if step >= 0.6 * steps):
        return None
    groups = [group for optimizer in case.record.optimizers[-1:] for group in optimizer.groups]
    declared = [group.get("max_lr") or group.get("initial_lr") or 0 for group in groups]
    peak = max(declared, default=0) or case.record.optimizers[-1].default_rate or 0
    short = f", {last / peak:.1%} of the peak of {peak:.3g}" if last < peak else ""
    scheduler = case.evidence.get("scheduler")
    is_slow = scheduler and scheduler["calls"] < len(case.rates) / 2
    return KIND.found(
        case.record.optimizers[-1].place,
        f"At the last of {steps} steps the rate is still rising, and is only {last:.3g}{short}.",
        # One that is sized in steps may be stepped only once an epoch.
        mend("step-scheduler", at=scheduler["made_at"]) if scheduler and is_slow else None,
        mend("warmup", warmup_steps=max(1, steps // 20)),
        mend("warmup", warmup_steps=0),
        certain=last < 0.75 * peak,
    )


KIND = Kind(
    code="warmup-longer-than-run",
    area="Settings",
    summary=(
        "The warmup is longer than the whole run, so the learning rate never gets near its peak."
    ),
    test="The rate is still rising at the run's last step.",
    mend="`warmup`",
    check=check,
    setting=settings.WARMUP_STEPS,
)
