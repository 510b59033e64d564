"""A mask hides every key from a query."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend, name_of
from nbpatch.diagnose.results import Cause

_CHOICES = (
    "Mask only the keys that are padding, not the queries.",
    "Check the mask's sense: True hides a key in nn.MultiheadAttention and nn.Transformer, and "
    "shows it in scaled_dot_product_attention.",
    "Drop the samples that are all padding.",
)


def check(case: Case) -> Cause | None:
    found = case.evidence.get("non_finite")
    if found and found["source"] == "masked-row":
        softmax, fill = found["operation"], found["source_at"]
        return KIND.found(
            fill or softmax["at"],
            f"At step {found['step']}, {name_of(softmax)} made the first NaN, in "
            f"{found['share']:.0%} of its output. The data held none.",
            mend("finite-mask-fill", at=fill or softmax["at"]),
            choices=_CHOICES,
        )
    if (attention := case.evidence.get("masked_rows")) and case.is_stuck:
        return KIND.found(
            attention["at"],
            f"The mask of {name_of(attention)} closes whole rows.",
            choices=_CHOICES,
            certain=False,
            message="The attention mask hides every position from some queries.",
        )
    return None


KIND = Kind(
    code="fully-masked-attention-row",
    area="Model",
    summary=(
        "The attention mask hides every position from some queries, and a softmax over nothing "
        "but minus infinity gives NaN."
    ),
    test=(
        "The first NaN comes from a softmax or attention whose inputs hold none, and whose mask "
        "closes a whole row."
    ),
    mend="`finite-mask-fill`",
    check=check,
)
