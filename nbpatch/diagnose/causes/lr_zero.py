"""The rate is 0 throughout."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause
from nbpatch.model import settings


def check(case: Case) -> Cause | None:
    finding = case.finding(KIND.code)
    if not finding or case.finding("scheduler-not-stepped"):
        return None
    return KIND.found(
        finding.place,
        finding.message,
        mend("warmup") if case.record.schedulers else None,
        *(mend("set-lr", lr=rate) for rate in (1e-3, 3e-2)),
    )


KIND = Kind(
    code="lr-zero",
    area="Settings",
    summary="The learning rate is 0 at every step, so the weights never change.",
    test="The rate is 0 at every step, and no scheduler that was never stepped holds it there.",
    mend="`warmup` where a schedule holds it at 0, and otherwise `set-lr`",
    check=check,
    setting=settings.LR,
)
