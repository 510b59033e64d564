"""The labels have nothing to do with their inputs."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause

_NO_RELATION = 2.5  # standard errors
_FITS = 0.7


def check(case: Case) -> Cause | None:
    found = case.evidence.get("experiments")
    if not found or found["relation"] is None or found["relation"] > _NO_RELATION:
        return None
    if found["fit"] is None or found["fit"] > _FITS:
        return None
    # What a run learns of data that the experiment did not cover may well be real.
    if not (found["thorough"] or case.is_stuck):
        return None
    if case.standing and (case.evaluated or 0) > case.standing.guess_accuracy + 0.15:
        return None
    return KIND.found(
        found["targets_at"],
        f"A copy of the model can fit one batch, so the code works. But on {found['held_out']} "
        "held-out samples it does as well with shuffled inputs as with the right ones.",
        mend("pair-rows"),
        choices=[
            "Shuffle, sort, split and filter the inputs and the labels with the same index.",
            "Print a few inputs beside their labels, and check them by eye.",
            "If they do match, the inputs may hold too little to predict these labels from.",
        ],
        certain=False,
    )


KIND = Kind(
    code="labels-unrelated",
    area="Data",
    summary=(
        "The labels have nothing to do with the inputs that they come with, as when the two are "
        "shuffled or sorted separately, so the model can only learn them by heart."
    ),
    test=(
        "A copy of the model fits one batch, but does no better on held-out samples than with "
        "their inputs shuffled. Named only where nothing else explains the run."
    ),
    mend="`pair-rows` where the code draws them apart, and otherwise your choice.",
    check=check,
    of_data=True,
    is_last_resort=True,
)
