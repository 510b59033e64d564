"""Which turns of a loop take an optimizer step.

Every test between the outermost loop's head and the step has to be accounted for, and so does
every early exit from an inner loop. One that is not makes the run's length unknown.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import walk
from nbpatch.analysis.operators import terms, truth
from nbpatch.analysis.values import UNKNOWN, Counter, Value, as_op
from nbpatch.model.frozen import frozen
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.training.loop.conditions import (
    checks_batch_size,
    checks_for_failure,
    is_fixed,
    is_restored,
    open_tests,
    outcome_from_scratch,
)
from nbpatch.training.loop.counts import bound
from nbpatch.training.loop.optimizer_use import OptimizerUse, StepCall, period
from nbpatch.training.program import Program

SOME_TURNS_ONLY = "the optimizer is stepped on some turns only"


@frozen
class Threshold:
    """A counter's first `count` turns take no step or, if it `is_cap`, only those do."""

    counter: Counter
    count: Value
    is_cap: bool
    frame: Frame


@dataclass
class Gate:
    """`unaccounted` says why an unknown share of the turns takes no step."""

    thresholds: list[Threshold] = field(default_factory=list)
    skips_short_batch: bool = False
    unaccounted: list[Note] = field(default_factory=list)
    idle_flushes: list[Moment] = field(default_factory=list)  # may come before any backward pass
    skips_turns: Place | None = None  # the first of those that is a test, and no exit


def gate_of(program: Program, use: OptimizerUse, update: StepCall) -> Gate:
    reader = _Reader(program, use, update)
    reader.read_tests()
    reader.read_nested_skips()
    reader.read_exits()
    reader.read_flushes()
    return reader.gate


class _Reader:
    def __init__(self, program: Program, use: OptimizerUse, update: StepCall) -> None:
        self.program, self.use, self.step = program, use, update.moment
        self.loops, self.window = use.loops(update.moment), use.window(update.moment)
        self.gate = Gate()

    def read_tests(self) -> None:
        for frame in open_tests(self.step, self.loops[0]):
            if not self._steps_either_way(frame) and not self._holds(frame, frame.taken):
                self._skips(frame.moment)

    def read_nested_skips(self) -> None:
        """A `continue` or `return` inside a further `if` or `try` is not on the step's path."""
        for skip in self.program.trace.skips:
            if skip.live and skip.time < self.step.time and self._passes_over_step(skip):
                tests = [
                    each for each in open_tests(skip, self.loops[0]) if each not in self.step.path
                ]
                count = len(self.gate.thresholds)
                is_told = any(self._holds(each, not each.taken) for each in reversed(tests))
                # A count that is only one of several tests says nothing of the share.
                if tests and (not is_told or (tests[1:] and self.gate.thresholds[count:])):
                    self._skips(skip)

    def read_exits(self) -> None:
        for leaving in self.program.trace.exits:
            left = [loop for loop in leaving.loops if loop in self.loops]
            if not (leaving.moment.live and left) or self.loops[0] in left:
                continue
            tests = [
                each for each in open_tests(leaving.moment, left[0]) if each not in self.step.path
            ]
            if tests and not (self._is_bound(tests) or self._ends_run(tests)):
                self._doubt("an inner loop may end early", leaving.moment)

    def read_flushes(self) -> None:
        """A step after the inner loop is also taken in the first epochs, which train on nothing."""
        late = [
            each.frame
            for each in self.gate.thresholds
            if not each.is_cap and each.counter.loop is not self.loops[-1]
        ]
        for flush in (each.moment for each in self.use.live):
            is_outside = self.use.loops(flush) == self.loops[:-1]
            if is_outside and not set(late) <= set(flush.path):
                self.gate.idle_flushes.append(flush)
                self._doubt("this step is also taken in epochs that train on nothing", flush)

    def _skips(self, moment: Moment) -> None:
        self.gate.skips_turns = self.gate.skips_turns or moment.place
        self._doubt(SOME_TURNS_ONLY, moment)

    def _doubt(self, why: str, moment: Moment) -> None:
        self.gate.unaccounted.append(Note(why, moment.place))

    def _steps_either_way(self, branch: Frame) -> bool:
        others = (each.moment for each in self.use.live if each.moment.excludes(self.step))
        return any(self.step.path[other.shared_depth(self.step)] is branch for other in others)

    def _passes_over_step(self, skip: Moment) -> bool:
        kinds = ("loop", "turn") if isinstance(skip.statement, ast.Continue) else ("call",)
        left = next((frame for frame in reversed(skip.path) if frame.kind in kinds), None)
        is_inside = left in self.step.path and self.loops[0] in skip.path
        is_exit = any(each.moment is skip for each in self.program.trace.exits)
        return is_inside and not (is_exit or skip.excludes(self.step))

    def _holds(self, frame: Frame, outcome: bool) -> bool:
        """Whether it can be told on which turns a branch has this outcome."""
        if isinstance(frame.moment.statement, ast.Try | ast.TryStar):
            return True  # an exception is no part of the plan
        return self._accounts_for(frame.value, outcome, frame)

    def _accounts_for(self, test: Value, outcome: bool, frame: Frame) -> bool:
        if negated := as_op(test, "Not"):
            return self._accounts_for(negated.operands[0], not outcome, frame)
        every = terms(test, "and" if outcome else "or")
        if every[1:]:
            return all(self._accounts_for(term, outcome, frame) for term in every)
        options = terms(test, "or" if outcome else "and")
        if options[1:]:
            possible = [term for term in options if truth(term) in (None, outcome)]
            if len(possible) == 1:
                return self._accounts_for(possible[0], outcome, frame)
            varying = [term for term in possible if not is_fixed(term, self.loops[0])]
            return not varying or any(self._is_usual(term, outcome, frame) for term in varying)
        return self._is_usual(test, outcome, frame) or self._is_threshold(test, outcome, frame)

    def _is_usual(self, test: Value, outcome: bool, frame: Frame) -> bool:
        """Whether the test is the step's own period, or has this outcome on nearly every turn."""
        if self.window and frame is self.window.frame and period(test, outcome):
            return True
        if checks_batch_size(test, self.loops[0]):
            self.gate.skips_short_batch = True
            return True
        return (
            is_fixed(test, self.loops[0])
            or checks_for_failure(test)
            or outcome_from_scratch(test) is outcome
            or any(map(is_restored, _fixed_operands(test, self.loops[0])))
        )

    def _is_threshold(self, test: Value, outcome: bool, frame: Frame) -> bool:
        if not as_op(test, "Lt", "LtE", "Gt", "GtE"):
            return False
        for is_cap in (False, True):
            found = bound(test, outcome != is_cap, is_late=False)
            if found and is_fixed(found[1], self.loops[0]):
                self.gate.thresholds.append(Threshold(*found, is_cap, frame))
                return True
        return False

    def _is_bound(self, tests: list[Frame]) -> bool:
        """Whether an exit is on a count, which `TurnCounter` reads, or is none of the plan."""
        varying = [each for each in tests if not is_fixed(each.value, self.loops[0])]
        if not varying or any(isinstance(each.moment.statement, ast.Try) for each in varying):
            return True
        reasons = terms(tests[0].value, "or" if tests[0].taken else "and")
        parts = [[t for t in terms(each, "and") if truth(t) is None] for each in reasons]
        return any(checks_for_failure(each.value) for each in varying) or (
            len(tests) == 1
            and all(
                all(is_fixed(term, self.loops[0]) for term in part)
                or checks_batch_size(part[0], self.loops[0])
                or (len(part) == 1 and bound(part[0], tests[0].taken, False))
                for part in parts
            )
        )

    def _ends_run(self, tests: list[Frame]) -> bool:
        """Whether the outermost loop ends for the same reason, as in early stopping."""
        outermost = self.loops[0]
        exits = [each.moment for each in self.program.trace.exits if outermost in each.loops]
        outer = [frame.value for moment in exits for frame in open_tests(moment, outermost)]
        outer += [outermost.value] if isinstance(outermost.moment.statement, ast.While) else []
        parts = list(walk(outer))
        ticks = [at for part in parts if isinstance(part, Counter) for at, _ in part.ticks]
        texts = {part.text for part in parts if part.known is UNKNOWN} - {""}
        mine = (term for each in tests for term in terms(each.value, "and"))
        return any(term.text in texts for term in mine) or any(tests[-1] in at.path for at in ticks)


def _fixed_operands(test: Value, loop: Frame) -> list[Value]:
    comparison = as_op(test, "Lt", "LtE", "Gt", "GtE")
    return [each for each in comparison.operands if is_fixed(each, loop)] if comparison else []
