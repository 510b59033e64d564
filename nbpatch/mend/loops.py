"""Mends for a hand-written loop whose statements are missing, or in the wrong place."""

from __future__ import annotations

import ast

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Value
from nbpatch.faults.fragment import LOOPS, Fragment
from nbpatch.faults.modes import stuck_in_eval, switches_on
from nbpatch.faults.optimizer_steps import OptimizerStep, optimizer_steps
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch

_UPDATING = ("backward", "step", "zero_grad", "unscale_", "clip_grad_norm_", "clip_grad_value_")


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
    step = step_around(patch, at)
    if not step.loops:
        patch.refuse(at, "this step is in no loop")
    if any(step.clears(c) and step.loops[-1] in c.moment.path for c in step.during("zero_grad")):
        return
    if complete_call(patch, at.enclosing(*LOOPS, ast.FunctionDef) or at, "zero_grad"):
        return
    code = f"{name_at(patch, step.named, step.call.moment, 'optimizer')}.zero_grad()"
    # Under accumulation, only the place after the step is right.
    if backward := first_backward(step):
        patch.insert("before", backward, code)
    else:
        patch.insert("after", after_step(step), code)


def move_statement(patch: Patch, at: Fragment, place: str) -> None:
    """Move the statement of a call, with an `if` that guards nothing else."""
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


def step_every_batch(patch: Patch, at: Fragment, options: Options) -> None:
    """Indent the update into the loop over the batches, or write the step that is missing."""
    if at.called_name == "backward":
        return _add_step(patch, at)
    for statement in (at.statement, *at.statement.ancestors()):
        if not isinstance(statement.node, ast.stmt) or isinstance(statement.node, LOOPS):
            return None
        block = statement.block
        loops = [each for each in block[: block.index(statement)] if isinstance(each.node, ast.For)]
        if loops:
            return _indent(patch, block, loops[-1], statement)
    return None


def _indent(patch: Patch, block: list[Fragment], loop: Fragment, step: Fragment) -> None:
    assert isinstance(loop.node, ast.For)
    start, end = block.index(loop) + 1, block.index(step) + 1
    while end < len(block) and _calls(block[end]) & {"zero_grad", "update"}:
        end += 1
    moving: list[Fragment] = []
    for statement in reversed(block[start:end]):
        stored = {each.text for each in statement.walk() if _is_stored(each)}
        is_needed = any(each.text in stored for kept in moving for each in kept.walk())
        if is_needed or _calls(statement) & {*_UPDATING, "update"}:
            moving.insert(0, statement)
    summed = {
        ast.unparse(each.node.target)
        for each in loop.walk()
        if isinstance(each.node, ast.AugAssign)
    }
    for each in (part for statement in moving for part in statement.walk()):
        if isinstance(each.node, ast.Name) and each.text in summed:
            patch.refuse(each, "this is summed over the batches, so one step an epoch may be meant")
    body = [loop.beside(each) for each in loop.node.body]
    for statement in moving:
        patch.move([statement], "after", body[-1])
    if not any("zero_grad" in _calls(each) for each in (loop, *moving)):
        for clearing in (each for each in block if _calls(each) == {"zero_grad"}):
            patch.move([clearing], "before", body[0])


def _calls(statement: Fragment) -> set[str]:
    return {each.called_name for each in statement.walk()} - {""}


def _is_stored(name: Fragment) -> bool:
    return isinstance(name.node, ast.Name) and isinstance(name.node.ctx, ast.Store)


def _add_step(patch: Patch, backward: Fragment) -> None:
    around = backward.enclosing(*LOOPS, ast.FunctionDef) or backward
    if "step" in _calls(around) and optimizer_steps(patch.code):
        return
    if complete_call(patch, around, "step"):
        return
    optimizers, traced = (
        list(patch.code.program.library.optimizers.values()),
        patch.code.traced(backward),
    )
    if len(optimizers) != 1 or not traced or "scale" in _calls(backward):
        patch.refuse(backward, "cannot tell which optimizer is to step, or how")
    later = backward.block[backward.block.index(backward.statement) :]
    last = [each for each in later if _calls(each) & set(_UPDATING) - {"zero_grad", "step"}][-1]
    patch.insert(
        "after", last, f"{name_at(patch, optimizers[0].root, traced[0].moment, 'optimizer')}.step()"
    )


def restore_train_mode(patch: Patch, at: Fragment, options: Options) -> None:
    if not optimizer_steps(patch.code):
        return _train_before_fit(patch, at)
    step = step_around(patch, at)
    if not (step.loops and step.models):
        patch.refuse(at, "the model that this loop trains is unresolved")
    loop = step.loops[-1]
    batches = Fragment.run_at(loop.moment)
    assert isinstance(batches.node, LOOPS)
    for model in step.models:
        stuck = stuck_in_eval(step, model, meant_too=True)
        if not stuck and any(call.time < step.backward.time for call in switches_on(step, model)):
            continue
        code = f"{name_at(patch, model, loop.moment, 'model')}.train()"
        if not stuck or stuck[1] is not loop:
            patch.insert("before", batches, code)
        elif stuck[0].time > step.backward.time:
            patch.insert("before", batches.beside(batches.node.body[0]), code)
        else:
            evaluation = stuck[0].moment.at_depth(stuck[0].moment.path.index(loop) + 1)
            if evaluation is stuck[0].moment:
                patch.refuse(Fragment.run_at(evaluation), "cannot tell where this evaluation ends")
            patch.insert("after", Fragment.run_at(evaluation), code)
    return None


def _train_before_fit(patch: Patch, switch: Fragment) -> None:
    """Lightning keeps the mode that the module has, from 2.2 on."""
    cls, method = switch.enclosing(ast.ClassDef), switch.function
    hooks = (
        [each for each in cls.walk() if getattr(each.node, "name", "") == "training_step"]
        if cls
        else []
    )
    if hooks and method and getattr(method.node, "name", "") != "__init__":
        first = next(
            each for each in hooks[0].walk() if each.parent == hooks[0] and each.statement == each
        )
        if method == hooks[0]:
            return patch.remove(switch) if switch.called_name == "eval" else None
        return (
            patch.insert("before", first, "self.train()") if first.text != "self.train()" else None
        )
    for run in patch.code.runs:
        start = Fragment.run_at(run.moment)
        code = "\n".join(f"{name_at(patch, m, run.moment, 'model')}.train()" for m in run.models)
        if not any(each.text == code and switch.place < each.place for each in start.block):
            patch.insert("before", start, code)
    return None
