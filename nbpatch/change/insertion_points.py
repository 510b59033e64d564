"""The named places of a run, as the statements that new code goes beside."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nbpatch.analysis.moments import Frame, Moment, Unit
from nbpatch.analysis.values import Call
from nbpatch.change.placement import after_update
from nbpatch.edit.edits import Span
from nbpatch.model.errors import Refusal
from nbpatch.notebook.code import parse_cell
from nbpatch.training.loop.structure import (
    StepGroup,
    apart_from,
    epoch_loop,
    loops_of,
    models_of,
    step_groups,
)
from nbpatch.training.loop.training_loop import TrainingLoop
from nbpatch.training.run import Run
from nbpatch.training.seeds import TORCH_PACKAGES

Position = tuple[int, ...]


@dataclass(eq=False)
class InsertionPoint:
    """New code goes on one `side` of the statement at `anchor`, and sees the names of `names_at`.

    `preamble` has to run before the code, and `test` has to hold for it.
    """

    anchor: Moment
    side: Literal["before", "after"]
    names_at: Moment
    step_group: StepGroup | None = None
    backward: Call | None = None
    preamble: tuple[str, ...] = ()
    test: str = ""

    @property
    def start(self) -> Span:
        """Where the new code will start."""
        span = self.anchor.span
        is_after = self.side == "after"
        return replace(span, line=span.end_line, column=span.end_column) if is_after else span

    @classmethod
    def beside(cls, moment: Moment, side: Literal["before", "after"]) -> InsertionPoint:
        later = replace(moment, time=max(moment.time, moment.end))
        return cls(moment, side, moment if side == "before" else later)


def insertion_points(run: Run, place: str) -> list[InsertionPoint]:
    """One for each time that the place is reached in the trace; several may share a statement."""
    if place == "start":
        return [
            after_imports(run, TORCH_PACKAGES)
            or InsertionPoint.beside(run.moment.at_depth(0), "before")
        ]
    if place in ("setup", "end"):
        return [InsertionPoint.beside(run.moment, "before" if place == "setup" else "after")]
    loop = run.own_loop()
    if place.endswith("backward"):
        side: Literal["before", "after"] = "before" if place.startswith("before") else "after"
        return [
            replace(InsertionPoint.beside(call.moment, side), backward=call)
            for call in loop.all_backwards
        ]
    if place == "after-step":
        return _after_steps(loop)
    if place in ("gradients", "before-step"):
        return [_before_step(run, each, place == "gradients") for each in step_groups(loop)]
    frame = _epochs(loop) if place.endswith("epoch") else loops_of(loop)[0]
    return [_in_turn(loop, frame, at_end=place.startswith("end"))]


def once_for_the_model(run: Run) -> InsertionPoint:
    """Before training, and outside the loops that make a new optimizer for the same model."""
    models = models_of(run.optimizers) if run.loop else run.models
    made = max((m.root.moment.time for m in models if m.root.moment), default=run.moment.time)
    loops = (f.moment for f in run.moment.path if f.kind in ("loop", "turn"))
    outside = (at for at in loops if made < at.time and at.unit.module == run.moment.unit.module)
    return InsertionPoint.beside(next(outside, run.moment), "before")


def after_imports(run: Run, packages: Sequence[str]) -> InsertionPoint | None:
    """Below the first group of top-level imports that has one of these packages."""
    top = run.moment.at_depth(0)
    for unit in run.program.trace.units:
        if not run.program.is_editable(unit) or unit.cell > top.unit.cell:
            continue
        last = None
        for node in unit.tree.body:
            if unit is top.unit and node.lineno >= top.statement.lineno:
                break
            if isinstance(node, ast.Import | ast.ImportFrom):
                last = node if last or set(packages) & _packages(node) else None
            elif last:
                break
        if last and same_module(unit, top.unit):
            moment = Moment(unit, last, top.scope, (), top.time, live=True)
            return InsertionPoint(moment, "after", replace(moment, time=_imported_at(moment)))
    return None


def _imported_at(imports: Moment) -> int:
    """When the top level has its last import up to here. Imports leave no moment of their own."""
    here = (imports.unit.cell, imports.statement.lineno)
    entries = (entry for history in imports.scope.history.values() for entry in history)
    bound = ((time, value.moment) for time, value in entries if value and value.moment)
    return max(
        (time for time, at in bound if (at.unit.cell, at.statement.lineno) == here), default=0
    )


def same_module(first: Unit, second: Unit) -> bool:
    """A `%%writefile` cell does not see the notebook's names, nor the notebook its names."""
    return len({(u.module, parse_cell(u.source).written_file) for u in (first, second)}) == 1


def _packages(node: ast.Import | ast.ImportFrom) -> set[str]:
    names = (
        [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
    )
    return {name.partition(".")[0] for name in names}


def above_all(users: Sequence[InsertionPoint]) -> InsertionPoint:
    """At the top level, above the first statement that holds one of these spots."""

    def outermost(moment: Moment) -> Moment:
        statement: ast.AST = moment.statement
        while not isinstance(parent := moment.unit.parents[statement], ast.Module):
            statement = parent
        assert isinstance(statement, ast.stmt)
        return replace(moment, statement=statement, scope=moment.scope.module, path=())

    tops = (outermost(point.anchor) for point in users)
    return InsertionPoint.beside(
        min(tops, key=lambda top: (top.unit.cell, top.statement.lineno)), "before"
    )


def _before_step(run: Run, step_group: StepGroup, unclipped: bool) -> InsertionPoint:
    step = step_group.moment
    clips = [clip for site in step_group.sites for clip in site.clips] if unclipped else []
    # A clip of each micro-batch is no sign that the gradients are complete.
    tops = (apart_from(clip.moment, [step]) for clip in clips)
    anchor = next((top for top in tops if top.statement in step.unit.block(step.statement)), step)
    unscale = []
    for site in step_group.sites:
        if site.update.scaler and not site.unscales:
            unscale.append(f"{site.update.scaler.text}.unscale_({site.update.optimizer.text})")
        elif site.unscales and site.unscales[-1].time > anchor.time:
            raise Refusal(
                "the gradients are still scaled where they are clipped",
                anchor.place,
                "unscale_ comes later",
                "Apply clip-grad-norm first.",
            )
    is_unscaled = step_group.sites[0].clips and not unclipped
    accelerator = run.own_loop().accelerator
    if accelerator and run.setting("precision").value == "fp16" and not is_unscaled:
        raise Refusal(
            "the gradients are scaled inside accelerate",
            accelerator.place,
            "in fp16, accelerate unscales them itself, and skips an overflow",
            "Use bf16, or leave it be.",
        )
    return InsertionPoint(
        anchor,
        "before",
        anchor,
        step_group,
        step_group.backward,
        tuple(unscale),
        step_group.waits_for,
    )


def _after_steps(training: TrainingLoop) -> list[InsertionPoint]:
    ends: dict[object, InsertionPoint] = {}
    found = [pair for use in training.uses for pair in after_update(use)]
    for update, moment in sorted(found, key=lambda pair: pair[0].call.time):
        step_group = next(
            each
            for each in step_groups(training)
            if any(site.update is update for site in each.sites)
        )
        names_at = replace(moment, time=max(moment.end, update.call.time))
        ends[step_group.backward, moment.path] = InsertionPoint(
            moment, "after", names_at, step_group, step_group.backward, test=step_group.waits_for
        )
    return list(ends.values())


def _epochs(training: TrainingLoop) -> Frame:
    if loop := epoch_loop(training):
        return loop
    raise Refusal(
        "the run has no epochs",
        training.place,
        "its one loop takes a new batch for each step",
        "Put it in a loop over epochs, or make the change by hand.",
    )


def _in_turn(training: TrainingLoop, loop: Frame, at_end: bool) -> InsertionPoint:
    outer = loop.moment
    assert isinstance(outer.statement, ast.For | ast.AsyncFor | ast.While)
    statement = outer.statement.body[-1 if at_end else 0]
    moment = replace(outer, statement=statement, path=(*outer.path, loop))
    if not at_end:
        return InsertionPoint(moment, "before", moment)
    return InsertionPoint(
        moment, "after", replace(moment, time=outer.end), backward=training.backwards[-1]
    )


def surroundings(point: InsertionPoint, runs: Sequence[Run]) -> Iterator[list[ast.stmt]]:
    """The rows of statements that no backward pass, step or edge of a loop parts from the spot."""
    unit, anchor = point.anchor.unit, point.anchor.statement
    pivot = (*_start(anchor), -1) if point.side == "before" else (*_end(anchor), 1)
    marks = [mark for run in runs for mark in _landmarks(run, unit)]
    outer: ast.AST = anchor
    while outer in unit.parents:
        if isinstance(outer := unit.parents[outer], ast.FunctionDef | ast.AsyncFunctionDef):
            marks += [(*_start(outer), 0), (*_end(outer), 0)]
    low = max((mark for mark in marks if mark < pivot), default=(0,))
    high = min((mark for mark in marks if mark > pivot), default=(len(unit.lines) + 1,))
    for block in blocks(unit.tree):
        first, last = (*_start(block[0]), -1), (*_end(block[-1]), 1)
        if not first <= pivot <= last and any(first < mark < last for mark in marks):
            continue  # what is in there goes with that other place
        yield [statement for statement in block if low < (*_start(statement), 0) < high]


def blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    for node in ast.walk(tree):
        for name in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, name, None), list) and block:
                yield block


def _landmarks(run: Run, unit: Unit) -> Iterator[Position]:
    moments = [run.moment]
    if run.loop:
        steps = [site.update.moment for site in run.loop.clipping.sites]
        moments += [*steps, *(call.moment for call in run.loop.all_backwards)]
        moments += [loop.moment for step in steps for loop in step.loops]
    for moment in moments:
        if moment.unit is unit:
            yield (*_start(moment.statement), 0)
            yield (*_end(moment.statement), 0)


def _start(statement: ast.stmt) -> Position:
    return statement.lineno, 0, statement.col_offset


def _end(statement: ast.stmt) -> Position:
    # Of the statements that end on one line, the outermost ends last.
    return statement.end_lineno or statement.lineno, 1, -statement.col_offset
