"""A scheduler is built and never stepped."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    finding = case.finding(KIND.code)
    if not finding:
        return None
    place = finding.place
    at = f"{place.module or place.cell}:{place.line}" if place else None
    return KIND.found(place, finding.message, mend("step-scheduler", at=at))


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
