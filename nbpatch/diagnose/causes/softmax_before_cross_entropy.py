"""Probabilities are given to a loss that takes logits."""

from __future__ import annotations

import math

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    for output in case.outputs("classes"):
        made, loss = output["activation"], output["loss"]
        if not made or not (output["expects"] == "logits" or output["normalised"]):
            continue
        is_softmax = output["sums_to_one"] or made["name"] == "softmax"
        if not is_softmax and (made["name"] not in ("sigmoid", "tanh") or case.learns_well):
            continue
        classes = output["classes"]
        evidence = f"The loss is given values from {output['low']:.2g} to {output['high']:.2g}"
        if output["sums_to_one"]:
            floor = math.log(math.e + classes - 1) - 1
            evidence += (
                f" that sum to 1. With {classes} classes it then cannot fall below {floor:.3g}, "
                f"and guessing scores {math.log(classes):.3g}"
            )
        return KIND.found(
            made["at"],
            f"{evidence}.",
            mend("drop-output-activation", at=made["at"]),
            related=[("the loss, which wants raw scores", loss["at"])],
            certain=is_softmax,
            message="" if is_softmax else KIND.summary.replace("a softmax", f"a {made['name']}"),
        )
    return None


KIND = Kind(
    code="softmax-before-cross-entropy",
    area="Loss",
    summary=(
        "The model's output goes through a softmax, and the cross-entropy applies another, so the "
        "model can never become confident and learns very slowly."
    ),
    test=(
        "The cross-entropy's input is never negative and sums to 1, or a softmax made it. A "
        "sigmoid or tanh in that place is tried too."
    ),
    mend="`drop-output-activation`",
    check=check,
)
