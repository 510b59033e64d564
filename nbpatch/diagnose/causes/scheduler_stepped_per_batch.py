"""A schedule that counts epochs is stepped for each batch."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause

_COLLAPSED = 0.05


def check(case: Case) -> Cause | None:
    found, rates = case.evidence.get("scheduler"), case.rates
    if not found or len(rates) < 10 or found["calls"] < 0.9 * len(rates) or not max(rates):
        return None
    peak = max(rates)
    top = rates.index(peak)
    fall = next((n for n in range(top, len(rates)) if rates[n] <= _COLLAPSED * peak), None)
    if fall is None or fall > len(rates) / 3:
        return None
    stays = max(rates[fall:]) <= 2 * _COLLAPSED * peak
    if case.learns_well and not (stays and fall < len(rates) / 8):
        return None
    at, by_user = found["at"], case.evidence["loop"]["step_at"] != found["at"]
    return KIND.found(
        at if by_user else found["made_at"],
        f"{found['name']} stepped {found['calls']} times in {len(rates)} steps. The rate fell from "
        f"{peak:.3g} to {rates[fall]:.3g} by step {fall + 1}, and ended at {rates[-1]:.3g}.",
        mend("step-scheduler-per-epoch", at=at if by_user else found["made_at"]),
        choices=["Keep stepping it for each batch, and give it its length in steps."],
        related=[("the scheduler", found["made_at"])],
        certain=stays and fall < len(rates) / 8,
    )


KIND = Kind(
    code="scheduler-stepped-per-batch",
    area="Loop",
    summary=(
        "The scheduler counts in epochs but is stepped after every batch, so it runs through its "
        "whole schedule at the very start of the training."
    ),
    test=(
        "The scheduler steps as often as the optimizer, and the rate falls below a twentieth of "
        "its peak in the first third of the run. One that swings up and down is tried too."
    ),
    mend="`step-scheduler-per-epoch`",
    check=check,
)
