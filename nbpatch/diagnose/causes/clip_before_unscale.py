"""Gradients are clipped while a scaler still has them scaled."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    finding = case.finding(KIND.code)
    limits = [clip.limit for step in case.steps for clip in step.clips if clip.kind == "norm"]
    if not finding:
        return None
    unscaled = mend("clip-grad-norm", max_grad_norm=limits[0]) if limits else None
    return KIND.found(finding.place, finding.message, unscaled)


KIND = Kind(
    code="clip-before-unscale",
    area="Loop",
    summary=(
        "The gradients are clipped while they are still multiplied by the scaler, so the real "
        "limit is thousands of times smaller than the one written."
    ),
    test="A clip runs before the scaler's `unscale_`.",
    mend="`clip-grad-norm`",
    check=check,
)
