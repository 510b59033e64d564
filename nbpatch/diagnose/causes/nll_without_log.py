"""A negative log-likelihood is given something other than log-probabilities."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    for output in case.outputs("classes"):
        if output["expects"] != "log-probabilities" or output["takes_log"] or output["high"] <= 0:
            continue
        made, loss = output["activation"], output["loss"]
        span = f"from {output['low']:.2g} to {output['high']:.2g}"
        if made and (output["sums_to_one"] or made["name"] == "softmax"):
            return KIND.found(
                made["at"],
                f"The loss is given probabilities, {span}. Log-probabilities are never above 0.",
                mend("log-probabilities", at=made["at"]),
                related=[("the loss", loss["at"])],
            )
        # By hand, picking one raw score a sample is also how an action's value is looked up.
        if loss["name"] in ("nll_loss", "kl_div"):
            return KIND.found(
                loss["at"],
                f"The loss is given raw scores, {span}. Log-probabilities are never above 0.",
                mend("log-probabilities", at=loss["at"]),
            )
    return None


KIND = Kind(
    code="nll-without-log",
    area="Loss",
    summary=(
        "The loss expects log-probabilities, but no logarithm is taken, so it measures the wrong "
        "thing and can go below zero."
    ),
    test=(
        "No logarithm lies between the last layer and a negative log-likelihood, whose input is "
        "above 0."
    ),
    mend="`log-probabilities`",
    check=check,
)
