"""Which learning rates to try next. The grid is 1e-k and 3e-k, and a rate is its index there."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping

LOWEST, HIGHEST = -18, 4  # 1e-9 and 1e2
_DECADE = 2
_SAME_RATE = 0.3
# Where to look first if the notebook's own rate teaches nothing.
_USUAL = {"SGD": -3, "ASGD": -3, "Adadelta": -1, "Adagrad": -3, "LBFGS": -1, "Lion": -8}
_USUAL_OTHERWISE = -6
_LOWER_FOR_TRAINED_WEIGHTS = 2


def rate_text(index: int) -> str:
    exponent, half = divmod(index, 2)
    digit = 3 if half else 1
    return f"{digit}e{exponent}" if exponent < -1 else repr(round(digit * 10.0**exponent, 1))


def position(rate: float) -> float:
    """Where any rate lies among the indices."""
    nearest = round(2 * math.log10(rate))
    return nearest if math.isclose(float(rate_text(nearest)), rate) else 2 * math.log10(rate)


def usual_index(optimizer: str, is_trained: bool) -> int:
    return _USUAL.get(optimizer, _USUAL_OTHERWISE) - is_trained * _LOWER_FOR_TRAINED_WEIGHTS


def first_round(centre: int) -> list[int]:
    """Nearest first, since the budget may run out."""
    decades = (centre + _DECADE * away for away in (0, 1, -1, 2, -2))
    return [index for index in decades if LOWEST <= index <= HIGHEST]


def next_round(
    is_good: Mapping[float, bool], best: float | None, diverged: Collection[float] = ()
) -> list[int]:
    """Widen while an edge is good, and then fill in around the good range.

    `best` is None if none learned. Then both edges are widened, unless the top one diverges.
    """
    tried = sorted(is_good)
    low, high = tried[0], tried[-1]
    below, above = round(low) - _DECADE, round(high) + _DECADE

    def untried(indices: Iterable[int]) -> list[int]:
        # The notebook's own rate stands for a grid point that it all but equals.
        inside = (index for index in indices if LOWEST <= index <= HIGHEST)
        return [index for index in inside if all(is_apart(index, at) for at in tried)]

    if best is None:
        return untried([below, *([] if high in diverged else [above])])
    start, end = good_span(is_good, best)
    wider = untried([*([below] if start == low else []), *([above] if end == high else [])])
    between = untried(range(math.ceil(start) - 1, math.floor(end) + 2))
    return wider or sorted(between, key=lambda index: abs(index - best))


def is_apart(index: int, at: float) -> bool:
    return abs(index - at) > _SAME_RATE


def good_span(is_good: Mapping[float, bool], best: float) -> tuple[float, float]:
    """The ends of the unbroken stretch of good rates around the best one."""
    bad = [at for at, good in is_good.items() if not good]
    floor = max((at for at in bad if at < best), default=-math.inf)
    ceiling = min((at for at in bad if at > best), default=math.inf)
    inside = [at for at in is_good if floor < at < ceiling]
    return min(inside), max(inside)
