"""The targets lie outside the range that the loss or the output allows."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend, name_of
from nbpatch.diagnose.results import Cause

_BOUNDS = {"sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1)}
_SLACK = 0.1
_HUGE = 1000.0


def check(case: Case) -> Cause | None:
    if (rejected := case.evidence.get("rejected")) and case.record.error:
        at, low, high = rejected["loss"]["at"], rejected["low"], rejected["high"]
        if not (classes := rejected["classes"]):
            return _binary(at, low, high)
        return KIND.found(
            at,
            f"The classes are 0 to {classes - 1}, but the labels run from {low:g} to {high:g}.",
            choices=[
                "Number the labels from 0, with no gaps.",
                f"Give the last layer {max(high + 1, classes):g} outputs, if no label is negative.",
                "If a label means that there is none, pass it to the loss as ignore_index.",
            ],
        )
    for output in case.outputs("binary"):
        if output["target_low"] < -_SLACK or output["target_high"] > 1 + _SLACK:
            return _binary(output["loss"]["at"], output["target_low"], output["target_high"])
    for output in case.outputs("regression"):
        made, low, high = output["activation"], output["target_low"], output["target_high"]
        if made and made["name"] in _BOUNDS and not case.learns_well:
            lowest, highest = _BOUNDS[made["name"]]
            if low < lowest - _SLACK or high > highest + _SLACK:
                return KIND.found(
                    made["at"],
                    f"{name_of(made)} keeps the output between {lowest} and {highest}, but the "
                    f"targets run from {low:.3g} to {high:.3g}.",
                    mend("drop-output-activation", at=made["at"]),
                    choices=[f"Scale the targets to between {lowest} and {highest}."],
                    certain=False,
                )
        if max(-low, high) > _HUGE and case.is_stuck:
            return KIND.found(
                output["loss"]["at"],
                f"The targets run from {low:.3g} to {high:.3g}, and the outputs only from "
                f"{output['low']:.3g} to {output['high']:.3g}.",
                choices=["Standardise the targets, and scale the predictions back afterwards."],
                certain=False,
            )
    return None


def _binary(at: str | None, low: float, high: float) -> Cause:
    # A batch of grey levels need not hold the brightest one.
    top = 255 if low >= 0 and 200 <= high <= 255 else high
    return KIND.found(
        at,
        f"A binary cross-entropy takes targets from 0 to 1, but these go from {low:g} to {high:g}.",
        mend("scale-targets", at=at, low=0 if top == 255 else low, high=top)
        if high > low
        else None,
    )


KIND = Kind(
    code="targets-out-of-range",
    area="Loss",
    summary=(
        "The targets lie outside the range that the loss expects, so the model is pushed towards "
        "values that it can never reach."
    ),
    test=(
        "A binary loss gets targets outside 0 to 1, a class index is outside the classes, or a "
        "sigmoid or tanh bounds a regression's output short of its targets."
    ),
    mend=(
        "`scale-targets`, or `drop-output-activation` for a regression. For class indices, your "
        "choice."
    ),
    check=check,
)
