"""How many optimizer steps a hand-written loop takes, as a formula over the notebook's values."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from functools import reduce

from nbpatch.analysis.loops import unwrap
from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import compute, counters, same
from nbpatch.analysis.operators import operate, terms, truth
from nbpatch.analysis.statements import EXITS
from nbpatch.analysis.values import Call, Const, Counter, Generator, Op, Value, as_op
from nbpatch.model.place import Place
from nbpatch.training.data import Loader, has_length
from nbpatch.training.loop.optimizer_use import (
    Accumulation,
    OptimizerUse,
    StepCall,
    increments,
    initial_value,
)
from nbpatch.training.program import Program

MIRRORED = {"Lt": "Gt", "LtE": "GtE", "Gt": "Lt", "GtE": "LtE", "Eq": "Eq"}
NEGATED = {"Lt": "GtE", "LtE": "Gt", "Gt": "LtE", "GtE": "Lt", "NotEq": "Eq"}


@dataclass
class Length:
    """`exact` is false for an estimate or a given length, which the run may outlast."""

    steps: Value
    source: str
    exact: bool = True
    per_epoch: Value | None = None
    inputs: list[str] = field(default_factory=list)


@dataclass
class UnboundedLoop(Exception):
    """A loop with no bound that can be told. `loader` is the stream that it runs over."""

    reason: str
    place: Place | None
    loader: Loader | None = None
    endless: bool = False


def times(*factors: Value) -> Value:
    kept = [factor for factor in factors if not _is_literal(factor, 1)]
    return reduce(lambda a, b: operate("Mult", a, b), kept) if kept else Const(1)


def divide(count: Value, size: Value, round_up: bool) -> Value:
    if _is_literal(size, 1):
        return count
    if round_up:
        return operate("ceil", operate("Div", count, size))
    return operate("FloorDiv", count, size)


def shift(value: Value, amount: int) -> Value:
    """`value + amount`, with `n + 1 - 1` kept as `n`."""
    if isinstance(value, Op) and value.name in ("Add", "Sub"):
        left, right = value.operands
        if isinstance(right, Const) and isinstance(right.constant, int):
            return shift(left, amount + right.constant * (1 if value.name == "Add" else -1))
    if amount and isinstance(value, Const) and value.number is not None:
        return Const(value.number + amount)
    if not amount:
        return value
    return operate("Add" if amount > 0 else "Sub", value, Const(abs(amount)))


def _is_literal(value: Value, number: int) -> bool:
    return isinstance(value, Const) and value.constant == number


class StepCounter:
    def __init__(self, program: Program, use: OptimizerUse) -> None:
        self.program, self.use = program, use

    def length(self) -> Length:
        phases = [self._phase(update) for update in self.use.phases]
        steps = reduce(lambda a, b: operate("Add", a, b), (phase.steps for phase in phases))
        return Length(steps, "the loop's own bounds", True, phases[0].per_epoch)

    def epochs(self, update: StepCall) -> Value:
        """How often the innermost loop is run."""
        return times(*map(self.turns, self.use.loops(update.moment)[:-1]))

    def _phase(self, update: StepCall) -> Length:
        loops, window = self.use.loops(update.moment), self.use.window(update.moment)
        rivals = [each for each in self.use.live if self.use.loops(each.moment) == loops]
        if any(not update.moment.excludes(each.moment) for each in rivals if each is not update):
            raise UnboundedLoop(
                "the optimizer is stepped in several places in one turn", update.call.place
            )
        for frame in update.moment.path[update.moment.path.index(loops[0]) :]:
            is_test = frame.kind == "branch" and frame is not (window and window.frame)
            if (
                is_test
                and counters(frame.value)
                and truth(frame.value) is None
                and (frame.taken or not _skips_rest(frame))
            ):
                raise UnboundedLoop(
                    "the optimizer is stepped on some turns only", frame.moment.place
                )
        limit = self._limit(update, window)
        beside = [each for each in self.use.phases if loops[0] in each.moment.path]
        if limit and len(beside) > 1:
            raise UnboundedLoop("several inner loops share one bound", update.call.place)
        try:
            turns, epochs = self.turns(loops[-1], update), self.epochs(update)
        except UnboundedLoop:
            if limit:
                return Length(limit, "")
            raise
        per_epoch = self._windows(update, turns, window)
        steps = times(epochs, per_epoch)
        if window and window.spans_epochs:
            steps = divide(times(epochs, turns), window.size, window.rounds_up)
        if limit and not any(same(limit, count) for count in (steps, turns)):
            return Length(operate("min", limit, steps), "", True, per_epoch)
        return Length(limit or steps, "", True, per_epoch)

    def _windows(self, update: StepCall, turns: Value, window: Accumulation | None) -> Value:
        if not window:
            return turns
        depth = len(self.use.loops(update.moment))
        flushes = any(len(self.use.loops(each.moment)) < depth for each in self.use.sites)
        return divide(turns, window.size, window.rounds_up or flushes)

    def _limit(self, update: StepCall, window: Accumulation | None) -> Value | None:
        """A bound on a counter that runs through the whole of training."""
        loops = self.use.loops(update.moment)
        for counter, count in self._bounds(loops, update):
            moments = increments(counter)
            spans_run = counter.loop.moment.time <= loops[0].moment.time
            is_steady = not any(self._conditions(each, counter.loop) for each in moments or ())
            pace = self.use.pace(moments) if moments and spans_run and is_steady else None
            if pace == "step":
                return count
            if pace == "batch" and window:
                return divide(count, window.size, window.rounds_up)
        return None

    def _bounds(
        self, loops: tuple[Frame, ...], update: StepCall | None
    ) -> list[tuple[Counter, Value]]:
        """Each counter that ends one of these loops, with the number of counts that it allows."""
        tests = [
            (term, False, False)
            for loop in loops
            if _is_while(loop)
            for term in terms(loop.value, "and")
        ]
        for leaving in self.program.trace.exits:
            if not (leaving.moment.live and set(leaving.loops) & set(loops)):
                continue
            conditions = self._conditions(leaving.moment, leaving.loops[-1])
            if len(conditions) != 1:
                continue  # early stopping, not a bound
            frame = conditions[0]
            is_late = update is not None and frame.moment.time > update.call.time
            for reason in terms(frame.value, "or" if frame.taken else "and"):
                undecided = [term for term in terms(reason, "and") if truth(term) is None]
                tests += [(undecided[0], frame.taken, is_late)] if len(undecided) == 1 else []
        return [bound for test in tests if (bound := _bound(*test))]

    def _conditions(self, moment: Moment, loop: Frame) -> list[Frame]:
        """The tests in a loop that a moment hangs on, beyond those that the updates hang on too."""
        shared = {frame for update in self.use.sites for frame in update.moment.path}
        return [
            frame
            for frame in moment.path[moment.path.index(loop) :]
            if frame.kind == "branch"
            and truth(frame.value) is None
            and (frame.taken or not _leaves_loop(frame))
            and frame not in shared
        ]

    def _counts_turns(self, counter: Counter) -> bool:
        moments = increments(counter) or []
        if len(moments) != 1 or moments[0].loops[-1] is not counter.loop:
            return False
        return not (self._conditions(moments[0], counter.loop) or self.use.window(moments[0]))

    def turns(self, loop: Frame, update: StepCall | None = None) -> Value:
        caps = [
            count
            for counter, count in self._bounds((loop,), update)
            if counter.loop is loop and self._counts_turns(counter)
        ]
        try:
            if _is_while(loop):
                is_endless = truth(loop.value) is True
                raise UnboundedLoop(
                    "the `while` loop has no bound", loop.moment.place, endless=is_endless
                )
            self._check_not_rebound(loop)
            count = self._count(loop.value, loop.moment)
        except UnboundedLoop:
            if caps:
                return caps[0]
            raise
        return operate("min", count, caps[0]) if caps else count

    def _check_not_rebound(self, loop: Frame) -> None:
        source = unwrap(loop.value)
        source = numbered.operands[0] if (numbered := as_op(source, "enumerate")) else source
        for moment, value in self.program.trace.assignments if self.use.loops(loop.moment) else ():
            statement = moment.statement
            is_later = moment.time > loop.moment.end and moment.live and self.use.during(moment)
            if (
                is_later
                and isinstance(statement, ast.Assign)
                and value.root in self.program.library.loaders
            ):
                names = {hop.text for hop in source.hops()}
                made_before = source.root.moment and source.root.moment.time < self.use.start.time
                if made_before and moment.unit.text(statement.targets[0]) in names:
                    raise UnboundedLoop("the loader is replaced as the run goes on", moment.place)

    def _count(self, source: Value, moment: Moment) -> Value:
        source = unwrap(source)
        root = source.root
        if isinstance(root, Op) and (count := self._count_operation(root, moment)):
            return count
        if isinstance(root, Generator):
            return self._yields(root, source, moment)
        if isinstance(root, Call) and root.short_name == "split" and root.receiver and root.args:
            whole = self.program.library.length(root.receiver) or operate("len", root.receiver)
            if root.args[0].number or not isinstance(root.args[0].known, str):
                return divide(whole, root.args[0], round_up=True)
        loader = self.program.library.loaders.get(root)
        stream = loader.items.root if loader and loader.items else None
        if loader and isinstance(stream, Generator):
            try:
                items = self._yields(stream, source, moment)
                if not has_length(source):
                    return divide(items, loader.batch_size, not loader.drops_last)
            except UnboundedLoop as unbounded:
                if unbounded.endless or not has_length(source):
                    unbounded.loader = loader
                    raise
        if has_length(source) is False:
            raise UnboundedLoop(
                f"{source.text} is a stream, which has no length", moment.place, loader
            )
        if root in self.program.trace.len_in_try:
            reason = f"the code allows for {source.text} having no length, and it is out of sight"
            raise UnboundedLoop(reason, moment.place, loader)
        if loader and loader.dataset and loader.is_plain and loader.call.time > self.use.start.time:
            # Made anew in the loop, so it has no name yet where the schedule is set up.
            return divide(operate("len", loader.dataset), loader.batch_size, not loader.drops_last)
        return operate("len", source)

    def _count_operation(self, op: Op, moment: Moment) -> Value | None:
        if op.name == "range":
            start, stop, stride = op.operands
            first = initial_value(start).number
            span = shift(stop, -first) if isinstance(first, int) else operate("Sub", stop, start)
            if first is None and not counters(start):
                # It resumes from a step that is out of sight, and runs to an end or for a count.
                added = as_op(stop, "Add")
                more = [each for each in added.operands if not same(each, start)] if added else []
                span = more[0] if len(more) == 1 else stop
            return divide(span, stride, round_up=True)
        if op.name in ("enumerate", "iter", "list") and op.operands:
            return self._count(op.operands[0], moment)
        if op.name in ("cycle", "count"):
            raise UnboundedLoop(f"{op.text} never ends", moment.place, endless=True)
        if op.name not in ("zip", "islice") or not op.operands:
            return None
        is_slice = op.name == "islice"
        counts = [op.operands[1]] if is_slice and len(op.operands) == 2 else []
        trouble = UnboundedLoop(f"the length of {op.text} cannot be told", moment.place)
        for part in op.operands[: len(counts)] if is_slice else op.operands:
            try:
                counts.append(self._count(part, moment))
            except UnboundedLoop as unbounded:
                trouble = unbounded
        if not counts:
            raise trouble
        return operate("min", *counts) if len(counts) > 1 else counts[0]

    def _yields(self, generator: Generator, source: Value, moment: Moment) -> Value:
        (at, yielded), *others = generator.yields
        inner = at.path[at.path.index(generator.entry) :]
        untold = UnboundedLoop(f"{source.text} is a stream, which has no length", moment.place)
        try:
            counts = [self.turns(frame) for frame in inner if frame.kind == "loop"]
        except UnboundedLoop as unbounded:
            leaves = any(generator.entry in each.moment.path for each in self.program.trace.exits)
            untold.endless = unbounded.endless and not leaves
            if untold.endless:
                untold.reason = f"{source.text} is a stream that never ends"
            raise untold from None
        picks = any(
            frame.kind in ("branch", "turn") and truth(frame.value) is not frame.taken
            for frame in inner
        )
        sized = [length.operands[0] for count in counts if (length := as_op(count, "len"))]
        reads_unseen = not all(map(has_length, sized))
        if others or picks or reads_unseen or as_op(yielded, "each") or any(map(counters, counts)):
            raise untold
        return times(*counts)


def _is_while(loop: Frame) -> bool:
    return isinstance(loop.moment.statement, ast.While)


def _skips_rest(branch: Frame) -> bool:
    statement = branch.moment.statement
    return isinstance(statement, ast.If) and isinstance(statement.body[-1], EXITS)


def _leaves_loop(branch: Frame) -> bool:
    """Whether this is what follows `if ...: break`."""
    statement = branch.moment.statement
    return isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Break | ast.Return)


def _bound(test: Value, stops_if: bool, is_late: bool) -> tuple[Counter, Value] | None:
    """`is_late` says that the test comes after the turn's update."""
    comparison = as_op(test, *MIRRORED, "NotEq")
    if not comparison:
        return None
    name = comparison.name if stops_if else NEGATED.get(comparison.name, "")
    left, right = comparison.operands
    if counters(right):
        name, left, right = MIRRORED.get(name, ""), right, left
    counted = counters(left)
    if name not in ("GtE", "Gt", "Eq") or len(counted) != 1 or counters(right):
        return None
    counter, start = counted[0], initial_value(counted[0].start).number or 0
    first, later = (_furthest(left, counter, start + turn) for turn in (0, 1000))
    if not (isinstance(first, int) and later == first + 1000):
        return None
    return counter, shift(right, (name == "Gt") + is_late - first)


def _furthest(value: Value, counter: Counter, count: float) -> object:
    """The tested value, on a turn on which the counter goes up."""
    results = [compute(root, {counter: count}) for root in value.alternatives]
    return max(results) if all(isinstance(result, int) for result in results) else None
