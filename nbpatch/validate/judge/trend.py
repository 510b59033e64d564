"""Did a series of losses fall, stay flat, or is it too short or too noisy to tell?

The level at the start is compared with the level at the end, in units of the series' own noise.
A change counts only if it is both beyond that noise and large enough to matter.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

FEWEST_TO_FALL = 4
FEWEST_TO_BE_FLAT = 25
# In standard errors. Between the two, a run is neither passed nor failed.
SURE_SCORE = 2.7
FLAT_SCORE = 1.5
# What is taken off a score that rests on the first loss alone.
SINGLE_PENALTY = 2.0
# As shares of the first loss: a steady fall that matters, and a fall that has levelled out.
STEADY_FALL = 0.01
SETTLED_FALL = 0.03
# A series is not called flat if its noise could hide a fall of this share.
HIDDEN_FALL = 0.25


@dataclass(frozen=True)
class Trend:
    """`fall` is a share of `start`, and `noise` the spread of one loss."""

    outcome: Literal["fell", "flat", "rose", "short", "noisy"]
    start: float = math.nan
    end: float = math.nan
    noise: float = math.nan
    fall: float = 0.0
    still_falling: bool = False


def judge_trend(losses: Sequence[float]) -> Trend:
    if len(losses) < FEWEST_TO_FALL:
        return Trend("short")
    # Logarithms tame the heavy tail of a positive loss.
    values = [math.log(loss) for loss in losses] if min(losses) > 0 else list(losses)
    third = max(2, len(losses) // 3)
    noise = noise_of(values[third // 2 :])
    score, window = _best_fall(values, third, noise)
    start, end = statistics.fmean(losses[:window]), statistics.fmean(losses[-third:])
    size = max(abs(start), abs(end)) or 1.0
    fall = (start - end) / size
    still_falling = _slope_score(values[third:], noise_of(values[third:])) >= SURE_SCORE
    spread = noise_of(losses[-third:] if _shot_up(values, third) else losses[third:])
    needed = STEADY_FALL if still_falling else SETTLED_FALL

    outcome: Literal["fell", "flat", "rose", "short", "noisy"]
    if score >= SURE_SCORE and fall >= needed:
        outcome = "fell"
    elif len(losses) < FEWEST_TO_BE_FLAT:
        outcome = "short"
    elif fall <= -SETTLED_FALL and _has_risen(values, third, noise):
        outcome = "rose"
    else:
        hidden = fall + 2 * spread / size * math.sqrt(2 / third)
        is_flat = (score < FLAT_SCORE or fall < needed) and hidden < HIDDEN_FALL
        outcome = "flat" if is_flat else "noisy"
    return Trend(outcome, start, end, spread, fall, still_falling)


def _best_fall(values: Sequence[float], third: int, noise: float) -> tuple[float, int]:
    """The strongest evidence of a fall, and how many of the first values stand for the start."""
    end = values[-third:]
    if _shot_up(values, third):
        return (values[0] - statistics.fmean(end)) / noise, 1
    candidates = [(_slope_score(values, noise), third)]
    # A fast learner is done in a few steps. Each further look is held to a higher bar, since it
    # is one more chance for noise to pass, and few values do not average out to a bell curve.
    for window, penalty in ((third, 0.3), (max(2, third // 4), 0.8), (1, SINGLE_PENALTY)):
        gap = statistics.fmean(values[:window]) - statistics.fmean(end)
        score = normal_score(gap / (noise * math.sqrt(1 / window + 1 / third)), len(values))
        candidates.append((score - penalty, window))
    sure = [candidate for candidate in candidates if candidate[0] >= SURE_SCORE]
    if sure:
        return max(sure, key=lambda candidate: statistics.fmean(values[: candidate[1]]))
    return max(candidates)


def _shot_up(values: Sequence[float], third: int) -> bool:
    """A run that blows up and comes back has not learned, unless it ends below where it began."""
    usual = noise_of(values[-third:]) if third > 2 else math.inf
    jump = max(values[1:third]) - values[0]
    return jump > max(math.log(2), 6 * usual) or (
        statistics.median(values[1:third]) - values[0] > max(math.log(3), 3 * usual)
    )


def _has_risen(values: Sequence[float], third: int, noise: float) -> bool:
    above_first = (statistics.fmean(values[-third:]) - values[0]) / noise
    return -_slope_score(values, noise) >= SURE_SCORE or above_first >= SURE_SCORE + SINGLE_PENALTY


def noise_of(values: Sequence[float]) -> float:
    """The spread of one value about the local level, widened where neighbours move together."""
    if len(values) < 3:
        return math.inf
    slope, intercept = statistics.linear_regression(range(len(values)), values)
    residuals = [value - intercept - slope * index for index, value in enumerate(values)]
    about_line = math.sqrt(sum(r * r for r in residuals) / (len(values) - 2))
    between = math.sqrt(
        statistics.fmean((b - a) ** 2 for a, b in itertools.pairwise(residuals)) / 2
    )
    return max(about_line, min(between, 1.2 * about_line), 1e-12)


def _slope_score(values: Sequence[float], noise: float) -> float:
    count = len(values)
    if count < 3:
        return 0.0
    slope = statistics.linear_regression(range(count), values).slope
    return normal_score(-slope * math.sqrt(count * (count * count - 1) / 12) / noise, count)


def normal_score(t: float, count: int) -> float:
    """A t statistic as the normal score that is as unlikely (Wallace's approximation)."""
    freedom = max(1.0, 5 * count / 6 - 2)
    size = (8 * freedom + 1) / (8 * freedom + 3) * math.sqrt(freedom * math.log1p(t * t / freedom))
    return math.copysign(size, t)
