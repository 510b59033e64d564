"""The optimizer steps once an epoch, not once a batch."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    loop = case.evidence.get("loop")
    if not loop or not loop["steps"] or (loop["steps"] < 3 and not case.is_whole):
        return None
    each = round(loop["forwards"] / loop["steps"])
    is_wasteful = loop["wasteful"] >= 0.9 * loop["steps"]
    is_per_epoch = each > 3 and loop["loader_passes"] >= loop["steps"] and not case.learns_well
    if not (is_wasteful or is_per_epoch):
        return None
    fate = "most of which are never trained on" if is_wasteful else "a whole pass over the data"
    return KIND.found(
        loop["step_at"],
        f"Each of the {loop['steps']} steps follows {each} forward passes, {fate}.",
        mend("step-every-batch", at=loop["step_at"]),
        certain=is_wasteful,
    )


KIND = Kind(
    code="step-outside-batch-loop",
    area="Loop",
    summary=(
        "The optimizer steps only after the loop over batches has ended, so the model gets one "
        "update an epoch and most batches teach it nothing."
    ),
    test=(
        "Before most steps, most of the forward passes are never trained on. One step "
        "for each pass over the data loader is tried too."
    ),
    mend="`step-every-batch`",
    check=check,
)
