"""One turn of a training loop, parted into what each batch does and what each step does."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import groupby

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.values import Call
from nbpatch.change.editor import Editor
from nbpatch.change.placement import span_of
from nbpatch.edit.edits import Wrap
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.schedules import schedulers_of, ticks_of
from nbpatch.training.loop.structure import apart_from
from nbpatch.training.loop.training_loop import TrainingLoop, backpropagated

PART_OF_A_STEP = ("zero_grad", "update_parameters")


class Turn:
    def __init__(self, training: TrainingLoop, loop: Frame, editor: Editor) -> None:
        self.training, self.loop, self.editor = training, loop, editor
        self.passes = [call for call in training.all_backwards if loop in call.moment.path]
        self.sites = [site for site in training.clipping.sites if loop in site.update.moment.path]

    @property
    def moments(self) -> list[Moment]:
        return [*(call.moment for call in self.passes), *(s.update.moment for s in self.sites)]

    @property
    def first_pass(self) -> Moment:
        first = self.passes[0].moment
        return first.at_depth(min(first.shared_depth(call.moment) for call in self.passes))

    def refusal(self, why: str) -> Refusal:
        what = "cannot make this loop accumulate gradients"
        return Refusal(what, self.loop.moment.place, why, "Make the change by hand.")

    def divide_losses(self, divisor: str) -> None:
        for backward in self.passes:
            loss = backpropagated(backward)
            assert isinstance(loss.node, ast.expr)
            text = ast.unparse(loss.node)
            text = f"({text})" if isinstance(loss.node, ast.BinOp | ast.IfExp) else text
            self.editor.replace(loss, f"{text} / {divisor}")

    def early_clears(self) -> list[Call]:
        """Those that come ahead of the backward pass."""
        return [
            call
            for call in self._step_calls()
            if call.short_name == "zero_grad"
            and not any(
                each.time < call.time and not each.moment.excludes(call.moment)
                for each in self.passes
            )
        ]

    def wrap(self, opens: str, closes: str) -> None:
        """Put the early clears under the header `opens`, and the rest of a step under `closes`."""
        headers: dict[ast.stmt, str] = {}
        blocks: dict[int, tuple[Moment, list[ast.stmt]]] = {}
        early = self.early_clears()
        for call in self._step_calls():
            top = apart_from(call.moment, [each.moment for each in self.passes])
            headers[top.statement] = opens if call in early else closes
            block = top.unit.block(top.statement)
            blocks[id(block)] = top, block
        for top, block in blocks.values():
            self._extend(block, headers, closes)
            for header, group in groupby(block, headers.get):
                if header:
                    self.editor.add(top, Wrap(span_of(top, list(group)), header))
        wrapped = (node for statement in headers for node in ast.walk(statement))
        if any(isinstance(node, ast.Continue | ast.Return) for node in wrapped):
            raise self.refusal("a `continue` or `return` is tied to its step")

    def _step_calls(self) -> Iterator[Call]:
        program, sites = self.training.program, self.sites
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
        sites = self.sites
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
                made |= stored_names([statement])
            has_gradients = has_gradients and not inner & steps


def stored_names(block: list[ast.stmt]) -> set[str]:
    """The variables that these statements assign, leaving out those of comprehensions."""
    nodes = [node for statement in block for node in ast.walk(statement)]
    own = {
        n for each in nodes if isinstance(each, ast.comprehension) for n in ast.walk(each.target)
    }
    names = (node for node in nodes if isinstance(node, ast.Name) and node not in own)
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
