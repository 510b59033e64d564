"""Making a loop that steps on every batch step once in a window of batches."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Call, NewLiteral, Value
from nbpatch.change.constants import assignment
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import InsertionPoint, above_all
from nbpatch.change.placement import span_of
from nbpatch.change.schedule.shorten import lengths_of, shorten
from nbpatch.edit.edits import ReplaceWord, Wrap
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.counts import UnboundedLoop
from nbpatch.training.loop.gate import gate_of
from nbpatch.training.loop.length import StepCounter
from nbpatch.training.loop.schedules import schedulers_of, ticks_of
from nbpatch.training.loop.structure import (
    apart_from,
    epoch_loop,
    index_of,
    loops_of,
    takes_turns,
)
from nbpatch.training.loop.training_loop import TrainingLoop, backpropagated

PART_OF_A_STEP = ("zero_grad", "update_parameters")


class Accumulator:
    def __init__(self, training: TrainingLoop, editor: Editor) -> None:
        self.training, self.editor = training, editor
        self.loop = loops_of(training)[-1]
        # A loop over phases is traced once for each, and only one of them trains.
        self.passes = [call for call in training.all_backwards if not self._is_rerun(call.moment)]
        self.measure = StepCounter(training.program, training.uses[0])

    def add(self, size: NewLiteral) -> None:
        self._check()
        try:
            turns = self.measure.turns(self.loop, self.training.uses[0].main)
        except UnboundedLoop as unbounded:
            raise self._refusal(f"{unbounded.reason}, so its last window cannot be told") from None
        at, editor = self.loop.moment, self.editor
        writer = editor.writer(at, literals=True)
        count = writer.code(turns)
        if not count:
            raise self._refusal("the number of its batches has no name here")
        editor.require_imports(writer)
        count = f"({count})" if re.search(r" [-+] ", count) else count
        name = self._define(size)
        index, number = self._index()
        window = editor.fresh_name("window_size")
        whole = f"({index})" if " " in index else index
        editor.before(
            self._first_pass(),
            "# The last window may be shorter than the others.\n"
            f"{window} = min({name}, {count} - {whole} // {name} * {name})",
        )
        for backward in self.passes:
            loss = backpropagated(backward)
            assert isinstance(loss.node, ast.expr)
            text = ast.unparse(loss.node)
            text = f"({text})" if isinstance(loss.node, ast.BinOp | ast.IfExp) else text
            editor.replace(loss, f"{text} / {window}")
        opens = f"if {whole} % {name} == 0:"
        closes = f"if {f'({number})' if ' ' in number else number} % {name} == 0"
        self._wrap(opens, f"{closes} or {number} == {count}:")
        for use, schedule in zip(self.training.uses, self.training.schedules, strict=True):
            measure = StepCounter(self.training.program, use)
            shorten(schedule, measure, turns, NewLiteral(size.known, name), editor)

    def _is_rerun(self, moment: Moment) -> bool:
        twins = (each for each in moment.loops if each is not self.loop)
        is_twin = any(each.moment.statement is self.loop.moment.statement for each in twins)
        return is_twin and not moment.live

    def _refusal(self, why: str) -> Refusal:
        return Refusal(
            "cannot make this loop accumulate gradients",
            self.loop.moment.place,
            why,
            "Make the change by hand.",
        )

    def _check(self) -> None:
        training, statement = self.training, self.loop.moment.statement
        moments = [
            *(c.moment for c in self.passes),
            *(s.update.moment for s in training.clipping.sites),
        ]
        moments = [moment for moment in moments if not self._is_rerun(moment)]
        if not isinstance(statement, ast.For):
            raise self._refusal("it is no `for` loop")
        if epoch_loop(training) is self.loop:
            raise self._refusal("each of its steps already sees all of the data")
        if takes_turns(training):
            raise self._refusal("its optimizers take turns, on different losses")
        if any(moment.scope is not self.loop.moment.scope for moment in moments):
            raise self._refusal("the step is in a function that does not know the batch's number")
        if any(moment.loops[-1:] != (self.loop,) for moment in moments):
            raise self._refusal("there are backward passes or steps in other loops")
        if any(
            site.update.call.args and not site.update.scaler for site in training.clipping.sites
        ):
            raise self._refusal("the step takes a closure")
        use = training.uses[0]
        gate = gate_of(training.program, use, use.main)
        if use.window(use.main.moment) or gate.thresholds or gate.unaccounted:
            raise self._refusal("it trains on some of its turns only")
        clears = [call.time for call in training.program.calls("zero_grad") if call.moment.live]
        first, last = training.backwards[0].time, training.backwards[-1].time
        if any(first < time < last for time in clears):
            raise self._refusal("it clears the gradients between two backward passes")
        if any(isinstance(node, ast.Continue) for node in ast.walk(statement)):
            raise self._refusal("a `continue` could pass over the end of a window")
        if not any(self.loop in call.moment.path for call in training.program.calls("zero_grad")):
            raise self._refusal("it is not seen to clear its gradients")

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
        stored = _stored(at.statement.body)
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

    def _first_pass(self) -> Moment:
        first = self.passes[0].moment
        return first.at_depth(min(first.shared_depth(call.moment) for call in self.passes))

    def _wrap(self, opens: str, closes: str) -> None:
        first, unit = self.passes[0], self.loop.moment.unit
        headers: dict[ast.stmt, str] = {}
        for call in self._step_calls():
            top = apart_from(call.moment, [each.moment for each in self.passes])
            clears_first = call.short_name == "zero_grad" and not any(
                each.time < call.time and not each.moment.excludes(call.moment)
                for each in self.passes
            )
            headers[top.statement] = opens if clears_first else closes
        for block in {id(block): block for block in map(unit.block, list(headers))}.values():
            self._extend(block, headers, closes)
            for header, group in groupby(block, headers.get):
                if header:
                    self.editor.add(first.moment, Wrap(span_of(first.moment, list(group)), header))

    def _step_calls(self) -> Iterator[Call]:
        program, sites = self.training.program, self.training.clipping.sites
        scalers = {root for s in sites if s.update.scaler for root in s.update.scaler.alternatives}
        calls = [call for site in sites for call in (site.update.call, *site.clips, *site.unscales)]
        calls += program.calls(*PART_OF_A_STEP)
        calls += [
            call
            for call in program.calls("update")
            if call.receiver and scalers.intersection(call.receiver.alternatives)
        ]
        for use in self.training.uses:
            calls += ticks_of(program, schedulers_of(program, use))
        return (call for call in calls if self.loop in call.moment.path)

    def _extend(self, block: list[ast.stmt], headers: dict[ast.stmt, str], closes: str) -> None:
        """Take in what reads the gradients ahead of the step, and what reads the step's results."""
        sites = self.training.clipping.sites
        passed = {call.moment.statement for call in self.passes}
        steps = {site.update.moment.statement for site in sites}
        words = "|".join(["grad", *(rf"\b{re.escape(s.update.optimizer.text)}\b" for s in sites)])
        has_gradients, made = False, set[str]()
        for statement in block:
            inner = set(ast.walk(statement))
            reads = {node.id for node in inner if isinstance(node, ast.Name)}
            if inner & passed:
                has_gradients = not inner & steps
                continue
            if made & reads or (has_gradients and re.search(words, ast.unparse(statement))):
                headers.setdefault(statement, closes)
            if headers.get(statement) == closes:
                made |= _stored([statement])
            has_gradients = has_gradients and not inner & steps


def warn_of_step_limit(max_steps: Value, editor: Editor) -> None:
    if max_steps.number is None or max_steps.number > 0:
        editor.warn(
            max_steps.place,
            "max_steps counts optimizer steps, so the run now reads another amount of data. "
            "Scale it to keep the amount.",
        )


def _stored(block: list[ast.stmt]) -> set[str]:
    """The variables that these statements assign, leaving out those of comprehensions."""
    nodes = [node for statement in block for node in ast.walk(statement)]
    own = {
        n for each in nodes if isinstance(each, ast.comprehension) for n in ast.walk(each.target)
    }
    names = (node for node in nodes if isinstance(node, ast.Name) and node not in own)
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _bracketed(target: ast.Tuple) -> bool:
    return (target.end_lineno, target.end_col_offset) > (
        target.elts[-1].end_lineno,
        target.elts[-1].end_col_offset,
    )


def _plus(name: str, amount: int) -> str:
    return f"{name} {'+' if amount > 0 else '-'} {abs(amount)}" if amount else name
