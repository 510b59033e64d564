"""The schedule that a recipe asks for, and what that comes to for one run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.operators import operate
from nbpatch.analysis.overrides import is_overridable
from nbpatch.analysis.values import Const, NewLiteral, Value
from nbpatch.change.schedule.auto_warmup import auto_warmup, is_sound, meant_warmup
from nbpatch.model.errors import Refusal
from nbpatch.model.frozen import frozen
from nbpatch.model.settings import AUTO_WARMUP_SHARE
from nbpatch.training.loop.counts import Length
from nbpatch.training.schedule.schedule import UNITS, Part, Schedule
from nbpatch.training.sizes import Sizes


@frozen
class Share:
    """A warmup as a share of the run, such as 3%."""

    fraction: float
    text: str


@frozen
class Request:
    """None leaves a thing as it is. `shape` is cosine, linear or constant."""

    shape: str | None = None
    warmup: NewLiteral | Share | Literal["auto"] | None = None
    floor: NewLiteral | None = None
    total: NewLiteral | None = None
    tokens: NewLiteral | None = None
    seq_len: NewLiteral | None = None
    meant_warmup: Value | None = None  # what `auto` starts from, where the run has none
    sets_peak: bool = False  # a new peak follows, so the old one need not be kept
    # For a scheduler that takes several steps at each update: restates a goal in those.
    restate: Callable[[Goal], None] | None = None

    @property
    def changes_decay(self) -> bool:
        return bool(self.shape or self.floor or self.total or self.tokens)


@dataclass
class Goal:
    """`shape` None is a constant rate. `details` explain each setting in the report."""

    shape: str | None
    warmup: Value | None
    floor: Value
    length: Length | None
    details: dict[str, str] = field(default_factory=dict)
    function: Value | None = None  # one that already gives this schedule to another optimizer


def resolve(request: Request, schedule: Schedule, measure: Callable[[], Length]) -> Goal:
    shape = _shape(request, schedule)
    needs_length = shape is not None or not isinstance(request.warmup, NewLiteral | None)
    length: Length | None
    try:
        length = measure()
    except Refusal:
        length = _schedules_own_length(schedule, shape) if needs_length else None
        if needs_length and not length:
            raise
    goal = Goal(shape, None, request.floor or _present_floor(schedule), length)
    total = schedule.sizes.number(length.steps) if length else None
    if request.warmup == "auto":
        assert length
        goal.warmup, goal.details["warmup_steps"] = _auto_warmup(request, schedule, length)
    elif isinstance(request.warmup, Share):
        assert length
        share = request.warmup
        fraction = NewLiteral(share.fraction, spell(share.fraction))
        goal.warmup = operate("round", operate("Mult", fraction, length.steps))
        if _has_a_number(schedule, length) and (steps := schedule.sizes.number(goal.warmup)):
            goal.warmup = NewLiteral(steps, str(steps), "warmup_steps")
        goal.details["warmup_steps"] = f"{share.text} of the run"
    else:
        goal.warmup = request.warmup or _present_warmup(schedule, length)
    check_warmup(schedule.sizes.number(goal.warmup), total)
    if request.restate:
        request.restate(goal)
    return goal


def _auto_warmup(request: Request, schedule: Schedule, length: Length) -> tuple[Value, str]:
    part, meant = schedule.warming, request.meant_warmup
    if meant and not part and (found := meant_warmup(meant, length.steps, schedule.sizes)):
        return found
    present = _ramp_in_steps(part, length, schedule.sizes) if part else None
    if part and not present and (ramp := _converted(part, length, schedule.sizes)):
        return ramp, "auto: the notebook's own share of the run, counted in optimizer steps"
    is_blind = not any(each.readable and each.readable.length for each in schedule.parts)
    as_number = _has_a_number(schedule, length)
    return auto_warmup(length.steps, schedule.sizes, present, as_number, is_blind)


def _ramp_in_steps(part: Part, length: Length, sizes: Sizes) -> Value | None:
    """A schedule that is as long as the run has steps means steps, however it is stepped."""
    own = part.readable.length if part.readable else None
    total = sizes.number(length.steps)
    if part.pace == "step" or (own and total and sizes.number(own.value) == total):
        return part.ramp
    return None


def _converted(part: Part, length: Length, sizes: Sizes) -> Value | None:
    """A warmup in epochs or batches as one in steps, if it is sound."""
    own = part.readable.length if part.readable else None
    if not (part.ramp and own and is_sound(part.ramp, own.value, sizes)):
        return None
    if part.pace == "epoch" and length.per_epoch:
        ramp = operate("Mult", part.ramp, length.per_epoch)
    else:
        ramp = operate("FloorDiv", operate("Mult", part.ramp, length.steps), own.value)
    return ramp if is_sound(ramp, length.steps, sizes) else None


def _has_a_number(schedule: Schedule, length: Length) -> bool:
    """Where the notebook has a number for its warmup, and a fixed length, it gets a number."""
    part = schedule.warming
    knobs = part.readable.warmups if part and part.readable and part.pace != "epoch" else []
    is_literal = any(isinstance(knob.value.root, Const) for knob in knobs)
    return is_literal and not is_overridable(length.steps)


def check_warmup(warmup: float | None, total: float | None) -> None:
    if warmup and total is not None and warmup >= total:
        raise Refusal(
            f"a warmup of {warmup:,.0f} steps is as long as the run, which has {total:,.0f}",
            why="the rate would never get past its peak",
            advice="Ask for a shorter one, such as "
            f"warmup_steps={max(1, int(total) // AUTO_WARMUP_SHARE)}, with the warmup or "
            "fix-stuck-loss recipe.",
        )


def _shape(request: Request, schedule: Schedule) -> str | None:
    if request.shape or not request.changes_decay:
        return None if request.shape == "constant" else request.shape
    present = schedule.decay.shape if schedule.decay else None
    if present not in ("cosine", "linear"):
        raise Refusal(
            "the run has no cosine or linear decay to give a floor or a length",
            advice="Set `schedule` too, or use the cosine-decay or linear-decay recipe.",
        )
    return present


def _schedules_own_length(schedule: Schedule, shape: str | None) -> Length | None:
    """A decay that comes to an end already says how long the run is meant to be."""
    part = schedule.decay
    knob = part.readable.length if part and part.readable and part.lockstep else None
    if knob and part and (shape is None or part.shape in ("cosine", "linear")):
        return Length(knob.value, "the schedule's own length, as the run's cannot be told", False)
    return None


def _present_floor(schedule: Schedule) -> Value:
    floor = schedule.floor().value
    share = floor if isinstance(floor, float) else 0.0
    return NewLiteral(share, spell(share), "min_lr_ratio")


def _present_warmup(schedule: Schedule, length: Length | None) -> Value | None:
    part = schedule.warming
    if not (part and part.ramp):
        if schedule.obscure:
            raise Refusal(
                "cannot tell whether the run has a warmup to keep",
                schedule.obscure.place,
                schedule.obscure.reason,
                "Use fix-stuck-loss, which sets the warmup too.",
            )
        return None
    if part.pace == "step":
        return part.ramp
    if part.pace == "epoch" and length and length.per_epoch:
        return operate("Mult", part.ramp, length.per_epoch)
    raise Refusal(
        f"the warmup counts {UNITS[part.pace]}, so it cannot be kept as it is",
        part.place,
        "this is the schedule",
        "Use fix-stuck-loss, which sets the warmup too.",
    )
