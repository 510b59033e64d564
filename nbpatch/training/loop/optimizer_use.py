"""Hand-written training loops: where each optimizer is stepped, and how often."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import compute, counters
from nbpatch.analysis.operators import terms, truth
from nbpatch.analysis.values import Call, Counter, Value, as_call, as_op
from nbpatch.training.loop.conditions import is_restored, open_tests, outcome_from_scratch
from nbpatch.training.loop.counts import initial_value
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.schedule.schedule import Pace


@dataclass(eq=False)
class StepCall:
    """A call that steps an optimizer, through `scaler` if there is one."""

    call: Call
    optimizer: Value
    scaler: Value | None = None

    @property
    def moment(self) -> Moment:
        return self.call.moment


@dataclass
class Window:
    """The optimizer is stepped once in `size` turns of the loop, usually to accumulate gradients.

    It `rounds_up` if a partial window is stepped too, and `spans_epochs` if it counts across them.
    """

    size: Value
    frame: Frame
    rounds_up: bool = False
    spans_epochs: bool = False


@dataclass(eq=False)
class OptimizerUse:
    """One optimizer's part in a run. `updates` include those in branches that are not taken."""

    optimizer: Optimizer
    updates: list[StepCall] = field(default_factory=list)

    def loops(self, moment: Moment) -> tuple[Frame, ...]:
        """The loops around a moment, but for those that make the optimizer anew, such as folds."""
        made = self.optimizer.root.moment
        return tuple(loop for loop in moment.loops if not made or loop not in made.path)

    @cached_property
    def live(self) -> list[StepCall]:
        return [
            update for update in self.updates if update.moment.live and self.loops(update.moment)
        ]

    @cached_property
    def phases(self) -> list[StepCall]:
        """One update for each innermost loop, where several loops share the optimizer."""
        chains = [self.loops(update.moment) for update in self.live]
        mains: dict[tuple[Frame, ...], StepCall] = {}
        for update, chain in zip(self.live, chains, strict=True):
            is_flush = any(other[: len(chain)] == chain != other for other in chains)
            rivals = (main.moment for loops, main in mains.items() if loops != chain)
            if not (is_flush or any(map(update.moment.excludes, rivals))):
                mains[chain] = update
        return list(mains.values())

    @property
    def main(self) -> StepCall:
        return self.phases[0]

    @cached_property
    def sites(self) -> list[StepCall]:
        """The updates that belong to the run's loops, or that follow one to flush it."""
        last = self.live[-1].moment
        return [
            update
            for update in self.updates
            if self.during(update.moment)
            or (
                update.moment.scope is last.scope
                and update.moment.unit is last.unit
                and update.call.time > last.time
                and not self.loops(update.moment)
            )
        ]

    @cached_property
    def start(self) -> Moment:
        """The statement that holds, or begins, all of the training."""
        first = self.main.moment
        depth = first.path.index(self.loops(first)[0])
        return first.at_depth(min(depth, *(first.shared_depth(each.moment) for each in self.sites)))

    @property
    def end(self) -> int:
        return max(loop.moment.end for loop in self._outermost) + 1

    def during(self, moment: Moment) -> bool:
        return not self._outermost.isdisjoint(moment.path)

    @cached_property
    def _outermost(self) -> set[Frame]:
        return {self.loops(update.moment)[0] for update in self.live}

    def window(self, moment: Moment) -> Window | None:
        loops = self.loops(moment)
        inner = moment.path[moment.path.index(loops[-1]) :] if loops else ()
        return next(filter(None, (_window(frame, loops[-1]) for frame in inner)), None)

    def _beat(self, moment: Moment) -> tuple[tuple[Frame, ...], object]:
        window = self.window(moment)
        return self.loops(moment), window and (window.size.root, window.size.number)[
            window.size.number is not None
        ]

    def pace(self, moments: list[Moment]) -> Pace:
        """How often something happens that happens at these moments."""
        moments = [moment for moment in moments if moment.live and self.during(moment)]
        if not moments:
            return "never"
        if any(self.is_occasional(moment) for moment in moments):
            return "irregular"
        loops, window = self._beat(self.main.moment)
        beats = {self._beat(moment) for moment in moments}
        if (loops, window) in beats:
            return "batch" if any(map(self._outruns_steps, moments)) else "step"
        if (loops, None) in beats or any(beat[0][: len(loops)] == loops for beat in beats):
            return "batch"
        return "epoch" if (loops[:-1], None) in beats else "irregular"

    def _outruns_steps(self, moment: Moment) -> bool:
        """Whether it also happens in turns that a test on a counter keeps from stepping."""
        step, window = self.main.moment, self.window(self.main.moment)
        if any(site.moment.path == moment.path for site in self.sites):
            return False  # it goes with a step of its own, such as a flush
        return not moment.excludes(step) and any(
            counters(term) and outcome_from_scratch(term) is None and not is_restored(term)
            for frame in open_tests(step, self.loops(step)[0])
            if frame not in moment.path and not (window and frame is window.frame)
            for term in terms(frame.value, "and" if frame.taken else "or")
        )

    def in_lockstep(self, moments: list[Moment]) -> bool:
        """Whether each update has exactly one of these moments to go with it, and none is over."""
        moments = [moment for moment in moments if moment.live]
        sites = [update.moment for update in self.sites if update.moment.live]
        for site in sites:
            own = [m for m in moments if self._beat(m) == self._beat(site) and not m.excludes(site)]
            if not own or not all(a.excludes(b) for a in own for b in own if a is not b):
                return False
        beats = {self._beat(site) for site in sites}
        return self.pace(moments) == "step" and all(self._beat(each) in beats for each in moments)

    def is_occasional(self, moment: Moment) -> bool:
        """Whether it hangs on the count of steps or epochs in a way that no update does."""
        shared = {frame for update in self.sites for frame in update.moment.path}
        loops = self.loops(moment)
        return any(
            frame.kind == "branch"
            and frame not in shared
            and truth(frame.value) is None
            and counters(frame.value)
            and not _window(frame, loops[-1])
            for frame in moment.path[moment.path.index(loops[0]) :]
        )


def _window(frame: Frame, loop: Frame) -> Window | None:
    if frame.kind == "with":
        manager = as_call(frame.value)
        maker = (
            as_call(manager.receiver) if manager and manager.short_name == "accumulate" else None
        )
        size = maker.argument_or("gradient_accumulation_steps", None, 1) if maker else None
        return Window(size, frame, rounds_up=True) if size else None
    if frame.kind != "branch":
        return None
    reasons = terms(frame.value, "or" if frame.taken else "and")
    for reason in reasons:
        for condition in terms(reason, "and" if frame.taken else "or"):
            if found := period(condition, frame.taken):
                size, counter, at_once = found
                resets = any(new.number is not None for _, new in counter.ticks)
                spans = counter.loop is not loop and not resets
                return Window(size, frame, len(reasons) > 1 or at_once, spans)
    return None


def period(condition: Value, taken: bool) -> tuple[Value, Counter, bool] | None:
    """For a test that holds every so many turns: how many, of what, and if the first is one."""
    if negated := as_op(condition, "Not"):
        return period(negated.operands[0], not taken)
    comparison = as_op(condition, "Eq", "NotEq", "GtE", "Lt")
    holds_when_equal = comparison is not None and comparison.name in ("Eq", "GtE")
    if holds_when_equal != taken:
        return None
    left = comparison.operands[0] if comparison else condition
    counted = counters(left)
    if not counted:
        return None
    counter = max(counted, key=lambda each: each.loop.moment.time)
    if remainder := as_op(left, "Mod"):
        if comparison and comparison.name in ("GtE", "Lt"):
            return None
        size = remainder.operands[1]
        start: dict[Value, float] = {
            each: initial_value(each.start).number or 0 for each in counted
        }
        return size, counter, bool(compute(condition, {**start, size.root: 7})) == taken
    restarts = any(new.number is not None for _, new in counter.ticks)
    return (comparison.operands[1], counter, False) if comparison and restarts else None


def increments(counter: Counter) -> list[Moment] | None:
    """The moments at which a counter goes up by one; None if it changes in any other way."""
    if counter.stride:
        inside = counter.loop.moment
        path = (*inside.path, counter.loop)
        start = Moment(inside.unit, inside.statement, inside.scope, path, inside.time, inside.live)
        return [start] if counter.stride.number == 1 else None
    adds = [as_op(new, "Add") for _, new in counter.ticks]
    by_one = all(add and 1 in (operand.number for operand in add.operands) for add in adds)
    return [moment for moment, _ in counter.ticks] if adds and by_one else None
