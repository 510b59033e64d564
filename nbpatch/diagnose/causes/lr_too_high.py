"""The learning rate is too high."""

from __future__ import annotations

import math

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind
from nbpatch.diagnose.results import Cause
from nbpatch.model import settings

_BLOWN_UP = 20.0


def check(case: Case) -> Cause | None:
    losses = [loss for loss in case.losses if math.isfinite(loss)]
    if len(losses) < 2 or not max(losses) > _BLOWN_UP * losses[0] > 0 or not case.is_stuck:
        return None
    return found(case, f"The loss rose from {losses[0]:.3g} to {max(losses):.3g}.")


def found(case: Case, evidence: str) -> Cause:
    if case.largest_update > 0.05:
        evidence += f" One step changed the weights by {case.largest_update:.0%} of their size."
    if (dead := case.evidence.get("dead_units", 0)) > 0.5:
        evidence += f" In one layer, {dead:.0%} of the ReLU units are dead."
    return KIND.found(case.record.optimizers[-1].place, evidence, certain=False)


KIND = Kind(
    code="lr-too-high",
    area="Settings",
    summary=(
        "The learning rate is too high: each update overshoots, so the model is thrown about "
        "instead of improving."
    ),
    test=(
        "A rate search finds a much better score at a quarter of the rate or less, and fresh "
        "seeds confirm it. A run whose loss blows up is a suspect at once."
    ),
    mend="`set-lr`",
    check=check,
    setting=settings.LR,
)
