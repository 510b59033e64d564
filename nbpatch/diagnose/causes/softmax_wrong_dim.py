"""A softmax runs along the wrong axis."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend, name_of, shape
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    at_loss = next(filter(None, (o["wrong_axis"] for o in case.outputs("classes"))), None)
    found = at_loss or (None if case.learns_well else case.evidence.get("attention_axis"))
    if not found:
        return None
    softmax, right = found["operation"], found["right_dim"]
    return KIND.found(
        softmax["at"],
        f"{name_of(softmax)} normalises axis {found['dim']} of a tensor of shape "
        f"{shape(found['shape'])}, but the {'classes' if at_loss else 'keys'} are on axis {right}.",
        mend("set-softmax-dim", at=softmax["at"], dim=right),
        certain=at_loss is not None,
    )


def wrong_axes(case: Case) -> float:
    return sum(output["wrong_axis"] is not None for output in case.outputs("classes"))


KIND = Kind(
    code="softmax-wrong-dim",
    area="Loss",
    summary=(
        "The softmax runs along the wrong axis, so it compares different samples or positions "
        "with each other instead of the choices for one of them."
    ),
    test=(
        "The probabilities that reach the loss do not sum to 1 over the classes. In attention, "
        "the weights are normalised along another axis than the one that they are summed over."
    ),
    mend="`set-softmax-dim`",
    check=check,
    leak=("softmaxes along the wrong axis", wrong_axes),
)
