"""What is known of each parameter over the run: its name, and whether it is being trained."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor

from .source import UserCode
from .tensors import find_owners, norms


@dataclass
class ParameterHistory:
    name: str
    # The id of the outermost model from a library, such as transformers, that it is a part of.
    library_model: int | None = None
    model: int | None = None
    in_eval_model: bool = False
    in_graph: bool = False
    got_gradient: bool = False
    # Whether the model has read it. None unless it was watched for lack of a gradient.
    was_read: bool | None = None
    first_norm: float | None = None
    moved: bool = False


class Parameters:
    """Holds no parameter alive, so that a model the notebook drops is freed as usual."""

    def __init__(self, code: UserCode) -> None:
        self._code = code
        # By id, which is several times quicker than torch's weak dictionary.
        self._known: dict[int, tuple[ParameterHistory, weakref.ref[Tensor]]] = {}

    def histories(self, parameters: Iterable[Tensor]) -> list[ParameterHistory]:
        parameters = list(parameters)
        if new := [parameter for parameter in parameters if id(parameter) not in self._known]:
            self._begin(new)
        return [self._known[id(parameter)][0] for parameter in parameters]

    def _begin(self, new: list[Tensor]) -> None:
        owners = find_owners(self._code.frames(), self._code)
        for parameter in new:
            history = ParameterHistory(f"a parameter of shape {tuple(parameter.shape)}")
            if owner := owners.get(id(parameter)):
                history.name = owner.name
                if owner.modules:
                    history.model = id(owner.modules[0])
                    history.in_eval_model = not owner.modules[0].training
                    library = (id(m) for m in owner.modules if self._from_library(type(m)))
                    history.library_model = next(library, None)
            forget = functools.partial(self._known.pop, id(parameter))
            self._known[id(parameter)] = (history, weakref.ref(parameter, forget))

    def note_movement(self, parameters: list[Tensor]) -> None:
        """A parameter that changes with no optimizer is being updated by hand."""
        for history, norm in zip(self.histories(parameters), norms(parameters), strict=True):
            if history.first_norm is None:
                history.first_norm = norm
            history.moved |= norm != history.first_norm

    def _from_library(self, kind: type) -> bool:
        return kind.__module__.partition(".")[0] != "torch" and not self._code.defines(kind)
