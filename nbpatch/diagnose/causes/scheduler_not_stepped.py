"""A scheduler is built and never stepped."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    finding, loop = case.finding(KIND.code), case.evidence.get("loop")
    if not finding:
        return None
    place, step_at = finding.place, loop["step_at"] if loop else None
    at = f"{place.module or place.cell}:{place.line}" if place else None
    return KIND.found(place, finding.message, mend("step-scheduler", at=at, step_at=step_at))


KIND = Kind(
    code="scheduler-not-stepped",
    area="Loop",
    summary="The scheduler is never stepped, so the learning rate stays where it began.",
    test=(
        "An epoch or the run ends without its step, or it belongs to an optimizer that was "
        "replaced."
    ),
    mend="`step-scheduler`",
    check=check,
)
