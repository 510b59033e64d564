"""A next-step model can see the future."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend, name_of
from nbpatch.diagnose.results import Cause

_ATTENTION = ("scaled_dot_product_attention", "softmax", "multi_head_attention_forward")


def check(case: Case) -> Cause | None:
    found = case.evidence.get("leak")
    if not found or not future_leak(case):
        return None
    through, masked = found["operation"], mend("causal-mask")
    evidence = (
        f"Changing only the inputs after position {found['position']} moved the prediction there "
        f"by {found['size']:.2%} of its size"
    )
    if through and through["name"] in _ATTENTION:
        layer = through["layer"] if through["name"] != "softmax" else ""
        time_dim = found["time_dim"] if layer else None
        masked = mend("causal-mask", at=through["at"], layer=layer or None, time_dim=time_dim)
    return KIND.found(
        through["at"] if through else found["call_at"],
        f"{evidence}, by way of {name_of(through)}." if through else f"{evidence}.",
        masked,
        choices=[
            "Give attention a mask that hides later positions, run an RNN one way only, and pad a "
            "convolution on the left alone."
        ],
    )


def future_leak(case: Case) -> float | None:
    found = case.evidence.get("leak")
    return found["size"] if found and found["by"] == 1 else None


KIND = Kind(
    code="missing-causal-mask",
    area="Model",
    summary=(
        "Each position can see the ones after it, which hold its own answer, so the training loss "
        "looks excellent while the model learns nothing that it could use to predict."
    ),
    test=(
        "The targets are the next inputs, and a prediction moves when only later inputs are "
        "changed."
    ),
    mend="`causal-mask`. For a two-way RNN or a convolution, your choice.",
    check=check,
    leak=("dependence on later positions", future_leak),
)
