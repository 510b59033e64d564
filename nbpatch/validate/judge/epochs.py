"""Judge a loss whose samples come round again, so that their differences count as no noise."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from nbpatch.validate.judge.trend import (
    FEWEST_TO_FALL,
    STEADY_FALL,
    SURE_SCORE,
    Trend,
    judge_trend,
    noise_of,
    normal_score,
)

_LONGEST_SEARCHED = 64
_SEARCHED_STEPS = 512
_FEWEST_PAIRS = 8
_FEWEST_SHUFFLED_EPOCHS = 8
# A period is real if it leaves less than this share of the noise that chance would.
_NOISE_LEFT = 0.2


def across_epochs(trend: Trend, losses: Sequence[float], period: int | None) -> Trend:
    """`trend`, or a surer one that compares like with like. `period` is a loader's, if known."""
    if trend.outcome == "fell" or len(losses) < 2 * FEWEST_TO_FALL:
        return trend
    if not (period := period or _find_period(losses[:_SEARCHED_STEPS])) or period < 2:
        return trend
    means = _means(losses, period)
    by_epoch = judge_trend(means)
    if by_epoch.outcome == "fell":
        return replace(by_epoch, still_falling=by_epoch.still_falling or _ends_lower(means))
    # The same samples at their first and at their latest turn, where the order is fixed.
    lag = max(1, len(losses) // period - 1) * period
    first, latest = losses[: max(0, len(losses) - lag)], losses[lag:]
    if len(first) >= _FEWEST_PAIRS:
        gains = [a - b for a, b in zip(first, latest, strict=True)]
        error = max(statistics.stdev(gains), 1e-12) / math.sqrt(len(gains))
        if normal_score(statistics.fmean(gains) / error, len(gains)) >= SURE_SCORE:
            return _sure_fall(trend, statistics.fmean(first), statistics.fmean(latest))
    if by_epoch.still_falling or (len(means) >= 3 and _falls_each_time(means)):
        return replace(trend, still_falling=True)
    return trend


def _sure_fall(trend: Trend, start: float, end: float) -> Trend:
    fall = (start - end) / (max(abs(start), abs(end)) or 1.0)
    if fall < STEADY_FALL:
        return replace(trend, still_falling=True)
    return replace(trend, outcome="fell", start=start, end=end, fall=fall, still_falling=True)


def _means(losses: Sequence[float], period: int) -> list[float]:
    starts = range(0, len(losses) - period + 1, period)
    return [statistics.fmean(losses[start : start + period]) for start in starts]


def _falls_each_time(means: Sequence[float]) -> bool:
    """And by like amounts, as noise would not."""
    gains = [before - after for before, after in itertools.pairwise(means)]
    return min(gains) > 0.5 * max(gains) > 0


def _ends_lower(means: Sequence[float]) -> bool:
    return means[-3] > means[-2] > means[-1]


def _find_period(losses: Sequence[float]) -> int | None:
    """For a loop that has no DataLoader: in a fixed order, or shuffled anew each epoch."""
    allowed = _NOISE_LEFT * noise_of(losses)
    for period in range(2, min(_LONGEST_SEARCHED, len(losses) - _FEWEST_PAIRS) + 1):
        changes = [after - before for before, after in zip(losses, losses[period:], strict=False)]
        if noise_of(changes) < allowed * math.sqrt(2):
            return period
        means = _means(losses, period)
        if len(means) >= _FEWEST_SHUFFLED_EPOCHS and noise_of(means) < allowed / math.sqrt(period):
            return period
    return None
