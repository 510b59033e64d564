"""What `model.training` is where a loop has switched to evaluation. It may decide the step."""

from __future__ import annotations

from collections.abc import Hashable

from nbpatch.analysis.machine import Machine
from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import Call, Const, Value, signature

SWITCHES = ("train", "eval")


class Modes:
    """Only a switch within the same loop counts: elsewhere a library may have switched back."""

    def __init__(self) -> None:
        self._evaluating: dict[Hashable, tuple[Moment, bool]] = {}  # since when, and if surely

    def note(self, call: Call) -> None:
        assert call.receiver
        model, mode = signature(call.receiver), call.argument("mode", 0)
        trains = call.short_name == "train" and (truth(mode) if mode else True)
        if not trains:
            self._evaluating[model] = call.moment, trains is False
        elif model in self._evaluating:
            since, _ = self._evaluating.pop(model)
            if not _open_frames(call.moment) <= {*since.path}:
                self._evaluating[model] = since, False

    def training(self, machine: Machine, model: Value) -> Value | None:
        """None where nothing speaks against its being the same in every turn."""
        since, is_certain = self._evaluating.get(signature(model), (None, False))
        here = machine.moment
        if not since or {*since.loops}.isdisjoint(here.loops):
            return None
        later = (loop.moment for loop in here.loops if loop not in since.path)
        may_switch_back = any(".train(" in at.unit.source_of(at.statement) for at in later)
        if is_certain and _open_frames(since) <= {*here.path} and not may_switch_back:
            return Const(False)
        return machine.unknown("the loop switches the model between training and evaluation")


def _open_frames(moment: Moment) -> set[Frame]:
    """The loops and undecided branches that may keep a statement from running."""
    branches = (frame for frame in moment.path if frame.kind == "branch")
    return {*moment.loops, *(frame for frame in branches if truth(frame.value) is None)}
