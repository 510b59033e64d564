"""Gradients pile up from step to step."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    finding, loop = case.finding(KIND.code), case.evidence.get("loop")
    if not finding:
        return None
    at = loop["step_at"] if loop else None
    return KIND.found(finding.place, finding.message, mend("clear-gradients", at=at))


KIND = Kind(
    code="gradients-not-cleared",
    area="Loop",
    summary=(
        "The gradients are never cleared, so each step also repeats all the steps before it and "
        "the updates grow out of control."
    ),
    test="Gradients carry over from one step into the next.",
    mend="`clear-gradients`",
    check=check,
)
