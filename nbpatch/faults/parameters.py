"""Weights that the optimizer does not hold, or cannot update."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Instance, Ref, Table, Value
from nbpatch.faults.code import Code
from nbpatch.faults.fault import Fault
from nbpatch.faults.flow import HEADS, Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.optimizer_steps import OptimizerStep
from nbpatch.model.problem import Note
from nbpatch.training.run import Run

_HAS_WEIGHTS = ("Linear", "Conv", "Embedding", "LSTM", "GRU", "RNN", "Transformer", "Multihead")
_REGISTERS = ("Sequential", "ModuleList", "ModuleDict", "add_module", "register_module", "extend")


def unregistered_layers(flow: Flow, run: Run) -> Iterator[Fault]:
    """Layers in a plain list or dict, which `parameters()` does not look into."""
    program = run.program
    made = (part for model in run.models for part in sources(model))
    handed = [
        each
        for call in program.calls(*_REGISTERS, "parameters")
        for each in (call.receiver, *call.arguments)
        if each
    ]
    for module in (part for part in made if is_module(part)):
        assert isinstance(module, Instance)
        attributes = module.store.items()
        for name, held in attributes:
            listed, at = held.root, Fragment.of(held.root)
            if not (isinstance(listed, Table) and at):
                continue
            layers = {each.root for each in listed.values() if has_weights(each.root)}
            elsewhere = [each.root for _, each in attributes if each.root is not listed]
            elsewhere += [
                part
                for each in handed
                if each.root is not module
                for part in sources(each, is_module)
            ]
            if layers and layers.isdisjoint(elsewhere) and not _sets_attributes(at):
                kind = "ModuleList" if listed.kind == "list" else "ModuleDict"
                yield Fault(
                    "not-in-optimizer",
                    at.place,
                    f"these layers are in a plain {listed.kind}, so the optimizer never sees them",
                    f"self.{name} is no nn.{kind}, and parameters() leaves it out",
                    "register-layers",
                    (at,),
                )


def _sets_attributes(at: Fragment) -> bool:
    function = at.function
    return bool(function and any("setattr" in each.called_name for each in function.walk()))


def is_module(value: Value) -> bool:
    return isinstance(value, Instance) and value.inherits("Module", "LightningModule")


def has_weights(layer: Value) -> bool:
    """Whether it is a module, and not a module's result, with weights somewhere inside."""
    is_made = (
        isinstance(layer, Call)
        and layer.name.startswith("torch.nn.")
        and layer.short_name[0].isupper()
    )
    return any(
        isinstance(part, Call)
        and part.name.startswith("torch.nn.")
        and part.short_name.startswith(_HAS_WEIGHTS)
        for part in (sources(layer) if is_made or is_module(layer) else ())
    )


def made_after_the_optimizer(flow: Flow, step: OptimizerStep) -> Iterator[Fault]:
    """The model, or its head, is replaced after the optimizer took the old one's weights."""
    made, at = step.optimizer.call, Fragment.of(step.optimizer.call)
    given = step.optimizer.model
    if not (made and at and given) or step.optimizer.added_groups or not step.loops:
        return
    if not (newer := replacement(flow.code, step, given)):
        return
    yield Fault(
        "not-in-optimizer",
        newer.place,
        "this is made after the optimizer, which goes on updating the weights that it replaces",
        f"`{at.text}` runs first, and is not run again",
        "rebuild-optimizer",
        (at, newer),
        (Note("the optimizer takes the old weights here", at.place),),
    )


def replacement(code: Code, step: OptimizerStep, given: Value) -> Fragment | None:
    """The statement that rebinds the optimizer's model, or its head, to new weights."""
    made, start = step.optimizer.call, step.loops[0].moment.time
    assert made
    if len(step.program.library.optimizers) > 1 and _has_newer_optimizer(step):
        return None
    for moment, value in reversed(code.program.trace.assignments):
        statement = moment.statement
        if not (
            made.time < moment.time < start and moment.live and isinstance(statement, ast.Assign)
        ):
            continue
        target, new = statement.targets[0], value.root
        is_new = new.moment is not None and new.moment.time >= moment.time and has_weights(new)
        if not is_new or given.root in sources(new) or moment.scope is not made.moment.scope:
            continue
        is_head = isinstance(target, ast.Attribute) and (
            isinstance(given.root, Instance) or target.attr in HEADS
        )
        owner = target.value if isinstance(target, ast.Attribute) and is_head else target
        if moment.unit.text(owner) == given.text and _is_used(step, given.root if is_head else new):
            return Fragment.run_at(moment)
    return None


def _has_newer_optimizer(step: OptimizerStep) -> bool:
    owns = step.program.library.optimizers_in
    stepped = (each for call in step.during("step") for each in owns(call.receiver))
    return any(each is not step.optimizer for each in stepped)


def _is_used(step: OptimizerStep, model: Value) -> bool:
    own = model.store.current.values() if isinstance(model, Instance) else ()
    return not {model, *(each.root for each in own)}.isdisjoint(step.ingredients)


def half_precision_adam(flow: Flow, step: OptimizerStep) -> Iterator[Fault]:
    made, at = step.optimizer.call, Fragment.of(step.optimizer.call)
    if not (made and at and made.name in ("torch.optim.Adam", "torch.optim.AdamW")):
        return
    epsilon = made.argument_or("eps", 3, 1e-8).number
    casts = [
        call
        for call in step.program.calls("half", "to", "float", "bfloat16")
        if call.moment.live and call.time < step.call.time
        if call.receiver and call.receiver.root in step.models and _type_given(call)
    ]
    is_sure = casts and not any(frame.kind == "branch" for frame in casts[-1].moment.path)
    if is_sure and _type_given(casts[-1]) in ("half", "float16") and epsilon and epsilon < 3e-8:
        yield Fault(
            "fp16-adam-eps",
            at.place,
            f"the weights are float16, in which Adam's eps of {epsilon:g} is 0, so it divides by 0",
            "the smallest float16 above 0 is 6e-8",
            "set-adam-eps",
            (at,),
            (Note("the weights become float16 here", casts[-1].place),),
        )


def _type_given(cast: Call) -> str:
    if cast.short_name != "to":
        return cast.short_name
    names = (each.root.name for each in cast.arguments if isinstance(each.root, Ref))
    return next((name.removeprefix("torch.") for name in names if name.startswith("torch.")), "")
