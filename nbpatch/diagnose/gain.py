"""Whether a mend gains enough to convict a suspect. Pure."""

from __future__ import annotations

import math
from dataclasses import dataclass

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.observe import as_share
from nbpatch.validate.trial_results import PairedComparison

# An accuracy must also rise by this share of what guessing gets wrong.
_LEAST_RISE = 0.1


@dataclass(frozen=True)
class Bar:
    """The share of the mended run's lead over guessing that must be due to the mend.

    Or else the factor by which the compared loss must fall.
    """

    accuracy: float
    loss: float
    factor: float = math.inf
    loss_counts_for_classes: bool = True


# Most healthy runs would gain from a higher rate, so that has the highest bar.
STRUCTURE = Bar(accuracy=0.15, loss=0.3, factor=3)
LOWER_RATE = Bar(accuracy=0.2, loss=0.4, factor=5)
HIGHER_RATE = Bar(accuracy=0.5, loss=0.5, loss_counts_for_classes=False)
FAR_HIGHER_RATE = Bar(accuracy=0.25, loss=0.25, loss_counts_for_classes=False)


def bar_for_rate(old: float, new: float) -> Bar | None:
    """None if the two rates are too near for either to be a fault."""
    if old >= 4 * new:
        return LOWER_RATE
    return FAR_HIGHER_RATE if new >= 50 * old else HIGHER_RATE if new >= 10 * old else None


def gains_much(comparison: PairedComparison, before: Case, after: Case, bar: Bar) -> bool:
    if after.record.non_finite or after.is_stuck:
        return False
    if before.record.non_finite:
        return True
    old, new = before.standing, after.standing
    if not (old and new and comparison.before is not None and comparison.after is not None):
        return False
    if old.accuracy is not None and new.accuracy is not None:
        guess = new.guess_accuracy
        low, high = _accuracies(comparison, guess) or (old.accuracy, new.accuracy)
        if high - low >= max(bar.accuracy * (high - guess), _LEAST_RISE * (1 - guess)):
            return True
        if not bar.loss_counts_for_classes:
            return False
    # A loss that is negated to make a score comes back to a positive one here.
    if comparison.before >= bar.factor * comparison.after > 0:
        return True
    lead = new.guess - new.loss
    return lead > _LEAST_RISE * new.guess and old.loss - new.loss >= bar.loss * lead


def _accuracies(comparison: PairedComparison, guess: float) -> tuple[float, float] | None:
    """The compared scores, if they are accuracies."""
    if not (comparison.yardstick and comparison.yardstick.higher_is_better):
        return None
    low, high = (as_share(-(score or 0.0)) for score in (comparison.before, comparison.after))
    return (low, high) if low is not None and high is not None and high > guess else None
