"""Gradients are computed, and no optimizer uses them."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause
from nbpatch.model.wording import counted


def check(case: Case) -> Cause | None:
    loop, scores = case.evidence.get("loop"), case.evidence.get("scores")
    if case.record.steps or case.record.ending not in ("finished", "no-steps"):
        return None
    if not loop or not loop["optimizer_at"] or case.record.backwards < 2:
        return None
    if scores and case.standing and case.standing.loss < 0.8 * scores["losses"][0]:
        return None  # the weights are updated by hand
    return KIND.found(
        loop["backward_at"],
        f"backward() was called {counted(case.record.backwards, 'time')}, and step() never.",
        mend("step-every-batch", at=loop["backward_at"]),
        related=[("the optimizer", loop["optimizer_at"])],
    )


KIND = Kind(
    code="optimizer-never-steps",
    area="Loop",
    summary=(
        "The gradients are computed, but the optimizer's step() is never called, so the weights "
        "never change."
    ),
    test="There are backward passes and an optimizer, but no step, and the loss does not fall.",
    mend="`step-every-batch`",
    check=check,
)
