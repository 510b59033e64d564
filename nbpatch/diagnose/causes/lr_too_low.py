"""The learning rate is too low."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind
from nbpatch.diagnose.results import Cause
from nbpatch.model import settings

_MINUTE = 1e-5  # of the weights' size


def check(case: Case) -> Cause | None:
    is_level = len(case.rates) >= 50 and 0 < case.rates[-1] <= case.rates[len(case.rates) // 2]
    if is_level and case.is_stuck and 0 < case.largest_update < _MINUTE:
        return found(case, f"After {len(case.rates)} steps it does no better than guessing.")
    return None


def found(case: Case, evidence: str) -> Cause:
    if update := case.largest_update:
        evidence += f" A step changes the weights by {update:.1g} of their size at most."
    return KIND.found(case.record.optimizers[-1].place, evidence, certain=False)


KIND = Kind(
    code="lr-too-low",
    area="Settings",
    summary=(
        "The learning rate is too low: the updates are so small that the run ends before the "
        "weights have moved far enough."
    ),
    test=(
        "A rate search finds a much better score at ten times the rate or more, and fresh seeds "
        "confirm it. A stuck run whose updates are minute is a suspect at once."
    ),
    mend="`set-lr`",
    check=check,
    setting=settings.LR,
)
