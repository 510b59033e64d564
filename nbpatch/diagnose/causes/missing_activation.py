"""Layers are stacked with no non-linearity."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    sites = [layer["at"] for layer in case.evidence.get("linear_stack", ()) if layer["at"]]
    if not sites or case.learns_well:
        return None
    return KIND.found(
        sites[0],
        "Every operation from the inputs to the last layer is linear.",
        mend("add-activation", at=",".join(sites)),
        choices=["Put a ReLU after each layer but the last."],
        certain=False,
    )


KIND = Kind(
    code="missing-activation",
    area="Model",
    summary=(
        "There is no activation between the layers, so together they are one linear layer and "
        "cannot learn anything curved."
    ),
    test=(
        "Every operation from the inputs to the last layer is linear. The mend must then gain much."
    ),
    mend="`add-activation`",
    check=check,
)
