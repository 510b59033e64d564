"""Give probabilities back to the code that counted on them."""

from __future__ import annotations

import ast

from nbpatch.analysis.numeric import sources
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.mend.audience import Audience, Follower
from nbpatch.mend.patch import Patch

_HANDS_ON = ("export", "save_pretrained", "push_to_hub", "predict")


def audience_of(patch: Patch, at: Fragment) -> Audience:
    follower = Follower(patch.flow)
    audience = follower.of_layer(at) if patch.flow.is_construction(at) else follower.of(at)
    if not audience.raw and not follower.losses and _is_trained(patch.flow, at):
        return Audience()  # a regression, whose readers want the prediction, whatever its range
    if not audience.raw:
        patch.refuse(at, "its result cannot be followed to a loss, so neither can its other uses")
    return audience


def _is_trained(flow: Flow, at: Fragment) -> bool:
    """Whether it is part of a model, or runs on the way to a backward pass."""
    losses = (loss for run in flow.code.runs if run.loop for loss in run.loop.losses)
    made = (part.node for loss in losses for part in sources(loss))
    return bool(at.enclosing(ast.ClassDef)) or at.node in made


def give_back(patch: Patch, at: Fragment, audience: Audience, method: str) -> None:
    """Append `method` for each reader that wants probabilities. `{}` in it is the class axis."""
    made = patch.flow.construction(at) or at
    position = int(made == at and not (patch.flow.is_construction(at) or patch.flow.is_method(at)))
    traced = [call.argument("dim", position) for call in patch.code.traced(made)]
    given = made.argument("dim", position)
    axis = traced[0].known if traced and traced[0] else given.literal if given else 1
    for call in patch.code.written_calls if audience.raw else ():
        if call.called_name in _HANDS_ON and not patch.code.entered.get(call):
            patch.warn(call, "whatever runs the model from here no longer gets probabilities.")
    for reading in audience.readings:
        if "{}" in method and not (
            isinstance(axis, int) and (axis in (1, -1, 2) or not reading.reshaped)
        ):
            patch.refuse(
                reading.expression, "this needs probabilities, and its class axis is unresolved"
            )
        patch.surround(reading.expression, "", method.format(-1 if reading.reshaped else axis))
