"""A next-token model is trained to repeat its input."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    found, leak = case.evidence.get("shift"), case.evidence.get("leak")
    # A model that sees the whole sequence and gives it back is an autoencoder.
    if not found or found["by"] != 0 or (leak and leak["size"]):
        return None
    inputs, targets = found["example"]
    at, targets_at = found["loss_at"], found["targets_at"]
    return KIND.found(
        targets_at or at,
        f"All {found['compared']} targets compared equal their own input: {inputs} has the "
        f"targets {targets}.",
        mend("shift-labels", at=at, targets_at=targets_at) if targets_at else None,
        mend("shift-labels", at=at, time_dim=found["time_dim"]),
        related=[("the loss", at)],
    )


def misalignment(case: Case) -> float | None:
    found = case.evidence.get("shift")
    if found:
        return abs(found["by"] - 1)
    # A window's right target is none of its inputs, so only learning shows that it is right.
    return None if case.is_stuck else 0


KIND = Kind(
    code="labels-not-shifted",
    area="Data",
    summary=(
        "Each target is the very value that the model is given, not the next one, so it learns to "
        "copy: the loss falls to 0 and it predicts nothing."
    ),
    test="Every target equals the input at its own position, in a model that does not look ahead.",
    mend="`shift-labels`",
    check=check,
    leak=("places between the target and the next token", misalignment),
)
