"""How many optimizer steps a hand-written loop takes, as a formula over the notebook's values."""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import combinations

from nbpatch.analysis.moments import Frame
from nbpatch.analysis.numeric import counters, same
from nbpatch.analysis.operators import operate
from nbpatch.analysis.values import Const, Counter, Value, as_op
from nbpatch.model.frozen import frozen
from nbpatch.training.loop.conditions import is_assigned, open_tests
from nbpatch.training.loop.counts import (
    Length,
    UnboundedLoop,
    divide,
    shift,
    times,
)
from nbpatch.training.loop.gate import SOME_TURNS_ONLY, Gate, Threshold, gate_of
from nbpatch.training.loop.optimizer_use import StepCall, increments
from nbpatch.training.loop.turns import TurnCounter, is_while


@frozen
class Budget:
    """A bound on a counter that runs through the whole of training."""

    counter: Counter
    count: Value
    counts_steps: bool  # or else batches
    ends_epoch: bool  # or else it is only tested between epochs


class StepCounter(TurnCounter):
    def length(self) -> Length:
        for earlier, later in combinations(self.use.phases, 2):
            self._check_own_bound(earlier, later)
        phases = [self._phase(update) for update in self.use.phases]
        steps = reduce(_sum, (phase.steps for phase in phases))
        remarks = dict.fromkeys(phase.source for phase in phases if phase.source)
        source = "; ".join(["the loop's own bounds", *remarks])
        return Length(steps, source, all(phase.exact for phase in phases), phases[0].per_epoch)

    def _check_own_bound(self, earlier: StepCall, later: StepCall) -> None:
        """A stage that ends on a count which an earlier one has begun has no length of its own."""
        turn, loops = self.use.loops(earlier.moment)[-1], self.use.loops(later.moment)
        inside = ast.walk(turn.moment.statement)
        counted = {ast.unparse(node.target) for node in inside if isinstance(node, ast.AugAssign)}
        exits = (each.moment for each in self.program.trace.exits if set(each.loops) & set(loops))
        tests = [frame for moment in exits for frame in open_tests(moment, loops[0])]
        for frame in (*tests, *filter(is_while, loops)):
            test = getattr(frame.moment.statement, "test", None)
            reads = {ast.unparse(node) for node in ast.walk(test)} if test else set()
            starts_anew = any(each.start.number is not None for each in counters(frame.value))
            if counted & reads and not starts_anew and loops[0] not in earlier.moment.path:
                why = "this ends on a count that an earlier loop has begun"
                raise UnboundedLoop(why, frame.moment.place)

    def epochs(self, update: StepCall) -> Value:
        """How often the innermost loop is run."""
        return times(*map(self.turns, self.use.loops(update.moment)[:-1]))

    def _phase(self, update: StepCall) -> Length:
        loops = self.use.loops(update.moment)
        rivals = [each for each in self.use.live if self.use.loops(each.moment) == loops]
        if any(not update.moment.excludes(each.moment) for each in rivals if each is not update):
            why = "the optimizer is stepped in several places in one turn"
            raise UnboundedLoop(why, update.call.place)
        gate, budget = gate_of(self.program, self.use, update), self._budget(update)
        if budget and sum(loops[0] in each.moment.path for each in self.use.phases) > 1:
            raise UnboundedLoop("several inner loops share one bound", update.call.place)
        if budget and is_assigned(budget.count, loops[0]):
            raise UnboundedLoop("the bound changes as the run goes on", loops[0].moment.place)
        limit = self._steps_within(budget, update, gate) if budget else None
        try:
            if limit and limit.exact and budget and not budget.ends_epoch:
                limit = self._whole_epochs(budget, update, gate)
            natural = self._natural(update, gate)
        except UnboundedLoop:
            if limit:
                return limit
            raise
        if not limit or same(limit.steps, natural.steps):
            return replace(natural, steps=limit.steps) if limit else natural
        if same(limit.steps, self.turns(loops[-1], update)):
            return replace(natural, steps=limit.steps)
        return replace(natural, steps=operate("min", limit.steps, natural.steps))

    def _natural(self, update: StepCall, gate: Gate) -> Length:
        """The steps that the loops take if no budget cuts them short."""
        loops, window = self.use.loops(update.moment), self.use.window(update.moment)
        counts = {loop: self.turns(loop, update if loop is loops[-1] else None) for loop in loops}
        for doubt in gate.unaccounted:
            raise UnboundedLoop(doubt.message, doubt.place)
        for loop, count in counts.items():
            if any(each.loop in loops for each in counters(count)) or is_assigned(count, loops[0]):
                raise UnboundedLoop(
                    "this loop's length changes as the run goes on", loop.moment.place
                )
        run_wide = []
        for each in gate.thresholds:
            if each.counter.loop in counts and self._counts_turns(each.counter):
                counts[each.counter.loop] = _passing(counts[each.counter.loop], each)
            elif self._counts_batches(each.counter, loops):
                run_wide.append(each)
            else:
                raise UnboundedLoop(SOME_TURNS_ONLY, update.call.place)
        *outer, turns = counts.values()
        per_epoch = self._windows(update, turns)
        steps = times(*outer, per_epoch)
        if run_wide or (window and window.spans_epochs):
            steps = reduce(_passing, run_wide, times(*outer, turns))
            steps = divide(steps, window.size, window.rounds_up) if window else steps
        remark = "a short batch takes no step" if gate.skips_short_batch else ""
        return Length(steps, remark, True, per_epoch)

    def _counts_batches(self, counter: Counter, loops: tuple[Frame, ...]) -> bool:
        """Whether it goes up in every turn of the innermost loop, and never starts again."""
        moments = increments(counter) or []
        spans_run = counter.loop.moment.time <= loops[0].moment.time
        is_plain = len(moments) == 1 and not open_tests(moments[0], counter.loop)
        return spans_run and is_plain and moments[0].loops[-1] is loops[-1]

    def _windows(self, update: StepCall, turns: Value) -> Value:
        window, depth = self.use.window(update.moment), len(self.use.loops(update.moment))
        if not window:
            return turns
        flushes = any(len(self.use.loops(each.moment)) < depth for each in self.use.sites)
        return divide(turns, window.size, window.rounds_up or flushes)

    def _budget(self, update: StepCall) -> Budget | None:
        loops = self.use.loops(update.moment)
        innermost = [counter for counter, _ in self._bounds(loops[-1:], update)]
        tests = set(open_tests(update.moment, loops[0]))
        for counter, count in self._bounds(loops, update):
            moments = increments(counter)
            spans_run = counter.loop.moment.time <= loops[0].moment.time
            if not (moments and spans_run) or any(
                self._conditions(m, counter.loop) for m in moments
            ):
                continue
            pace = self.use.pace(moments)
            if pace in ("step", "batch"):
                follows = all(tests <= set(m.path) or self.use.in_lockstep([m]) for m in moments)
                counts_steps = pace == "step" and (follows or len(moments) > 1)
                return Budget(counter, count, counts_steps, counter in innermost)
        return None

    def _steps_within(self, budget: Budget, update: StepCall, gate: Gate) -> Length | None:
        loops, window = self.use.loops(update.moment), self.use.window(update.moment)
        moments = increments(budget.counter) or []
        tests = set(open_tests(update.moment, loops[0]))
        if budget.counts_steps and (not gate.unaccounted or tests <= set(moments[0].path)):
            return Length(budget.count, "")
        if moments[0].loops[-1] is not loops[-1]:
            return None
        for doubt in gate.unaccounted:
            raise UnboundedLoop(doubt.message, doubt.place)
        if any(each.counter is not budget.counter for each in gate.thresholds):
            raise UnboundedLoop(SOME_TURNS_ONLY, update.call.place)
        batches = reduce(_passing, gate.thresholds, budget.count)
        if not window:
            return Length(batches, "")
        steps = divide(batches, window.size, window.rounds_up)
        if loops[1:] and not window.spans_epochs and budget.ends_epoch:
            # Each epoch ends with a short window, or drops one.
            with suppress(UnboundedLoop):
                turns = self.turns(loops[-1])
                share = operate("Div", times(batches, self._windows(update, turns)), turns)
                steps = self._simpler(steps, operate("ceil", share))
        return Length(steps, "")

    def _whole_epochs(self, budget: Budget, update: StepCall, gate: Gate) -> Length:
        """A budget that is tested only between epochs lets the last one finish."""
        rough = self._steps_within(budget, update, gate)
        assert rough
        try:
            turns = self.turns(self.use.loops(update.moment)[-1], update)
        except UnboundedLoop:
            return replace(rough, exact=False)
        window, per_epoch = self.use.window(update.moment), self._windows(update, turns)
        if gate.thresholds or gate.unaccounted or (window and window.spans_epochs):
            return replace(rough, exact=False)
        epochs = divide(budget.count, per_epoch if budget.counts_steps else turns, round_up=True)
        return Length(self._simpler(rough.steps, times(epochs, per_epoch)), "", True, per_epoch)

    def _simpler(self, simple: Value, exact: Value) -> Value:
        number = self.program.sizes.number(exact)
        return (
            simple if number is not None and number == self.program.sizes.number(simple) else exact
        )


def _passing(turns: Value, threshold: Threshold) -> Value:
    if threshold.is_cap:
        return operate("min", turns, threshold.count)
    if isinstance(threshold.count, Const) and isinstance(threshold.count.constant, int):
        return shift(turns, -threshold.count.constant)
    return operate("Sub", turns, threshold.count) if threshold.count.number != 0 else turns


def _sum(first: Value, second: Value) -> Value:
    """Epochs over the same data are added up first."""
    left, right = as_op(first, "Mult"), as_op(second, "Mult")
    lengths = [as_op(each.operands[1], "len") if each else None for each in (left, right)]
    if left and right and all(lengths) and len({x.operands[0].root for x in lengths if x}) == 1:
        epochs = operate("Add", left.operands[0], right.operands[0])
        return operate("Mult", epochs, left.operands[1])
    return operate("Add", first, second)
