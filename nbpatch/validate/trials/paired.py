"""Statistics of paired scores: how far apart two sides are, and how sure that is."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

Pair = tuple[float, float]

# Student's t for a two-sided 99% interval, by degrees of freedom. The answer is looked at up to
# four times as seeds are added, so each look is stricter than the 1 in 20 that is promised.
_T_99 = {1: 63.66, 2: 9.92, 3: 5.84, 4: 4.60, 5: 4.03, 6: 3.71, 7: 3.50}


@dataclass(frozen=True)
class Scale:
    """Where differences are taken: between logarithms for losses, and plainly for the rest.

    Gaps below `least` do not count, those above `material` matter to a user, and one pair that is
    `vast` apart settles the question.
    """

    is_logarithmic: bool
    least: float
    material: float
    vast: float
    ceiling: float  # stands for a run that diverged

    @classmethod
    def of(cls, scores: Sequence[float]) -> Scale:
        finite = [score for score in scores if math.isfinite(score)] or [1.0]
        if min(finite) > 0:
            return cls(True, 0.02, 0.05, math.log(10), math.log(100 * max(finite)))
        unit = max(1.0, *map(abs, finite))  # an accuracy may be in percent
        return cls(False, 0.005 * unit, 0.02 * unit, 0.4 * unit, max(finite) + unit)

    def place(self, score: float) -> float:
        if not math.isfinite(score):
            return self.ceiling
        return math.log(score) if self.is_logarithmic else score

    def mean(self, scores: Sequence[float]) -> float:
        """Of the runs that did not diverge, unless most did."""
        finite = [score for score in scores if math.isfinite(score)]
        if 2 * len(finite) <= len(scores):
            return math.inf
        return (statistics.geometric_mean if self.is_logarithmic else statistics.fmean)(finite)


@dataclass(frozen=True)
class Difference:
    """After minus before, on the `scale`. The truth is within `spread` of the `mean`."""

    scale: Scale
    each: tuple[float, ...]

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> Difference:
        scale = Scale.of([score for pair in pairs for score in pair])
        return cls(scale, tuple(scale.place(new) - scale.place(old) for old, new in pairs))

    @property
    def mean(self) -> float:
        return statistics.fmean(self.each)

    @property
    def spread(self) -> float:
        count = len(self.each)
        if count < 2:
            return math.inf
        return _T_99[min(count - 1, max(_T_99))] * statistics.stdev(self.each) / math.sqrt(count)

    @property
    def is_clear(self) -> bool:
        # Diverged runs scatter widely, so gaps that are all vast count without the interval.
        all_vast = len(self.each) > 2 and any(
            all(sign * gap > self.scale.vast / 2 for gap in self.each) for sign in (1, -1)
        )
        return all_vast or abs(self.mean) > max(self.spread, self.scale.least)

    @property
    def is_negligible(self) -> bool:
        return abs(self.mean) + self.spread < self.scale.material

    def margin(self, before: float, after: float) -> float | None:
        """The spread in the scores' own units."""
        if not all(map(math.isfinite, (before, after, self.spread))):
            return None
        if not self.scale.is_logarithmic:
            return self.spread
        slope = (after - before) / self.mean if abs(self.mean) > 1e-9 else before
        return abs(slope) * self.spread
