"""zero_grad comes between backward and step."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    loop = case.evidence.get("loop")
    if not loop or loop["cleared"] < max(2, 0.9 * loop["steps"]):
        return None
    return KIND.found(
        loop["clear_at"],
        f"At {loop['cleared']} of {loop['steps']} steps, the gradients had just been cleared.",
        mend("clear-after-step", at=loop["clear_at"]),
        related=[("the step", loop["step_at"])],
    )


KIND = Kind(
    code="gradients-cleared-before-step",
    area="Loop",
    summary=(
        "The gradients are cleared after backward() and before step(), so every step is taken "
        "with no gradient at all."
    ),
    test="At every step, the gradients of the last backward pass have been cleared.",
    mend="`clear-after-step`",
    check=check,
)
