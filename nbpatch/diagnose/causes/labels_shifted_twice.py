"""The labels are shifted by the user and again by the model."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.causes import labels_not_shifted
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    found = case.evidence.get("shift")
    if not found or found["by"] != 2:
        return None
    inputs, targets = found["example"]
    at, targets_at = found["call_at"], found["targets_at"]
    slices = mend("unshift-labels", at=targets_at, inputs_at=found["inputs_at"])
    return KIND.found(
        targets_at or at,
        f"All {found['compared']} targets compared equal the input two places on: {inputs} has "
        f"the targets {targets}.",
        mend("unshift-labels", at=at) if at else None,
        slices if targets_at else None,
        mend("unshift-labels", at=found["loss_at"]) if found["loss_at"] != at else None,
    )


KIND = Kind(
    code="labels-shifted-twice",
    area="Data",
    summary=(
        "The labels are shifted once in the batch and again inside the model, so it learns to "
        "predict two tokens ahead instead of the next one."
    ),
    test="Every target equals the input two positions on.",
    mend="`unshift-labels`",
    check=check,
    leak=labels_not_shifted.KIND.leak,
)
