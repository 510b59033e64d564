"""Probabilities are given to a binary loss that takes logits."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    for output in case.outputs("binary"):
        made, loss = output["activation"], output["loss"]
        is_doubled = output["expects"] == "logits" or output["normalised"]
        if made and is_doubled and made["name"] in ("sigmoid", "softmax", "rdiv", "reciprocal"):
            return KIND.found(
                made["at"],
                f"The loss takes values from {output['low']:.2g} to {output['high']:.2g} for raw "
                "scores, which its own sigmoid turns into probabilities of 0.5 to 0.73 at most.",
                mend("drop-output-activation", at=made["at"]),
                related=[("the loss, which wants raw scores", loss["at"])],
            )
    return None


KIND = Kind(
    code="sigmoid-before-bce-with-logits",
    area="Loss",
    summary=(
        "The model's output goes through a sigmoid, and the loss applies another, so no "
        "prediction can fall below 50%."
    ),
    test=(
        "A sigmoid, called or written out, made the input of a binary cross-entropy that applies "
        "its own."
    ),
    mend="`drop-output-activation`",
    check=check,
)
