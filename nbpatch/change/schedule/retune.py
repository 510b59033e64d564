"""Reaching a goal by changing the inputs of the schedule that is already there.

Each way to do so is tried on the traced formula first, and kept only if the whole curve is right.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from itertools import islice, product

from nbpatch.analysis.codegen import CodeWriter, spell
from nbpatch.analysis.numeric import Given, same, walk
from nbpatch.analysis.operators import operate
from nbpatch.analysis.values import Const, Default, NewLiteral, Op, Value, as_op, signature
from nbpatch.change.editor import Editor
from nbpatch.change.schedule.goal import Goal
from nbpatch.change.schedule.stale import clear_fallbacks
from nbpatch.edit.edits import Replace
from nbpatch.model.frozen import frozen
from nbpatch.training.schedule.curve import Curve, Knob, is_near
from nbpatch.training.schedule.schedule import Part, Schedule
from nbpatch.training.schedule.scheduler import LIBRARY

MOST_WAYS = 12
TOLERANCE = 0.004  # of the peak
Change = tuple[Knob, Value]


@frozen
class Target:
    """The wanted factor, in numbers."""

    shape: str | None
    warmup: int
    total: int
    floor: float
    holds: bool  # whether the run may go on past `total`
    keeps_ramp: bool = False  # the notebook's own, which may start above zero

    def factor(self, step: float, clamped: bool) -> float:
        step = max(0, step)
        if step < self.warmup:
            return step / self.warmup
        if not self.shape:
            return 1.0
        progress = min(1.0, (step - self.warmup) / (self.total - self.warmup))
        left = (1 + math.cos(math.pi * progress)) / 2 if self.shape == "cosine" else 1 - progress
        return max(self.floor, left) if clamped else self.floor + (1 - self.floor) * left

    def is_met(self, curve: Curve, given: Given, peak: float) -> bool:
        span = self.total - self.warmup
        steps = [self.total - 1, *(self.warmup + span * sixth // 6 for sixth in range(6))]
        steps += [] if self.keeps_ramp else [0, self.warmup // 2, max(0, self.warmup - 2)]
        steps += [self.warmup + 1]
        steps += [self.total + span // 3, self.total + span] if self.holds else []
        # A curve that is cut off at its floor may stay so, but none is newly cut off.
        forms = {False, not curve.floor < TOLERANCE}
        for step in steps:
            factor = curve.at(step, given) / peak
            forms = {clamped for clamped in forms if self._allows(step, factor, clamped)}
            if not forms:
                return False
        return True

    def _allows(self, step: int, factor: float, clamped: bool) -> bool:
        # People count from 0 or from 1, and both are right.
        nearby = [self.factor(step + offset, clamped) for offset in (-1, 0, 1, 2)]
        return min(nearby) - TOLERANCE <= factor <= max(nearby) + TOLERANCE


def retune(schedule: Schedule, goal: Goal, editor: Editor) -> bool:
    """Whether the goal is met, or now will be."""
    if not schedule.parts:
        return not (goal.shape or (schedule.sizes.number(goal.warmup) != 0 and goal.warmup))
    part, *others = schedule.parts
    curve = part.readable
    if others or not (curve and part.lockstep) or not schedule.peak or schedule.peak.scale != 1:
        return False
    ways = []
    for changes, clamp in islice(_ways(schedule, part, curve, goal), MOST_WAYS):
        needed = [(knob, new) for knob, new in changes if not _is_already(editor, knob.value, new)]
        if not (needed or clamp):
            return True
        ways.append((needed, clamp))
    for changes, clamp in ways:
        if _apply(editor, changes, clamp):
            clear_fallbacks(curve, changes, editor)
            return True
    return False


def is_met(schedule: Schedule, goal: Goal, editor: Editor) -> bool:
    mark = editor.mark()
    met = retune(schedule, goal, editor) and len(editor.edits) == len(mark[0])
    editor.take_back(mark)
    return met


def _ways(
    schedule: Schedule, part: Part, curve: Curve, goal: Goal
) -> Iterator[tuple[list[Change], Op | None]]:
    target = _target(schedule, goal)
    rate = curve.scale_knob.value if part.writes and curve.scale_knob else None
    peak = curve.number(rate) if rate else 1.0
    if not rate and not is_near(curve.peak, 1):
        return
    base = rate or (part.scheduler.base if part.scheduler else None)
    floors = list(
        _floors(
            curve, goal, base, len({each.root for each in schedule.base_rates}) == 1 or bool(rate)
        )
    )
    clamps = [None, *filter(None, map(_progress, curve.cosines))] if target.holds else [None]
    # A flag that also sets the run's length or its rate is no switch of the schedule's.
    fixed = [*schedule.base_rates, *([goal.length.steps] if goal.length else [])]
    taken = {each.root for each in walk(fixed)}
    switches = [
        knob
        for knob in curve.knobs
        if isinstance(knob.value.root, Const)
        and isinstance(knob.value.known, bool)
        and knob.value.root not in taken
    ]
    for switch in (None, *switches):
        if not switch and {part.shape, goal.shape} == {"cosine", "linear"}:
            continue  # over a short run, the one can pass for the other
        flipped = switch.at(not switch.value.known) if switch else {}
        lengths: list[Knob | None] = [*curve.lengths(flipped)] if goal.shape else [None]
        for length in lengths:
            within = set(walk([length.value])) if length else set()
            warmups: list[Knob | None] = [
                knob for knob in reversed(curve.warmups) if knob.value.root not in within
            ]
            for warmup, floor, clamp in product(warmups or [None], floors, clamps):
                changes: list[Change] = [floor] if floor else []
                given = flipped | (floor[0].at(curve.number(floor[1])) if floor else {})
                if warmup:
                    changes.append((warmup, goal.warmup or Const(0)))
                    given |= warmup.at(target.warmup)
                elif abs(curve.ramp - target.warmup) > 1:
                    continue  # a short ramp can pass for another
                elif length and target.warmup and _is_remainder(length, goal):
                    continue  # and what is left after it, for the whole length
                if length and goal.length:
                    changes.append((length, goal.length.steps))
                    given |= length.at(target.total)
                if switch:
                    changes.append((switch, Const(not switch.value.known)))
                if clamp:
                    given[clamp] = lambda progress: min(1.0, progress)
                if all(target.is_met(curve, case | given, peak) for case in curve.cases):
                    yield changes, clamp


def _is_remainder(length: Knob, goal: Goal) -> bool:
    is_whole = goal.length and same(length.value, goal.length.steps)
    return bool(as_op(length.value, "Sub", "max")) and not is_whole


def _target(schedule: Schedule, goal: Goal) -> Target:
    number = schedule.sizes.number
    warmup = number(goal.warmup) if goal.warmup else 0
    total = number(goal.length.steps) if goal.length and goal.shape else None
    if warmup is None:
        warmup = (total or 10_000) // 10
    holds = not (goal.length and goal.length.exact)
    keeps_ramp = bool(goal.warmup and schedule.warming and goal.warmup is schedule.warming.ramp)
    total = int(total or 10 * warmup + 9000)
    return Target(goal.shape, int(warmup), total, goal.floor.number or 0, holds, keeps_ramp)


def _floors(
    curve: Curve, goal: Goal, base: Value | None, one_rate: bool
) -> Iterator[Change | None]:
    """The floor may be right already, or be an input as a share of the peak or as a rate."""
    yield None
    small = [
        knob
        for knob in curve.knobs
        if 0 <= curve.number(knob.value) < 1 and knob is not curve.scale_knob
    ]
    for knob in small if goal.shape else ():
        if knob.value.root is not (base and base.root):
            yield knob, goal.floor
            if base and one_rate:
                share = NewLiteral(goal.floor.known, goal.floor.text)
                yield knob, operate("Mult", base, share) if goal.floor.number else goal.floor


def _progress(cosine: Op) -> Op | None:
    """In `cos(pi * progress)`, the expression that gives the progress."""
    angle = as_op(cosine.operands[0], "Mult")
    moving = [each.root for each in angle.operands if each.number is None] if angle else []
    progress = moving[0] if len(moving) == 1 else None
    is_editable = progress and progress.moment and progress.moment.unit is not LIBRARY
    return progress if isinstance(progress, Op) and is_editable and progress.node else None


def _apply(editor: Editor, changes: list[Change], clamp: Op | None) -> bool:
    mark = editor.mark()
    for knob, new in changes:
        new = _as_written(knob, new)
        count = len(editor.edits)
        is_set = all(editor.try_set(use, new, knob.uses) for use in knob.uses)
        # A formula that would have to be written out several times is better given a name.
        copies = [edit for edit in editor.edits[count:] if isinstance(edit, Replace)]
        if not is_set or (len(copies) > 1 and isinstance(new, Op)):
            editor.take_back(mark)
            return False
    if clamp:
        assert isinstance(clamp.node, ast.expr)
        editor.replace(clamp, f"min(1.0, {clamp.text})")
    return True


def _is_already(editor: Editor, old: Value, new: Value) -> bool:
    numbers = [editor.program.sizes.number(each) for each in (old, new)]
    if isinstance(new.known, bool) or None in numbers:
        return not isinstance(new.known, bool) and (_is_alike(old, new) or same(old, new))
    return math.isclose(numbers[0] or 0, numbers[1] or 0, rel_tol=1e-9)


def _is_alike(old: Value, new: Value) -> bool:
    """Whether two formulas are built the same way, also where they cannot be worked out."""
    one, other = old.root, new.root
    if isinstance(one, Op) and isinstance(other, Op) and one.name == other.name:
        pairs = zip(one.operands, other.operands, strict=False)
        return len(one.operands) == len(other.operands) and all(_is_alike(*pair) for pair in pairs)
    return signature(old) == signature(new)


def _as_written(knob: Knob, new: Value) -> Value:
    """A floor goes in as a plain number where the peak has no name yet."""
    root = knob.value.root
    moment = root.call.moment if isinstance(root, Default) else root.moment
    share = as_op(new, "Mult") if isinstance(new.number, float) else None
    if share and moment and CodeWriter(moment).name(share.operands[0]) is None:
        return NewLiteral(new.number, spell(new.number))
    return new


def retune_warmup(schedule: Schedule, warmup: Value, editor: Editor) -> bool:
    """Change the length of a ramp that is there, and nothing else."""
    parts = [part for part in schedule.parts if part.readable and part.readable.warmups]
    part = parts[0] if len(parts) == 1 else None
    curve = part.readable if part and part.pace == "step" else None
    if not curve:
        return False
    number = schedule.sizes.number(warmup)
    for knob in reversed(curve.warmups):
        given = knob.at(100 if number is None else number)
        takes_effect = number is None or curve.number(curve.warmups[0].value, given) in (
            number,
            number + 1,
        )
        works = not math.isnan(curve.at(0, given) + curve.at(1, given))
        is_set = _is_already(editor, knob.value, warmup)
        if takes_effect and works and (is_set or _apply(editor, [(knob, warmup)], None)):
            if not math.isclose(ratio := curve.highest(given) / curve.peak, 1, rel_tol=0.1):
                editor.warn(
                    knob.value.place,
                    f"this schedule's peak depends on its warmup, and is now {ratio:.2g} times "
                    "what it was.",
                )
            return True
    return False
