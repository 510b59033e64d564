"""Faults in the order of a loop's backward pass, step and clearing of the gradients."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import Call, Instance
from nbpatch.faults.fault import Fault
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.losses import as_loss
from nbpatch.faults.optimizer_steps import OptimizerStep
from nbpatch.model.problem import Note

_CLEARS_BY_HAND = re.compile(r"\.grad(\.data)?(\.(zero_|fill_|mul_)\(|(\[.*\])? *\*?=[^=])")


def never_cleared(flow: Flow, step: OptimizerStep) -> Iterator[Fault]:
    at = Fragment.of(step.call)
    if not (at and step.loops and _is_plain_torch(step)) or _is_handed_on(step):
        return
    if any(_CLEARS_BY_HAND.search(unit.source) for unit in flow.code.units):
        return
    clearing = step.during("zero_grad")
    if any(step.loops[-1] in call.moment.path for call in clearing):
        return
    # A step after the batches flushes a last window, and the next epoch clears first.
    if any(len(step.loops_at(call.moment)) > len(step.loops) for call in step.during("step")):
        return
    where = "only once an epoch" if clearing else "nowhere in the loop"
    yield Fault(
        "gradients-not-cleared",
        at.place,
        "the gradients are not cleared after this step, so they pile up from batch to batch",
        f"zero_grad() is called {where}",
        "clear-gradients",
        (at,),
    )


def _is_plain_torch(step: OptimizerStep) -> bool:
    """Other optimizers, and the program's own, may clear as they step."""
    made = step.optimizer.call
    is_own = isinstance(step.optimizer.root, Instance)
    return bool(made and made.name.startswith(("torch.optim.", "transformers.")) and not is_own)


def _is_handed_on(step: OptimizerStep) -> bool:
    """Whether external code gets the optimizer in every turn of the loop."""
    owns = step.program.library.optimizers_in
    for call in step.program.trace.calls:
        if step.loops[-1] in call.moment.path and call.short_name not in ("step", "unscale_"):
            is_external = not call.name.startswith(("torch.", "print"))
            if is_external and any(step.optimizer in owns(each) for each in call.arguments):
                return True
    return False


def cleared_too_early(flow: Flow, step: OptimizerStep) -> Iterator[Fault]:
    if step.call.receiver is step.named and step.call.arguments:
        return  # its closure works the gradients out anew
    for call in step.program.between(step.backward.time, step.call.time):
        at = Fragment.of(call)
        is_clearing = call.short_name == "zero_grad" and step.clears(call)
        if at and is_clearing and _runs_whenever(call.moment, step.call.moment):
            yield Fault(
                "gradients-cleared-before-step",
                at.place,
                "the gradients are cleared before the optimizer has used them, so the "
                "weights never change",
                "zero_grad() comes between backward() and step()",
                "clear-after-step",
                (at,),
                (Note("this step finds no gradients", step.call.place),),
            )


def _runs_whenever(moment: Moment, other: Moment) -> bool:
    own = moment.path[moment.shared_depth(other) :]
    undecided = any(frame.kind == "branch" and truth(frame.value) is None for frame in own)
    return moment.live and not undecided and not any(frame.kind == "loop" for frame in own)


def last_batch_only(flow: Flow, step: OptimizerStep) -> Iterator[Fault]:
    """Each batch's loss, or its gradient, is overwritten by the next before the step comes."""
    at, depth = Fragment.of(step.call), len(step.call.moment.loops)
    if not at or any(len(call.moment.loops) > depth for call in _steps_of(step)):
        return
    inner = step.backward.moment.loops[depth:]
    made = [root for root in step.loss.alternatives if isinstance(root, Call)]
    if inner:
        cleared = (call for call in step.program.calls("zero_grad") if step.clears(call))
        is_lost = any(
            inner[0] in call.moment.path and _runs_whenever(call.moment, step.backward.moment)
            for call in cleared
        )
        first, lost = at, "zero_grad() wipes each batch's gradients before the next"
    else:
        inner = made[0].moment.loops[depth:] if len(made) == 1 and as_loss(made[0]) else ()
        is_lost = bool(inner) and made[0].moment.loops[:depth] == step.call.moment.loops
        first, lost = Fragment.of(step.backward) or at, "each batch's loss replaces the last"
    if is_lost and isinstance(inner[0].moment.statement, ast.For):
        yield Fault(
            "step-outside-batch-loop",
            first.place,
            "the optimizer steps after the loop over the batches, so it learns from the last "
            "batch alone",
            f"{lost}, and step() is outside that loop",
            "step-every-batch",
            (at,),
            (Note("this is the loop over the batches", inner[0].moment.place),),
        )


def _steps_of(step: OptimizerStep) -> list[Call]:
    owns = step.program.library.optimizers_in
    return [
        call
        for call in step.program.calls("step")
        if any(step.optimizer in owns(each) for each in (call.receiver, *call.arguments))
    ]


def cut_from_the_graph(flow: Flow, step: OptimizerStep) -> Iterator[Fault]:
    """The loss itself is detached, and then made to require a gradient so that it will run."""
    for operation in flow.chain(flow.makers(step.loss)):
        call, cuts = operation.applied, ("detach", "data", "item", "tensor", "variable")
        if operation.name in cuts and (at := operation.fragment):
            if isinstance(call, Call) and call.name and "requires_grad" not in call.keywords:
                return
            yield Fault(
                "no-gradient",
                at.place,
                "the loss is cut off from the model, so no gradient reaches the weights",
                f"`{at.text}` is what is backpropagated",
                "remove-detach",
                (at,),
            )
        if operation.name not in ("clone", "mean", "sum"):
            return


def never_stepped(flow: Flow) -> Iterator[Fault]:
    """A loop backpropagates, and the only optimizer is neither stepped nor handed on."""
    program = flow.code.program
    passes = [call for call in program.calls("backward") if call.moment.live and call.moment.loops]
    if len(program.library.optimizers) != 1 or not passes or program.trace.unreadable:
        return
    if program.calls("step") or any(".grad" in unit.source for unit in flow.code.units):
        return
    loop, owns = passes[0].moment.loops[0], program.library.optimizers_in
    inside = (call for call in program.trace.calls if loop in call.moment.path)
    is_handed_on = any(owns(each) for call in inside for each in call.arguments)
    cleared = any(owns(call.receiver) for call in program.calls("zero_grad"))
    if (at := Fragment.of(passes[0])) and cleared and not is_handed_on:
        yield Fault(
            "loss-stuck",
            at.place,
            "the optimizer never steps, so the weights never change",
            "backward() is called in a loop, and step() nowhere",
            "step-every-batch",
            (at,),
        )
