"""Adam's eps is too small for float16 weights."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    loop = case.evidence.get("loop")
    if not loop or loop["half_eps"] is None or loop["half_eps"] >= 1e-5 or case.learns_well:
        return None
    first = case.evidence.get("non_finite")
    broke = bool(case.record.non_finite) and (not first or first["source"] == "weights")
    outcome = "An update left the weights not finite. " if broke else ""
    return KIND.found(
        loop["optimizer_at"],
        f"{outcome}eps is {loop['half_eps']:g}, and the smallest float16 is 6e-08.",
        *(mend("set-adam-eps", at=loop["optimizer_at"], eps=eps) for eps in (1e-4, 1e-3)),
        choices=["Keep the weights in float32, and use torch.autocast for the speed."],
        certain=broke,
    )


KIND = Kind(
    code="fp16-adam-eps",
    area="Settings",
    summary=(
        "The weights are float16, in which Adam's tiny eps rounds to 0, so an update divides by "
        "zero and turns the weights into NaN."
    ),
    test="An optimizer with an eps under 1e-5 holds float16 weights, and its update is not finite.",
    mend="`set-adam-eps`",
    check=check,
)
