"""Mends for a hand-written loop whose statements are missing, or in the wrong place."""

from __future__ import annotations

import ast

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Value
from nbpatch.faults.fragment import LOOPS, Fragment
from nbpatch.faults.optimizer_steps import OptimizerStep, optimizer_steps
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch


def step_around(patch: Patch, at: Fragment) -> OptimizerStep:
    """The optimizer step that is this call, or that shares the most of its loops."""
    steps = optimizer_steps(patch.code)
    own = [each for each in steps if each.call.node is at.node]
    moments = [call.moment for call in patch.code.traced(at)]
    moments += [
        m for m, _ in patch.code.program.trace.assignments if m.statement is at.statement.node
    ]
    near = [
        each
        for each in steps
        if any(each.loops[:1] == each.loops_at(moment)[:1] != () for moment in moments)
        or any(Fragment.run_at(loop.moment).holds(at) for loop in each.loops)
    ]
    if not (own or near or len(steps) == 1):
        patch.refuse(at, "the optimizer step that goes with this is unresolved")
    return (own or near or steps)[0]


def name_at(patch: Patch, value: Value, moment: Moment, what: str) -> str:
    if not (name := CodeWriter(moment).name(value)):
        patch.refuse(Fragment.run_at(moment), f"the {what} has no name here")
    return name


def complete_call(patch: Patch, loop: Fragment, method: str) -> bool:
    """`optimizer.step` without its brackets does nothing."""
    bare = [
        each
        for each in loop.walk()
        if isinstance(each.node, ast.Attribute) and each.node.attr == method
        if each.parent and isinstance(each.parent.node, ast.Expr)
    ]
    for each in bare:
        patch.surround(each, "", "()")
    return bool(bare)


def after_step(step: OptimizerStep) -> Fragment:
    """The step's statement, or the `scaler.update()` that belongs to it."""
    statement = Fragment.run_at(step.call.moment)
    following = statement.block[statement.block.index(statement) + 1 :][:1]
    scaler = step.call.receiver if step.call.receiver is not step.named else None
    is_update = scaler and following and following[0].text == f"{scaler.text}.update()"
    return following[0] if is_update else statement


def first_backward(step: OptimizerStep) -> Fragment | None:
    """The first backward pass for this step, if all of them stand in the step's own block."""
    since = max(
        (each.time for each in step.during("step") if each.time < step.backward.time), default=0
    )
    passes = [each for each in step.during("backward") if since < each.time < step.call.time]
    is_plain = passes and all(each.moment.path == step.call.moment.path for each in passes)
    return Fragment.run_at(passes[0].moment) if is_plain else None


def clear_gradients(patch: Patch, at: Fragment, options: Options) -> None:
    if not _is_traced(patch, at):
        return _clear_after(patch, at)
    step = step_around(patch, at)
    if not step.loops:
        patch.refuse(at, "this step is in no loop")
    if any(step.clears(c) and step.loops[-1] in c.moment.path for c in step.during("zero_grad")):
        return None
    if complete_call(patch, at.enclosing(*LOOPS, ast.FunctionDef) or at, "zero_grad"):
        return None
    code = f"{name_at(patch, step.named, step.call.moment, 'optimizer')}.zero_grad()"
    # Under accumulation, only the place after the step is right.
    if backward := first_backward(step):
        return patch.insert("before", backward, code)
    return patch.insert("after", after_step(step), code)


def _is_traced(patch: Patch, at: Fragment) -> bool:
    """False under Lightning's manual optimization, where the framework hands the optimizer out."""
    return bool(optimizer_steps(patch.code)) or not at.function


def _clear_after(patch: Patch, step: Fragment) -> None:
    assert step.function
    if "zero_grad" not in called_names(step.function):
        if not step.receiver or step.argument("optimizer", 0):
            patch.refuse(step, "the optimizer that this steps is unresolved")
        patch.insert("after", step, f"{step.receiver.text}.zero_grad()")


def _move_after_next_step(patch: Patch, at: Fragment) -> None:
    later = at.block[at.block.index(at.statement) + 1 :]
    calls = [each for each in later if called_names(each) & {"step", "backward", "manual_backward"}]
    if calls and "step" in called_names(calls[0]):
        patch.move([at.statement], "after", calls[0])


def move_statement(patch: Patch, at: Fragment, place: str) -> None:
    """Move the statement of a call, with an `if` that guards nothing else."""
    if place == "after-step" and not _is_traced(patch, at):
        return _move_after_next_step(patch, at)
    step, statement = step_around(patch, at), at.statement
    while (guard := statement.parent) and isinstance(guard.node, ast.If):
        if guard.node.body != [statement.node] or guard.node.orelse:
            break
        statement = guard
    if place == "end-of-epoch":
        return _move_after_batches(patch, step, statement, at)
    beside = after_step(step) if place == "after-step" else first_backward(step)
    if not beside or beside.function != statement.function or beside.unit is not statement.unit:
        patch.refuse(at, f"the place {place} is not in the same function")
    if beside in statement.block and (statement.place > beside.place) == (place == "after-step"):
        return None
    rest = [each for each in beside.block if each != statement]
    if at.called_name == "zero_grad" and any(each.text == statement.text for each in rest):
        return patch.remove(statement)
    return patch.move([statement], "after" if place == "after-step" else "before", beside)


def _move_after_batches(
    patch: Patch, step: OptimizerStep, statement: Fragment, at: Fragment
) -> None:
    traced = [
        call for call in patch.code.traced(at) if step.loops and step.loops[-1] in call.moment.path
    ]
    if not traced:
        return None
    if len(step.loops) < 2:
        patch.refuse(
            at,
            "the run has a single loop, and so no end of an epoch",
            "Size the schedule in steps.",
        )
    batches = Fragment.run_at(step.loops[-1].moment)
    if batches.holds(statement):
        return patch.move([statement], "after", batches)
    if traced[0].arguments or not traced[0].receiver:
        patch.refuse(at, "its arguments belong to a function that runs for each batch")
    patch.remove(statement)
    owner = name_at(patch, traced[0].receiver, step.loops[-1].moment, "object that this calls")
    return patch.insert("after", batches, f"{owner}.{at.called_name}()")


def called_names(statement: Fragment) -> set[str]:
    return {each.called_name for each in statement.walk()} - {""}
