"""The optimizer does not hold the weights that are trained."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    finding, found = case.finding(KIND.code), case.evidence.get("outsiders")
    if not finding:
        return None
    if not found:
        return KIND.found(finding.place, finding.message, mend("step-every-batch"))
    optimizer, later, loose = found["optimizer_at"], found["later_at"], found["unregistered_at"]
    missing = ",".join(found["left_out"])
    return KIND.found(
        later or (loose if found["is_loose"] else optimizer),
        finding.message,
        mend("rebuild-optimizer", at=optimizer, after=later) if later else None,
        mend("register-layers", at=loose) if loose else None,
        mend("rebuild-optimizer", at=optimizer, missing=missing) if missing else None,
        related=[("the optimizer", optimizer)],
        # Training a part alone, such as a new head, may be meant.
        certain=bool(later or found["is_loose"] or not case.learns_well),
    )


KIND = Kind(
    code="not-in-optimizer",
    area="Loop",
    summary=(
        "Some of the model's weights are not in the optimizer, so they get gradients and are "
        "never updated."
    ),
    test="A weight gets gradients, and no optimizer that steps holds it.",
    mend="`register-layers` or `rebuild-optimizer`",
    check=check,
)
