"""Everything that sets one optimizer's rate, and the settings that it amounts to."""

from __future__ import annotations

import ast
import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Literal

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.operators import operate
from nbpatch.analysis.trace import Write
from nbpatch.analysis.values import Call, Const, Table, Value
from nbpatch.model.place import Place
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.schedule.curve import Curve, is_near
from nbpatch.training.schedule.scheduler import Scheduler
from nbpatch.training.setting import Setting, absent, found, origin, traced, unknown
from nbpatch.training.sizes import Sizes

# How often a schedule moves on.
Pace = Literal["step", "batch", "epoch", "irregular", "never"]
UNITS = {"batch": "batches", "epoch": "epochs", "irregular": "turns of no fixed length"}


@dataclass(eq=False)
class Part:
    """A scheduler, or a set of assignments to `param_groups`.

    In `lockstep`, it moves on exactly once for each optimizer step.
    """

    place: Place
    pace: Pace
    lockstep: bool
    curve: Curve | None
    stated_shape: str | None = "traced"
    scheduler: Scheduler | None = None
    writes: list[Write] = field(default_factory=list)
    starts: list[Value] | None = None  # if each rate is made from the last: where else it begins
    # Curves that are good only for their peaks: one for each group, or one of varying length.
    outlines: list[Curve] = field(default_factory=list)
    runs_ahead: bool = False  # it may lower the rate, by an untold share, before the first update

    @classmethod
    def of(cls, scheduler: Scheduler, pace: Pace, lockstep: bool) -> Part:
        curve = Curve(scheduler.factor, scheduler.step) if scheduler.factor else None
        shape = scheduler.kind.shape
        if scheduler.children and not curve:
            shape = next((each.kind.shape for each in reversed(scheduler.children)), shape)
        place = scheduler.call.place or scheduler.call.moment.place
        return cls(place, pace, lockstep, curve, shape, scheduler)

    @property
    def readable(self) -> Curve | None:
        return self.curve if self.curve and self.curve.is_readable else None

    @property
    def is_chainable(self) -> bool:
        return self.scheduler.kind.chainable if self.scheduler else self.starts == []

    @property
    def group_factor(self) -> Value | None:
        """An entry such as `group["lr_scale"]`, which gives each group a rate of its own."""
        read = (each for write in self.writes for each in walk([write.value]) if each.source)
        for value, write in product(read, self.writes):
            node = value.node
            is_groups = (
                isinstance(node, ast.Subscript) and ast.unparse(node.value) == write.owner.text
            )
            if is_groups and _key(node) not in ("lr", "initial_lr"):
                return value
        return None

    @property
    def shape(self) -> str | None:
        if self.stated_shape != "traced":
            return self.stated_shape
        return self.readable.shape if self.readable else "unknown"

    @cached_property
    def ramp(self) -> Value | None:
        """The length of its warmup, in its own ticks."""
        if self.scheduler and self.stated_shape == "onecycle":
            return _one_cycle_ramp(self.scheduler)
        if self.scheduler and self.scheduler.kind.chainable and self.stated_shape != "traced":
            return None
        curve = self.readable
        if curve and curve.warmups:
            return curve.warmups[0].value
        return Const(curve.ramp) if curve and curve.ramp else None


def _one_cycle_ramp(scheduler: Scheduler) -> Value | None:
    share, total = scheduler.argument("pct_start"), one_cycle_length(scheduler)
    return operate("round", operate("Mult", share, total)) if share and total else None


def one_cycle_length(scheduler: Scheduler) -> Value | None:
    total, epochs, steps = map(scheduler.argument, ("total_steps", "epochs", "steps_per_epoch"))
    return (
        operate("Mult", epochs, steps)
        if total and total.known is None and epochs and steps
        else total
    )


@dataclass
class Peak:
    """The peak rate of each group is its value times `scale`. `lower` are other absolute rates."""

    values: list[Value]
    scale: float = 1.0
    lower: list[Value] = field(default_factory=list)


@dataclass
class Schedule:
    """`idle` schedulers are never stepped. `escape` hands the optimizer to external code.

    With `restart`, the loop goes on with a new optimizer, whose rate follows this one's.
    """

    optimizer: Optimizer
    sizes: Sizes
    parts: list[Part] = field(default_factory=list)
    idle: list[Scheduler] = field(default_factory=list)
    presets: list[Value] = field(default_factory=list)
    escape: Setting | None = None
    restart: Setting | None = None

    @property
    def base_rates(self) -> list[Value]:
        return self.presets or self.optimizer.option("lr")

    @cached_property
    def peak(self) -> Peak | None:
        peak = Peak(self.base_rates)
        for part in self.parts:
            peak.scale *= math.nan if part.runs_ahead else 1
            if part.starts is not None:
                peak.values = [*peak.values, *part.starts]
            elif part.writes:
                return self._written_peak(part)
            members = [part.scheduler, *part.scheduler.children] if part.scheduler else []
            for scheduler in members:
                top = scheduler.argument(scheduler.kind.peak or "max_lr")
                if top:
                    listed = top.root.values() if isinstance(top.root, Table) else [top]
                    return Peak(listed, 1.0, _given(scheduler, "base_lr"))
                peak.lower += _given(scheduler, "eta_min", "min_lr", "lr_end")
            curve = part.readable
            is_late = curve and curve.first_update
            if curve and (is_late or part.stated_shape == "traced") and not is_near(curve.peak, 1):
                is_untold = curve.stand_ins or (is_late and peak.lower)
                peak.scale *= math.nan if is_untold else curve.peak
        return peak

    def _written_peak(self, part: Part) -> Peak | None:
        if not part.outlines:
            return self._peak_of(part.readable)
        peaks = [self._peak_of(each) if each.is_readable else None for each in part.outlines]
        whole = [peak for peak in peaks if peak and peak.scale == 1]
        values = list(dict.fromkeys(value for peak in whole for value in peak.values))
        lower = [value for peak in whole for value in peak.lower]
        return Peak(values, 1.0, lower) if len(whole) == len(peaks) else None

    def _peak_of(self, curve: Curve | None) -> Peak | None:
        base = self.base_rates
        knob = curve.scale_knob if curve else None
        if not (curve and knob):
            return None
        nominal = curve.number(knob.value)
        scale = 1.0 if is_near(curve.peak, nominal) else curve.peak / nominal
        scale = math.nan if scale != 1 and curve.stand_ins else scale
        inside = set(walk([knob.value]))
        lower = [
            each.value
            for each in curve.knobs
            if isinstance(each.value.root, Const)
            and each.value.root not in inside
            and scale == 1
            and 0 < (each.value.number or 0) < min(nominal, 0.05)
        ]
        scales_groups = any(_reads_own_group(use) for use in knob.uses)
        return Peak(base if scales_groups else knob.uses, scale, lower)

    def lr(self) -> Setting:
        if self.escape:
            return self.escape
        peak = self.peak
        if not peak or math.isnan(peak.scale):
            reason = "the rate is worked out by a formula whose peak cannot be told"
            return unknown(reason, self.parts[0].place)
        setting = traced(peak.values)
        if setting.status == "absent":
            return unknown("the optimizer picks its own rate", setting.place, peak.values)
        if setting.status != "found" or peak.scale == 1:
            return setting
        rates = [float(f"{(value.number or 0) * peak.scale:.6g}") for value in setting.values]
        reason = f"the schedule's peak is {peak.scale:.4g} times this"
        shown = list(dict.fromkeys(rates))
        return Setting(
            "found",
            shown[0] if len(shown) == 1 else [*shown],
            setting.values,
            reason,
            setting.place,
        )

    @property
    def held_down_by(self) -> Scheduler | None:
        """A scheduler that is never stepped keeps the rate at its first, perhaps tiny, value."""
        for scheduler in () if self.parts else self.idle:
            if scheduler.kind.peak or (
                scheduler.factor and Curve(scheduler.factor, scheduler.step).at(0) < 0.99
            ):
                return scheduler
        return None

    @property
    def decay(self) -> Part | None:
        return next((part for part in self.parts if part.shape), None)

    @property
    def warming(self) -> Part | None:
        return next((part for part in self.parts if part.ramp and part.ramp.number != 0), None)

    @property
    def obscure(self) -> Setting | None:
        for part in self.parts:
            if part.shape == "unknown":
                name = part.scheduler.name if part.scheduler else "the assigned rate"
                return unknown(f"{name} cannot be traced", part.place)
        return self.escape or self.restart

    def shape(self) -> Setting:
        if self.obscure:
            return self.obscure
        if part := self.decay:
            stepped = f"it moves on by {UNITS[part.pace]}" if part.pace in UNITS else ""
            return found(part.shape, part.place, stepped)
        if self.idle:
            return absent(f"{self.idle[0].name} is never stepped", self.idle[0].call.place)
        return absent()

    def warmup(self) -> Setting:
        part = self.warming
        if not (part and part.ramp):
            return self.obscure or absent()
        setting = traced([part.ramp])
        place = setting.place or part.place
        if part.pace != "step":
            reason = f"the warmup, {part.ramp.text or 'as written'}, counts {UNITS[part.pace]}"
            return unknown(reason, place, setting.values)
        if (number := self.sizes.number(part.ramp)) is not None:
            return Setting("found", int(number), setting.values, "", place)
        return unknown(setting.reason, place, setting.values)

    def floor(self) -> Setting:
        part = self.decay
        curve = part.readable if part and part.shape in ("cosine", "linear") else None
        if not part:
            return self.obscure or absent()
        if not curve or math.isnan(curve.floor) or self._floor_is_unseen(curve):
            return unknown("the schedule has no floor that can be told", part.place)
        return found(max(0.0, round(curve.floor, 5)), part.place)

    def _floor_is_unseen(self, curve: Curve) -> bool:
        other = {leaf: 3 * number for leaf, number in curve.stand_ins.items() if number < 1}
        return any(
            not math.isclose(curve.floor_with({leaf: rate}), curve.floor, abs_tol=1e-6)
            for leaf, rate in other.items()
        )

    def length(self) -> Setting:
        """The number of ticks that the decay is spread over."""
        part = self.decay
        knob = part.readable.length if part and part.readable else None
        if not (part and knob):
            return absent()
        number = self.sizes.number(knob.value)
        if number is None or part.pace != "step":
            unit = f" {UNITS[part.pace]}" if part.pace in UNITS else ""
            return unknown(f"{number or knob.value.root.text}{unit}", origin(knob.value))
        return found(int(number), origin(knob.value))


def _reads_own_group(use: Value) -> bool:
    """`group["initial_lr"]`, as opposed to `param_groups[0]["lr"]`, keeps the groups apart."""
    node, at = use.node, use.moment
    if not (at and isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name)):
        return False
    owner = at.scope.lookup(node.value.id, at.time)
    is_config = owner and isinstance(owner.root, Table) and not owner.root.store.get("params")
    return not is_config and use.source is not None and _key(node) in ("lr", "initial_lr")


def _key(node: ast.AST | None) -> object:
    return getattr(getattr(node, "slice", None), "value", None)


def _given(scheduler: Scheduler, *names: str) -> list[Value]:
    values = (scheduler.argument(name) for name in names)
    return [value for value in values if value and value.number]


def handed_over(call: Call) -> Setting:
    name = call.callee.text or call.short_name
    return unknown(f"the optimizer is handed to {name}, which is external", call.place)
