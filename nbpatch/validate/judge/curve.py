"""Check the claims on the rate against its curve: peak, warmup, shape, floor and length."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from nbpatch.model.settings import AUTO_WARMUP_SHARE, LONGEST_AUTO_WARMUP, MIN_LR_RATIO, SCHEDULE
from nbpatch.validate.expectations import AUTO, Expectation
from nbpatch.validate.observations import ObservedOptimizer
from nbpatch.validate.record import Record

Answer = tuple[Literal["confirmed", "failed", "unchecked"], str]

# As shares of the peak rate.
PEAK_TOLERANCE = 0.01
SHAPE_TOLERANCE = 0.02
FLOOR_TOLERANCE = 0.002
# Schedules differ by a step or two in whether they count from 0 or from 1.
STEP_TOLERANCE = 2

# The height, from 1 down to 0, at a share of the way through the decay; and its inverse.
_SHAPES: dict[str, tuple[Callable[[float], float], Callable[[float], float]]] = {
    "cosine": (lambda p: (1 + math.cos(math.pi * p)) / 2, lambda h: math.acos(2 * h - 1) / math.pi),
    "linear": (lambda p: 1 - p, lambda h: 1 - h),
}


@dataclass(frozen=True)
class RateCurve:
    """The largest group's rate by step. With a `gap`, the rest is not known."""

    points: Sequence[tuple[int, float]]
    ran: int
    length: int | None
    slack: int
    gap: str
    resumed_at: int = 0

    @property
    def peak(self) -> float:
        return max(rate for _, rate in self.points)

    @property
    def peak_step(self) -> int:
        peak = self.peak
        return next(step for step, rate in self.points if math.isclose(rate, peak))

    @property
    def after_peak(self) -> list[tuple[int, float]]:
        """Up to the end of the run, since what a schedule does past it does no harm."""
        start, end = self.peak_step, self.length + self.slack + 1 if self.length else math.inf
        return [point for point in self.points if start <= point[0] <= max(start, end)]

    def at(self, step: int) -> str:
        return f"step {step:,}" + (" (fast-forwarded)" if step > self.ran else "")


def curve_of(record: Record, optimizer: ObservedOptimizer) -> RateCurve | None:
    steps = record.steps_of(optimizer)
    seen = [(n, step.rate) for n, step in enumerate(steps, start=1) if step.rate is not None]
    if not seen:
        return None
    skipped = sum(step.skipped for step in steps)  # a scheduler may sit these out
    resumed_at = max((found.position for found in record.schedulers_of(optimizer)), default=0)
    if record.ran_to_its_end(optimizer):
        return RateCurve(seen, len(seen), len(seen), skipped, "", resumed_at)
    schedule = record.schedule_of(optimizer)
    if schedule is None:
        return RateCurve(seen, len(seen), None, skipped, "the run was cut short", resumed_at)
    points = [*seen, *(point for point in schedule.points if point[0] > len(seen))]
    slack = skipped + schedule.slack
    return RateCurve(points, len(seen), schedule.length, slack, schedule.reason, resumed_at)


def check_peak(curve: RateCurve, expected: Expectation) -> Answer:
    evidence = f"the rate peaks at {curve.peak:.4g}, at {curve.at(curve.peak_step)}"
    if curve.peak > expected.value * (1 + PEAK_TOLERANCE):
        return "failed", evidence
    if curve.peak < expected.value * (1 - PEAK_TOLERANCE):
        if gap := curve.gap or _resumed(curve):
            return "unchecked", f"the rate reached {curve.peak:.4g}, and {gap}"
        return "failed", evidence
    if curve.length and curve.peak_step > curve.length + curve.slack + 1:
        return "failed", f"the run ends at step {curve.length:,}, before {evidence}"
    if expected.settings.get(SCHEDULE, "unknown") in (None, "constant"):
        status, change = _check_level(curve)
        if status == "failed":
            return status, f"with no schedule, {change}"
    return "confirmed", evidence


def check_warmup(curve: RateCurve, expected: Expectation) -> Answer:
    if resumed := _resumed(curve):
        return "unchecked", resumed
    wanted = expected.value
    if wanted == AUTO or 0 < wanted < 1:
        length = curve.length or (0 if curve.gap else round(_decays(curve, expected)[0].end))
        if length <= curve.peak_step:
            return "unchecked", "it depends on the length of the run, which is not known"
        automatic = min(LONGEST_AUTO_WARMUP, length // AUTO_WARMUP_SHARE)
        wanted = automatic if wanted == AUTO else round(wanted * length)
    reached, tolerance = curve.peak_step, STEP_TOLERANCE + curve.slack
    if curve.gap and curve.points[-1][0] == reached <= wanted + tolerance:
        return "unchecked", f"the rate was still rising at step {reached:,}, and {curve.gap}"
    if reached == 1:
        status: Literal["confirmed", "failed"] = "confirmed" if wanted <= 1 else "failed"
        return status, "the rate starts at its peak"
    ramp = [point for point in curve.points if point[0] <= reached]
    for (_, before), (step, after) in itertools.pairwise(ramp):
        if after < before:
            return "failed", f"the rate drops to {after:.4g} at {curve.at(step)}, in the warmup"
    evidence = f"the rate rises from {ramp[0][1]:.3g} to its peak at {curve.at(reached)}"
    on_time = wanted and wanted - 1 <= reached <= wanted + tolerance
    return "confirmed" if on_time else "failed", evidence


def check_shape(curve: RateCurve, expected: Expectation) -> Answer:
    if expected.value == "constant":
        return _check_level(curve)
    if expected.value not in _SHAPES:
        return "unchecked", "there is no check for this shape"
    if gap := curve.gap or _resumed(curve):
        return "unchecked", gap
    decay = _decays(curve, expected)[0]
    if decay.end <= curve.peak_step:
        if expected.settings.get(MIN_LR_RATIO) == 1:
            return _check_level(curve)
        return "failed", f"the rate stays at {curve.peak:.4g} after {curve.at(curve.peak_step)}"
    if misfit := _misfit(curve, decay, expected.value):
        return "failed", misfit
    last = min(round(decay.end), curve.after_peak[-1][0])
    return "confirmed", f"the rate follows it from step {curve.peak_step:,} to {curve.at(last)}"


def check_floor(curve: RateCurve, expected: Expectation) -> Answer:
    if gap := curve.gap or _resumed(curve):
        return "unchecked", gap
    decay = [point for point in curve.points if point[0] >= curve.peak_step]
    step, lowest = min(decay, key=lambda point: point[1])
    share = lowest / curve.peak if curve.peak else 0.0
    evidence = f"the rate falls to {lowest:.4g}, {share:.3g} of its peak"
    # Where the curve ends as it falls, the floor is one more step away.
    ends_falling = step == decay[-1][0] and len(decay) > 1
    one_step = (decay[-2][1] - lowest) / curve.peak if ends_falling and curve.peak else 0.0
    if not -FLOOR_TOLERANCE <= share - expected.value <= FLOOR_TOLERANCE + one_step:
        if ends_falling and share > expected.value and (expected.chosen or step > curve.ran):
            return "unchecked", f"{evidence}, and is still falling at {curve.at(step)}"
        return "failed", evidence
    for later, rate in curve.after_peak:
        if later > step and rate > lowest + SHAPE_TOLERANCE * curve.peak:
            return "failed", f"{evidence}, and is back at {rate:.4g} by {curve.at(later)}"
    return "confirmed", evidence


def check_length(curve: RateCurve, expected: Expectation) -> Answer:
    if gap := curve.gap or _resumed(curve):
        return "unchecked", gap
    wanted = expected.value if expected.chosen else curve.length or expected.value
    if wanted and not expected.chosen and wanted + curve.slack < curve.ran:
        wanted = None  # the run has outlasted the length that the patch worked out
    lengths = [round(decay.end) - 1 for decay in _decays(curve, expected)]
    length = min(lengths, key=lambda found: abs(found - (wanted or 0)))
    if length < curve.peak_step:
        return "unchecked", "the rate does not decay, so the schedule shows no length"
    evidence = f"the decay ends after {curve.at(length)}"
    if wanted is None and length + STEP_TOLERANCE + curve.slack < curve.ran:
        return "failed", f"{evidence}, in a run of at least {curve.ran:,} steps"
    if wanted is None:
        return "unchecked", f"{evidence}, and the run's own length is not known"
    if curve.length:
        evidence += f", in a run of {curve.length:,} steps"
    tolerance = max(STEP_TOLERANCE + curve.slack, 0.005 * wanted)
    return "confirmed" if abs(length - wanted) <= tolerance else "failed", evidence


@dataclass(frozen=True)
class _Decay:
    """A fall that would reach `bottom` at the step `end`, but goes no lower than `floor`."""

    end: float
    bottom: float
    floor: float


def _decays(curve: RateCurve, expected: Expectation) -> list[_Decay]:
    """The readings of the decay that fit the expected shape, or else the plainest one."""
    start, peak = curve.peak_step, curve.peak
    falling = [point for point in curve.points if point[0] >= start]
    step, lowest = min(falling, key=lambda point: point[1])
    name = expected.settings.get(SCHEDULE, "")
    if name not in _SHAPES or lowest == peak:
        return [_Decay(step, lowest, lowest)]

    def through(point: tuple[int, float], bottom: float, floor: float) -> _Decay:
        progress = _SHAPES[name][1]((point[1] - bottom) / (peak - bottom))
        return _Decay(start + (point[0] - start) / progress, bottom, floor)

    found = [_Decay(step, lowest, lowest)]
    floor = peak * (expected.settings.get(MIN_LR_RATIO) or 0.0)
    if step == falling[-1][0] and floor < lowest:  # it ends as it falls
        found = [through((step, lowest), floor, floor)]
    # Some notebooks aim at 0, and cut the fall off with max(floor, ...).
    above = [point for point in falling if point[0] < step and max(lowest, 0) < point[1] < peak]
    found += [through(point, 0.0, found[0].floor) for point in above[-1:]]
    return [decay for decay in found if not _misfit(curve, decay, name)] or found[:1]


def _misfit(curve: RateCurve, decay: _Decay, shape: str) -> str:
    start, peak, height = curve.peak_step, curve.peak, _SHAPES[shape][0]
    steps = decay.end - start
    # A schedule that is a step early or late is off by up to twice the mean slope.
    allowed = peak * SHAPE_TOLERANCE + 2 * (peak - decay.bottom) * min(
        0.1, (1 + curve.slack) / steps
    )
    for step, rate in curve.after_peak:
        due = decay.bottom + (peak - decay.bottom) * height(min(1.0, (step - start) / steps))
        if abs(rate - max(due, decay.floor)) > allowed:
            return f"the rate at {curve.at(step)} is {rate:.4g}, and not {due:.4g}"
    return ""


def _check_level(curve: RateCurve) -> Answer:
    for step, rate in curve.after_peak:
        if rate < curve.peak * (1 - PEAK_TOLERANCE):
            return "failed", f"the rate changes to {rate:.4g} at {curve.at(step)}"
    if curve.gap:
        return "unchecked", curve.gap
    return "confirmed", f"the rate stays at {curve.peak:.4g} from step {curve.peak_step:,} on"


def _resumed(curve: RateCurve) -> str:
    return f"the run resumed at step {curve.resumed_at:,}" if curve.resumed_at else ""
