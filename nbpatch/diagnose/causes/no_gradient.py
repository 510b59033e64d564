"""No gradient reaches weights that the optimizer holds."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    finding, loop = case.finding(KIND.code), case.evidence.get("loop")
    if not finding or (loop and loop["cleared"]) or "ignored" in case.evidence:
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
    mend="`remove-detach`",
    check=check,
)
