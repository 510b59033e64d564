"""A sequence layer takes the batch axis for time."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend, name_of, shape
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    found = case.evidence.get("mixing")
    if not found or (case.learns_well and not found["sure"]):
        return None
    layer, at = found["operation"], found["built_at"]
    return KIND.found(
        at or layer["at"],
        f"The inputs have shape {shape(found['shape'])}, and {name_of(layer)} has "
        f"batch_first={found['batch_first']}. Changing the first sample alone moved its output "
        f"for the others by {found['size']:.1%} of its size.",
        mend("set-batch-first", at=at, value=not found["batch_first"]),
        choices=["Swap the first two axes before and after the layer, with transpose, not view."],
        related=[("where it is called", layer["at"])],
        certain=found["sure"],
    )


def mixing(case: Case) -> float:
    found = case.evidence.get("mixing")
    return found["size"] if found else 0.0


KIND = Kind(
    code="batch-first-mismatch",
    area="Model",
    summary=(
        "The layer takes the batch axis for time, so it passes information between different "
        "samples and none along each sequence."
    ),
    test="Changing one sample moves the output of a recurrent or attention layer for the others.",
    mend="`set-batch-first`",
    check=check,
    leak=("dependence on other samples", mixing),
)
