"""Making a loop that steps on every batch step once in a window of batches.

Where each turn trains and their number is known, windows go by the loop's index and end with the
epoch. Anywhere else they go by a new count of the batches that were trained on.
"""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from nbpatch.analysis.loops import unwrap
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import NewLiteral, Value, as_op
from nbpatch.change.constants import assignment
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import InsertionPoint, above_all, same_module
from nbpatch.change.schedule.shorten import lengths_of, shorten
from nbpatch.change.turn import Turn, stored_names
from nbpatch.edit.edits import ReplaceWord
from nbpatch.training.loop.conditions import is_fixed, open_tests
from nbpatch.training.loop.counts import UnboundedLoop
from nbpatch.training.loop.gate import gate_of
from nbpatch.training.loop.length import StepCounter
from nbpatch.training.loop.structure import draws_batches, index_of, takes_turns
from nbpatch.training.loop.training_loop import TrainingLoop
from nbpatch.training.loop.turns import is_while


class Accumulator:
    def __init__(self, training: TrainingLoop, editor: Editor) -> None:
        self.training, self.editor, self.use = training, editor, training.uses[0]
        self.turns = [Turn(training, each.moment.loops[-1], editor) for each in self.use.phases]
        self.turn, self.loop = self.turns[0], self.turns[0].loop

    def add(self, size: NewLiteral) -> None:
        self._check()
        batches, name = self._batches(), self._define(size)
        if batches:
            self._by_index(name, batches)
        else:
            self._by_count(name)
        for use, schedule in zip(self.training.uses, self.training.schedules, strict=True):
            measure = StepCounter(self.training.program, use)
            shorten(schedule, measure, batches, NewLiteral(size.known, name), self.editor)

    def _check(self) -> None:
        training, refusal = self.training, self.turn.refusal
        sites = training.clipping.sites
        if takes_turns(training):
            raise refusal("its optimizers take turns, on different losses")
        moments = [*(c.moment for c in training.all_backwards), *(s.update.moment for s in sites)]
        loops = [(turn.loop,) for turn in self.turns]
        if any(each.loops[-1:] not in loops and not self._is_rerun(each) for each in moments):
            raise refusal("there are backward passes or steps in other loops")
        if any(site.update.call.args and not site.update.scaler for site in sites):
            raise refusal("the step takes a closure")
        for turn, update in zip(self.turns, self.use.phases, strict=True):
            loop, passes = turn.loop, [call.time for call in turn.passes if call.moment.live]
            is_bare = is_while(loop) or as_op(unwrap(loop.value), "range")
            is_only = not self.use.loops(update.moment)[1:]
            if not passes or len({moment.scope for moment in turn.moments}) > 1:
                raise turn.refusal("its backward pass and its step are in different functions")
            if is_only and is_bare and not draws_batches(training, loop):
                raise turn.refusal("each of its steps already sees all of the data")
            if self.use.window(update.moment):
                raise turn.refusal("it trains on some of its turns only")
            clears = [c for c in training.program.calls("zero_grad") if loop in c.moment.path]
            if any(passes[0] < call.time < passes[-1] and call.moment.live for call in clears):
                raise turn.refusal("it clears the gradients between two backward passes")
            if not clears:
                raise turn.refusal("it is not seen to clear its gradients")

    def _is_rerun(self, moment: Moment) -> bool:
        """A loop over phases is traced once for each, and only one of them trains."""
        heads = {turn.loop.moment.statement for turn in self.turns}
        return not moment.live and any(each.moment.statement in heads for each in moment.loops)

    def _batches(self) -> Value | None:
        """How many an epoch has, if the loop's index counts them."""
        at, program = self.loop.moment, self.training.program
        gate = gate_of(program, self.use, self.use.main)
        if self.turns[1:] or not isinstance(at.statement, ast.For):
            return None
        if gate.thresholds or gate.unaccounted or self.turn.first_pass.scope is not at.scope:
            return None
        if any(isinstance(node, ast.Continue) for node in ast.walk(at.statement)):
            return None
        try:
            count = StepCounter(program, self.use).turns(self.loop, self.use.main)
        except UnboundedLoop:
            return None
        return count if self.editor.writer(at, literals=True).code(count) else None

    def _by_index(self, size: str, batches: Value) -> None:
        editor = self.editor
        writer = editor.writer(self.loop.moment, literals=True)
        count = writer.code(batches) or ""
        editor.require_imports(writer)
        count = f"({count})" if re.search(r" [-+] ", count) else count
        index, number = self._index()
        window = editor.fresh_name("window_size")
        whole = f"({index})" if " " in index else index
        editor.before(
            self.turn.first_pass,
            "# The last window may be shorter than the others.\n"
            f"{window} = min({size}, {count} - {whole} // {size} * {size})",
        )
        self.turn.divide_losses(window)
        closes = f"if {f'({number})' if ' ' in number else number} % {size} == 0"
        self.turn.wrap(f"if {whole} % {size} == 0:", f"{closes} or {number} == {count}:")

    def _by_count(self, size: str) -> None:
        editor, start = self.editor, self.use.start
        count = editor.fresh_name("batches_trained")
        places = [start, *(turn.first_pass for turn in self.turns)]
        if len({each.scope for each in places}) > 1:
            for place in places:
                self._share(count, place)
        editor.before(start, f"{count} = 0")
        for turn in self.turns:
            self._check_countable(turn)
            editor.before(turn.first_pass, f"{count} += 1")
            turn.divide_losses(size)
            header = f"if {count} % {size} == 0:"
            turn.wrap(header, header)
        editor.warn(
            self.loop.moment.place,
            "the windows go by a count of all the batches that train. If the run's last one is "
            "not full, it takes no step.",
        )

    def _check_countable(self, turn: Turn) -> None:
        program, first = self.training.program, turn.first_pass
        if any(call.time > first.time for call in turn.early_clears()):
            raise turn.refusal("it clears the gradients in the branch that works them out")
        step = turn.sites[-1].update.moment
        shared = {frame for call in turn.passes for frame in call.moment.path}
        tests = (test.value for test in open_tests(step, turn.loop) if test not in shared)
        skips = (each.live and first.time < each.time < step.time for each in program.trace.skips)
        if any(skips) or not all(is_fixed(test, turn.loop) for test in tests):
            raise turn.refusal("it may pass over a step whose gradients are worked out")
        heads = {each.loop.moment.statement for each in self.turns}
        for call in program.calls("zero_grad"):
            is_inside = any(loop.moment.statement in heads for loop in call.moment.loops)
            if call.moment.live and self.use.during(call.moment) and not is_inside:
                raise turn.refusal("it also clears the gradients between epochs, within a window")
        nodes = {call.node for call in turn.passes}
        for call in program.calls("backward"):
            is_early = call.time < self.use.start.time and not call.moment.loops
            if call.node in nodes and call.moment.live and is_early:
                raise turn.refusal("its step is also taken before the loop")

    def _share(self, name: str, place: Moment) -> None:
        """Declare it global, at the top of the function that holds a place."""
        if not same_module(place.unit, self.use.start.unit):
            raise self.turn.refusal("its step is in another file")
        node: ast.AST | None = place.statement
        while node and not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node = place.unit.parents.get(node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            top = node.body[ast.get_docstring(node) is not None]
            self.editor.before(replace(place, statement=top), f"global {name}")

    def _define(self, size: NewLiteral) -> str:
        """The window's size gets a name, above both the loop and the schedule that count on it."""
        hops = (
            hop
            for schedule in self.training.schedules
            for v in lengths_of(schedule)
            for hop in v.hops()
        )
        users = [
            self.loop.moment,
            *(
                h.moment
                for h in hops
                if h.moment and self.editor.program.is_editable(h.moment.unit)
            ),
        ]
        top = above_all([InsertionPoint.beside(moment, "before") for moment in users]).anchor
        earliest = replace(top, time=min(moment.time for moment in users))
        if name := self.editor.constant(size, earliest):
            return name
        name = self.editor.fresh_name(size.label)
        self.editor.before(top, f"{assignment(name, size)}\n\n")
        return name

    def _index(self) -> tuple[str, str]:
        """The batch's number from 0, and from 1."""
        at = self.loop.moment
        assert isinstance(at.statement, ast.For)
        found = index_of(self.loop)
        start = found[1].start.number if found else None
        stored = stored_names(at.statement.body)
        if found and isinstance(start, int) and found[0] != "_" and found[0] not in stored:
            return _plus(found[0], -start), _plus(found[0], 1 - start)
        name = self.editor.fresh_name("batch_index")
        target, source = at.statement.target, at.statement.iter
        text = ast.get_source_segment(at.unit.source, target) or ""
        text = f"({text})" if isinstance(target, ast.Tuple) and not _bracketed(target) else text
        self.editor.add(at, ReplaceWord(at.unit.span(target), f"{name}, {text}"))
        listed = ast.get_source_segment(at.unit.source, source)
        self.editor.add(at, ReplaceWord(at.unit.span(source), f"enumerate({listed})"))
        return name, f"{name} + 1"


def warn_of_step_limit(max_steps: Value, editor: Editor) -> None:
    if max_steps.number is None or max_steps.number > 0:
        editor.warn(
            max_steps.place,
            "max_steps counts optimizer steps, so the run now reads another amount of data. "
            "Scale it to keep the amount.",
        )


def _bracketed(target: ast.Tuple) -> bool:
    return (target.end_lineno, target.end_col_offset) > (
        target.elts[-1].end_lineno,
        target.elts[-1].end_col_offset,
    )


def _plus(name: str, amount: int) -> str:
    return f"{name} {'+' if amount > 0 else '-'} {abs(amount)}" if amount else name
