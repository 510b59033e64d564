"""A notebook's schedule as a curve, where it is known only by its name and its numbers."""

from __future__ import annotations

from nbpatch.change.schedule.retune import Target

_INTERVALS = 256
_NOMINAL_STEPS = 1000 * _INTERVALS

# The shape in which each schedule that can be built falls from its peak.
DECAYS = {"cosine": "cosine", "onecycle": "cosine", "linear": "linear"}


def build_curve(schedule: str | None, warmup_share: float, floor: float) -> tuple[float, ...]:
    """A linear warmup over a share of the run, then the decay. An unlisted one stays level."""
    warmup = round(warmup_share * _NOMINAL_STEPS)
    total = max(_NOMINAL_STEPS, warmup + 1)
    target = Target(DECAYS.get(schedule or ""), warmup, total, floor, holds=False)
    steps = range(0, _NOMINAL_STEPS + 1, _NOMINAL_STEPS // _INTERVALS)
    return tuple(target.factor(step, clamped=False) for step in steps)
