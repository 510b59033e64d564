"""How many turns one loop takes."""

from __future__ import annotations

import ast
from functools import reduce

from nbpatch.analysis.loops import unwrap
from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import counters, same
from nbpatch.analysis.operators import operate, terms, truth
from nbpatch.analysis.values import Call, Const, Counter, Generator, Op, Table, Value, as_op
from nbpatch.training.data import has_length, why_no_length
from nbpatch.training.loop.conditions import open_tests
from nbpatch.training.loop.counts import (
    UnboundedLoop,
    bound,
    divide,
    initial_value,
    shift,
    times,
)
from nbpatch.training.loop.optimizer_use import OptimizerUse, StepCall, increments
from nbpatch.training.loop.steady_data import check_steady
from nbpatch.training.program import Program


class TurnCounter:
    def __init__(self, program: Program, use: OptimizerUse) -> None:
        self.program, self.use = program, use

    def _bounds(
        self, loops: tuple[Frame, ...], update: StepCall | None
    ) -> list[tuple[Counter, Value]]:
        """Each counter that ends one of these loops, with the number of counts that it allows."""
        tests = [
            (term, False, False)
            for loop in loops
            if is_while(loop)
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
        return [found for test in tests if (found := bound(*test))]

    def _conditions(self, moment: Moment, loop: Frame) -> list[Frame]:
        """The tests in a loop that a moment depends on, and the optimizer steps do not."""
        shared = {frame for update in self.use.sites for frame in update.moment.path}
        return [frame for frame in open_tests(moment, loop) if frame not in shared]

    def _counts_turns(self, counter: Counter) -> bool:
        moments = increments(counter) or []
        if len(moments) != 1 or moments[0].loops[-1] is not counter.loop:
            return False
        return not (self._conditions(moments[0], counter.loop) or self.use.window(moments[0]))

    def turns(self, loop: Frame, update: StepCall | None = None) -> Value:
        exits = (each for each in self.program.trace.exits if loop in each.loops)
        if any(each.moment.live and not open_tests(each.moment, loop) for each in exits):
            return Const(1)
        caps = [
            count
            for counter, count in self._bounds((loop,), update)
            if counter.loop is loop and self._counts_turns(counter)
        ]
        try:
            if is_while(loop):
                is_endless = truth(loop.value) is True
                raise UnboundedLoop(
                    "the `while` loop has no bound", loop.moment.place, endless=is_endless
                )
            count = self._count(loop.value, loop.moment)
        except UnboundedLoop:
            if caps:
                return caps[0]
            raise
        return operate("min", count, caps[0]) if caps else count

    def _count(self, source: Value, moment: Moment) -> Value:
        source = unwrap(source)
        root = source.root
        check_steady(self.program, self.use, source, moment)
        if isinstance(root, Call) and root.short_name == "skip_first_batches" and root.args:
            return self._count(root.args[0], moment)  # the skipped ones were trained on before
        if isinstance(root, Call) and root.name == "itertools.chain" and not root.open:
            counts = [self._count(part, moment) for part in root.args]
            return reduce(lambda a, b: operate("Add", a, b), counts or [Const(0)])
        if isinstance(root, Table) and isinstance(root.node, ast.GeneratorExp) and root.open:
            if not root.mirrors:
                raise UnboundedLoop("the batches are filtered as they come", moment.place)
            return self._count(root.mirrors, moment)
        if isinstance(root, Call) and root.name == "torch.randperm" and root.args:
            return root.args[0]
        listed = as_op(root, "list")
        is_kept = listed and listed.moment and listed.moment.time < self.use.start.time
        if listed and is_kept and isinstance(listed.operands[0].root, Generator):
            return operate("len", source)
        if isinstance(root, Op) and (count := self._count_operation(root, moment)):
            return count
        if isinstance(root, Generator):
            return self._yields(root, source, moment)
        if isinstance(root, Call) and (count := self._pieces(root)):
            return count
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
            raise UnboundedLoop(why_no_length(source), moment.place, loader)
        if root in self.program.trace.len_in_try:
            reason = f"the code allows for {source.text} having no length, and it is external"
            raise UnboundedLoop(reason, moment.place, loader)
        if loader and loader.dataset and loader.is_plain and loader.call.time > self.use.start.time:
            # Made anew in the loop, so it has no name yet where the schedule is set up.
            return divide(operate("len", loader.dataset), loader.batch_size, not loader.drops_last)
        return operate("len", source)

    def _pieces(self, call: Call) -> Value | None:
        """Of `tensor.split(size)`, which is `torch.split(tensor, size)` too."""
        given = [call.receiver, *call.args] if call.receiver else call.args
        is_split = call.name == "torch.split" or (call.receiver and call.short_name == "split")
        if not is_split or len(given) != 2 or "dim" in call.keywords:
            return None
        whole, size = given
        if isinstance(size.known, str) or isinstance(size.root, Table):
            return None
        length = self.program.library.length(whole) or operate("len", whole)
        return divide(length, size, round_up=True)

    def _count_operation(self, op: Op, moment: Moment) -> Value | None:
        if op.name == "range":
            start, stop, stride = op.operands
            first = initial_value(start).number
            span = shift(stop, -first) if isinstance(first, int) else operate("Sub", stop, start)
            if first is None and not counters(start):
                # It resumes from an unresolved step, and runs to an end or for a count.
                added = as_op(stop, "Add")
                more = [each for each in added.operands if not same(each, start)] if added else []
                span = more[0] if len(more) == 1 else stop
            return _full_batches(self.program, span, stride) or divide(span, stride, round_up=True)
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


def is_while(loop: Frame) -> bool:
    return isinstance(loop.moment.statement, ast.While)


def _full_batches(program: Program, length: Value, size: Value) -> Value | None:
    """The `n` of `len(data[: n * size])`, where `n = len(data) // size`."""
    measured = as_op(length, "len")
    cut = as_op(measured.operands[0], "item") if measured else None
    bounds = as_op(cut.operands[1], "slice") if cut else None
    if not (cut and bounds) or any(each.known is not None for each in bounds.operands[::2]):
        return None
    data = cut.operands[0]
    count = operate("FloorDiv", program.library.length(data) or operate("len", data), size)
    return count if same(bounds.operands[1], operate("Mult", count, size)) else None
