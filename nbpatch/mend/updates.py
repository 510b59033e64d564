"""The mend for an optimizer that steps once an epoch, or never."""

from __future__ import annotations

import ast

from nbpatch.faults.fragment import LOOPS, Fragment
from nbpatch.faults.optimizer_steps import optimizer_steps
from nbpatch.mend.loops import called_names, complete_call, name_at
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch

_UPDATING = ("backward", "step", "zero_grad", "unscale_", "clip_grad_norm_", "clip_grad_value_")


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
    while end < len(block) and called_names(block[end]) & {"zero_grad", "update"}:
        end += 1
    moving: list[Fragment] = []
    for statement in reversed(block[start:end]):
        stored = {each.text for each in statement.walk() if _is_stored(each)}
        is_needed = any(each.text in stored for kept in moving for each in kept.walk())
        if is_needed or called_names(statement) & {*_UPDATING, "update"}:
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
    if not any("zero_grad" in called_names(each) for each in (loop, *moving)):
        for clearing in (each for each in block if called_names(each) == {"zero_grad"}):
            patch.move([clearing], "before", body[0])


def _is_stored(name: Fragment) -> bool:
    return isinstance(name.node, ast.Name) and isinstance(name.node.ctx, ast.Store)


def _add_step(patch: Patch, backward: Fragment) -> None:
    around = backward.enclosing(*LOOPS, ast.FunctionDef) or backward
    if "step" in called_names(around) and optimizer_steps(patch.code):
        return
    if complete_call(patch, around, "step"):
        return
    optimizers, traced = (
        list(patch.code.program.library.optimizers.values()),
        patch.code.traced(backward),
    )
    if len(optimizers) != 1 or not traced or "scale" in called_names(backward):
        patch.refuse(backward, "cannot tell which optimizer is to step, or how")
    later = backward.block[backward.block.index(backward.statement) :]
    last = [each for each in later if called_names(each) & set(_UPDATING) - {"zero_grad", "step"}][
        -1
    ]
    patch.insert(
        "after", last, f"{name_at(patch, optimizers[0].root, traced[0].moment, 'optimizer')}.step()"
    )
