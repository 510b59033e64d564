"""The limit on the gradients is far below their size."""

from __future__ import annotations

import math
import statistics

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause
from nbpatch.model import settings

_BY_NORM, _BY_VALUE = ("clip-grad-norm", "max_grad_norm"), ("set-clip-value", "clip_value")


def check(case: Case) -> Cause | None:
    steps = [step for step in case.steps if step.clips and 0 < step.grad_norm < math.inf]
    if len(steps) < max(5, len(case.steps) / 2) or case.learns_well:
        return None
    clip = steps[0].clips[0]
    kept = statistics.median(step.final_norm / step.grad_norm for step in steps)
    if kept > 0.1 or clip.limit >= 0.5 or clip.scale != 1:
        return None
    norm = statistics.median(step.grad_norm for step in steps)
    limits = dict.fromkeys([1.0, max(1.0, float(f"{2 * norm:.1g}"))])
    by_value = clip.kind == "value"
    recipe, parameter = _BY_VALUE if by_value else _BY_NORM
    return KIND.found(
        clip.place,
        f"The typical gradient has a norm of {norm:.3g}, and the limit of {clip.limit:g} leaves "
        f"{kept:.2g} of it.",
        *(mend(recipe, **{parameter: limit}) for limit in limits),
        choices=["Raise the limit until it cuts only the largest gradients, or take the clip out."],
        certain=kept < 0.02 and case.is_stuck,
    )


KIND = Kind(
    code="over-clipping",
    area="Settings",
    summary=(
        "The limit on the gradients is so small that every update is cut to a tiny fraction of "
        "its size."
    ),
    test=(
        "A limit under 0.5 cuts the typical gradient tenfold or more. The mend must then gain much."
    ),
    mend="`clip-grad-norm` or `set-clip-value`",
    check=check,
    setting=settings.MAX_GRAD_NORM,
)
