"""A model that trains in evaluation mode, because nothing switches it back."""

from __future__ import annotations

from collections.abc import Iterator

from nbpatch.analysis.moments import Frame
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import Call, Instance, Value
from nbpatch.faults.fault import Fault
from nbpatch.faults.flow import Flow, canonical
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.optimizer_steps import OptimizerStep
from nbpatch.model.problem import Note

_PACKAGED = ("torchvision.models.", "timm.")


def left_in_eval_mode(flow: Flow, step: OptimizerStep) -> Iterator[Fault]:
    at = Fragment.of(step.call)
    for model in step.models if at and step.loops else ():
        stuck = stuck_in_eval(step, model)
        layer = _mode_dependent(step, model) if stuck else ""
        if stuck and (layer or _is_external(model)):
            yield Fault(
                "left-in-eval-mode",
                (stuck[1] or step.loops[-1]).moment.place,
                "the model trains in evaluation mode, with dropout off and batch norm frozen",
                "no train() follows eval()" + f", and the model has {layer}" * bool(layer),
                "restore-train-mode",
                (at,) if at else (),
                (Note("this switches to evaluation mode", stuck[0].place),),
                minor=not layer,
            )
            return


def switches_on(step: OptimizerStep, model: Value) -> list[Call]:
    """A `train()` on a part or a wrapper of the model may be what switches it back."""
    calls = [call for call in step.program.calls("train") if call.moment.live]
    return [call for call in calls if not _switches_off(call) and not _is_on_another(call, model)]


def stuck_in_eval(
    step: OptimizerStep, model: Value, meant_too: bool = False
) -> tuple[Call, Frame | None] | None:
    """The `eval()` that is never undone, and the innermost training loop that holds it.

    Without `meant_too`, one that may be the author's choice does not count.
    """
    calls = [call for call in step.program.calls("train", "eval") if call.moment.live]
    offs = [call for call in calls if _switches_off(call) and _is_on(call, model)]
    ons, backward = switches_on(step, model), step.backward
    for off in offs:
        if off.moment.excludes(backward.moment) or _is_at_the_end(step, off):
            continue
        loop = next((each for each in reversed(step.loops) if each in off.moment.path), None)
        if off.time < backward.time:
            is_undone = any(off.time < on.time < backward.time for on in ons)
            is_meant = _is_every_step(step, off) if loop else not _evaluates(step, off)
            if is_undone or (is_meant and not meant_too):
                continue
            return off, loop
        turn = [on for on in ons if loop in on.moment.path]
        if loop and not any(on.time > off.time or on.time < backward.time for on in turn):
            return off, loop
    return None


def _switches_off(call: Call) -> bool:
    mode = call.argument("mode", 0)
    return call.short_name == "eval" or (mode is not None and truth(mode) is False)


def _is_on(call: Call, model: Value) -> bool:
    return call.receiver is not None and call.receiver.root is model


def _is_on_another(call: Call, model: Value) -> bool:
    other = call.receiver.root if call.receiver else None
    if not isinstance(other, Instance | Call) or other is model:
        return False
    return model not in sources(other) and other not in sources(model)


def _is_at_the_end(step: OptimizerStep, off: Call) -> bool:
    """An evaluation on the way out of the loop is followed by no training."""
    branches = [frame for frame in off.moment.path if frame.kind == "branch"]
    own = [frame for frame in branches if frame not in step.call.moment.path]
    exits = (each.moment for each in step.program.trace.exits if each.moment.time > off.time)
    return any(each.path[-1] in own[:1] for each in exits)


def _evaluates(step: OptimizerStep, off: Call) -> bool:
    """Whether it is a helper's, and not the author's own choice just ahead of the loop."""
    return any(
        frame.kind == "call"
        for frame in off.moment.path[off.moment.shared_depth(step.call.moment) :]
    )


def _is_every_step(step: OptimizerStep, off: Call) -> bool:
    """`eval()` right before each forward pass is a choice too."""
    is_around = off.moment.path == step.backward.moment.path[: len(off.moment.path)]
    return is_around and step.loops[-1] in off.moment.path


def _is_external(model: Value) -> bool:
    """Whether a part of it comes from a library whose layers cannot be listed."""
    parts = [model, *(model.store.current.values() if isinstance(model, Instance) else ())]
    made = (part.root for part in parts if isinstance(part.root, Call))
    return any(each.name and not each.name.startswith("torch.") for each in made)


def _mode_dependent(step: OptimizerStep, model: Value) -> str:
    """A layer that works differently in evaluation mode."""
    for part in (*sources(model), *step.ingredients):
        name = canonical(part.short_name) if isinstance(part, Call) else ""
        if not (isinstance(part, Call) and part.name.startswith(("torch.nn.", *_PACKAGED))):
            continue
        if name.startswith("batchnorm") or part.name.startswith(_PACKAGED):
            return "batch norm or dropout" if part.name.startswith(_PACKAGED) else "batch norm"
        if name.startswith("transformer"):
            share = part.argument_or("dropout", 3, 0.1) if name.endswith("layer") else None
        elif part.short_name.startswith("Dropout"):
            share = part.argument_or("p", 0, 0.5)
        else:
            share = part.argument("dropout") if part.short_name[0].isupper() else None
        if share and share.number:
            return "dropout"
    return ""
