"""The input features are far from mean 0 and spread 1."""

from __future__ import annotations

import math
import statistics

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause

_HUGE, _LARGE, _SMALL, _OFF_CENTRE = 100.0, 8.0, 0.02, 8.0


def check(case: Case) -> Cause | None:
    found = case.evidence.get("inputs")
    if not found or case.learns_well:
        return None
    columns = list(zip(found["means"], found["deviations"], strict=True))
    sizes = [math.hypot(*column) for column in columns]
    offsets = [abs(mean) / deviation for mean, deviation in columns if deviation > 0]
    is_extreme = max(sizes) > _LARGE or max(found["deviations"]) < _SMALL
    if not offsets or not (is_extreme or statistics.median(offsets) > _OFF_CENTRE):
        return None
    mean, deviation = columns[sizes.index(max(sizes))]
    evidence = f"The largest feature has mean {mean:.3g} and spread {deviation:.3g}"
    if min(sizes) < max(sizes) / 10:
        evidence += f", while the smallest is about {min(sizes):.2g} in size"
    made_at, layer_at = found["made_at"] if case.is_whole else None, found["layer_at"]
    size = {"features": found["features"], "dims": found["dims"]}
    return KIND.found(
        found["source_at"] or layer_at,
        f"{evidence}. Layers are made for inputs of mean 0 and spread 1.",
        mend("standardise-inputs", at=made_at, per=found["per"]) if made_at else None,
        mend("standardise-inputs"),  # the recipe can follow NumPy and pandas, which a run cannot
        mend("standardise-inputs", at=layer_at, **size),
        choices=["Subtract the training set's mean from each feature, and divide by its spread."],
        certain=max(sizes) > _HUGE and case.is_stuck,
    )


KIND = Kind(
    code="unnormalised-inputs",
    area="Data",
    summary=(
        "The inputs are not scaled to a common size, so the largest features drown the others and "
        "no learning rate suits them all."
    ),
    test=(
        "A feature that reaches the first layer is typically above 8 in size, or all vary by less "
        "than 0.02, or they sit far from 0 for their spread. The mend must then gain much."
    ),
    mend="`standardise-inputs`",
    check=check,
    of_data=True,
)
