"""No gradient reaches weights that the optimizer holds."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.causes import all_labels_ignored, gradients_cleared_before_step
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    finding = case.finding(KIND.code)
    if not finding or gradients_cleared_before_step.check(case) or all_labels_ignored.check(case):
        return None
    if any(output["zeros"] == 1 for output in case.outputs("classes", "binary", "regression")):
        return None  # a ReLU on the output lets none through
    cuts = case.evidence.get("cuts", [])[:3]
    if not cuts and case.finding("not-in-optimizer"):
        return None  # the optimizer holds a model that was replaced
    return KIND.found(
        cuts[0] if cuts else finding.place,
        finding.message,
        *(mend("remove-detach", at=cut) for cut in cuts),
        None if cuts else mend("remove-detach"),
        mend("random-init"),
        certain=bool(cuts) or case.is_stuck,
    )


KIND = Kind(
    code="no-gradient",
    area="Loop",
    summary=(
        "No gradient reaches some of the weights, because the path from them to the loss is cut, "
        "so they are never updated."
    ),
    test=(
        "A trainable weight in an optimizer never gets a gradient, and no other cause explains it."
    ),
    mend="`remove-detach`, or `random-init` for weights that start at 0",
    check=check,
)
