"""Find the parameters that get gradients, but that no stepping optimizer holds."""

from __future__ import annotations

import weakref
from typing import Any

from torch import Tensor

from .optimizers import OptimizerRegistry
from .parameters import ParameterHistory, Parameters
from .schedulers import turn_of
from .source import UserCode


class OutsiderSearch:
    def __init__(
        self, optimizers: OptimizerRegistry, parameters: Parameters, code: UserCode
    ) -> None:
        self._optimizers, self._parameters, self._code = optimizers, parameters, code
        self._reached: dict[int, tuple[ParameterHistory, weakref.ref[Tensor]]] = {}
        self._outside: dict[int, dict[str, Any]] = {}

    def note_reached(self, reached: list[Any]) -> None:
        """The parameters that a loss depends on."""
        for parameter, history in zip(reached, self._parameters.histories(reached), strict=True):
            if not history.in_graph:
                history.in_graph = True
                self._reached[id(history)] = (history, weakref.ref(parameter))

    def look(self) -> None:
        """While the loop is running, which tells whose turn is still to come."""
        alive = self._optimizers.alive()
        idle = [w for w in alive if not (w.steps or w.is_inner)]
        idle = [w for w in idle if turn_of(w.reference(), self._code) == "absent"]
        held = {id(p) for w in alive if w not in idle for p in w.parameters()}
        idle_places = {id(p): w.place for w in idle if not w.is_adopted for p in w.parameters()}
        trained_models = {history.model for w in alive for history in w.histories}
        for key, (history, reference) in list(self._reached.items()):
            parameter = reference()
            if parameter is None:
                if key not in self._outside:  # where the key must stay this history's
                    del self._reached[key]
            elif id(parameter) in held or history.got_gradient:
                self._outside.pop(key, None)
            elif parameter.grad is not None or key in self._outside:
                self._parameters.note_movement([parameter])
                self._outside[key] = {
                    "name": history.name,
                    "moved": history.moved,
                    "fixed": history.in_eval_model and history.model not in trained_models,
                    "idle_optimizer": idle_places.get(id(parameter)),
                }

    def survey(self) -> list[dict[str, Any]]:
        return list(self._outside.values())
