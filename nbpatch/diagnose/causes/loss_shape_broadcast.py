"""Predictions and targets of different shapes are broadcast against each other."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend, shape
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    if not (found := case.evidence.get("broadcast")):
        return None
    at, (first, second) = found["operation"]["at"], found["shapes"]
    return KIND.found(
        at,
        f"Shapes {shape(first)} and {shape(second)} are broadcast to {shape(found['result'])}.",
        mend("match-loss-shapes", at=at, operand=found["operand"], dim=found["dim"]),
    )


KIND = Kind(
    code="loss-shape-broadcast",
    area="Loss",
    summary=(
        "The predictions and the targets have different shapes, so each prediction is compared "
        "with every target, and the model learns only their average."
    ),
    test="After the last layer, two tensors of the same length are combined into a larger one.",
    mend="`match-loss-shapes`",
    check=check,
)
