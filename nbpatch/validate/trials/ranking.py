"""Rank a search's trials, and tell which of them are as good as the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nbpatch.validate.trial import TrialResult
from nbpatch.validate.trial_results import Yardstick
from nbpatch.validate.trials.paired import Scale
from nbpatch.validate.trials.yardstick import score

# A good trial gives away at most this share of what the best one gained over the worst.
_GOOD_SHARE = 0.05


@dataclass(frozen=True)
class Ranking:
    """`gaps` are each trial's distance behind the best: infinite if it failed or diverged."""

    yardstick: Yardstick | None
    scores: tuple[float | None, ...]
    gaps: tuple[float, ...]
    tolerance: float = 0.0
    noise: float = 0.0

    def is_good(self, index: int) -> bool:
        return self.gaps[index] <= self.tolerance

    @property
    def best(self) -> int:
        return self.gaps.index(min(self.gaps))


def rank(results: Sequence[TrialResult], yardstick: Yardstick | None) -> Ranking:
    scores = tuple(
        score(result, yardstick) if yardstick and not result.is_out_of_time else None
        for result in results
    )
    finite = sorted(value for value in scores if value is not None and math.isfinite(value))
    if not finite:
        return Ranking(yardstick, scores, (math.inf,) * len(scores))
    scale = Scale.of(finite)
    best = scale.place(finite[0])
    gaps = tuple(
        scale.place(s) - best if s is not None and s in finite else math.inf for s in scores
    )
    # A loss that blew up says nothing of how much there was to gain, and the median ignores it.
    gained = scale.place(finite[len(finite) // 2 if scale.is_logarithmic else -1]) - best
    return Ranking(yardstick, scores, gaps, max(scale.material, _GOOD_SHARE * gained), scale.least)
