"""A ReLU after the last layer clamps the output."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    for output in case.outputs("classes", "binary", "regression"):
        made = output["activation"]
        if not made or not output["is_rectified"]:
            continue
        evidence = f"{output['zeros']:.0%} of the model's outputs are exactly 0"
        if output["task"] == "regression":
            if case.learns_well or not (output["target_low"] < 0 or output["zeros"] > 0.05):
                continue
            evidence += f", and the targets go down to {output['target_low']:.3g}"
        elif output["expects"] == "probabilities" and not output["normalised"]:
            continue
        return KIND.found(
            made["at"],
            f"{evidence}.",
            mend("drop-output-activation", at=made["at"]),
            certain=output["task"] != "regression" or output["zeros"] == 1,
        )
    return None


KIND = Kind(
    code="relu-on-output",
    area="Loss",
    summary=(
        "A ReLU after the last layer turns every negative output into 0, and an output that is "
        "stuck at 0 gets no gradient and never recovers."
    ),
    test=(
        "A ReLU made the logits. In a regression it is tried if targets are negative or outputs "
        "are 0."
    ),
    mend="`drop-output-activation`",
    check=check,
)
