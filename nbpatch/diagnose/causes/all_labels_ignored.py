"""Whole batches have no label that counts."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    found = case.evidence.get("ignored")
    if not found:
        return None
    is_most = 2 * found["empty"] >= found["batches"] and (found["batches"] > 3 or case.is_whole)
    if not (is_most or case.record.non_finite):
        return None
    return KIND.found(
        found["at"],
        f"{found['empty']} of the {found['batches']} batches seen had no label that counts.",
        choices=[
            "If the answers are cut off, raise the maximum length or truncate the prompt instead.",
            "If labels are masked by a marker or a padding token, check that it is tokenised as "
            "it stands in the text, and is not also a real label.",
            "Drop the examples that have no label left.",
        ],
    )


KIND = Kind(
    code="all-labels-ignored",
    area="Data",
    summary=(
        "Every label in the batch is marked as ignored, so there is nothing to learn from, and "
        "the loss is 0 or NaN."
    ),
    test=(
        "At least half of the batches, or the one whose loss is NaN, hold no label but the "
        "ignored one."
    ),
    mend="Your choice: a longer context, or other masking.",
    check=check,
)
