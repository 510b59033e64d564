"""Follow an average of the weights (`AveragedModel`): how often it is updated, and by how much."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.optim.swa_utils import AveragedModel

from .hooks import wrap
from .log import Log
from .movement import measurable, sample

_MEASURED_PARAMETERS = 8
_ROUNDINGS = 2


class Averaging:
    """`decay` is the share of the average that an update kept, measured on its weights."""

    def __init__(self, log: Log, is_due: Callable[[], bool]) -> None:
        self._log, self._is_due = log, is_due
        self._updates = 0
        self._was_compiled_update = False
        self._decay: float | None = None

    def install(self) -> None:
        wrap(AveragedModel, "update_parameters", self._update)

    def note_step(self) -> None:
        self._updates += self._was_compiled_update
        self._was_compiled_update = False

    def describe(self) -> dict[str, Any]:
        return {"updates": self._updates, "decay": self._decay}

    def _update(self, update: Callable[[Any, Any], None], average: Any, model: Any) -> None:
        if torch.compiler.is_compiling():  # which would compile again for each value of a count
            self._was_compiled_update = True
            return update(average, model)
        self._updates += 1
        if self._updates == 1 or not self._is_due():  # the first update copies the weights
            return update(average, model)
        before = None
        with self._log.guard():
            before = _sampled(average.module, model)
        update(average, model)
        if before is not None:
            with self._log.guard():
                gap, moved = (
                    _sampled(model, model) - before,
                    _sampled(average.module, model) - before,
                )
                size = float(gap.dot(gap))
                # A change that is lost in the rounding of the weights tells nothing.
                rounding = torch.finfo(next(model.parameters()).dtype).eps * float(before.norm())
                if size and float(moved.norm()) > _ROUNDINGS * rounding:
                    self._decay = 1 - float(moved.dot(gap)) / size
        return None


def _sampled(module: Any, trained: Any) -> torch.Tensor:
    """Weights of `module`, of the last parameters that are trainable in `trained`."""
    pairs = zip(module.parameters(), trained.parameters(), strict=False)
    weights = measurable([own for own, other in pairs if other.requires_grad])
    return sample(weights[-_MEASURED_PARAMETERS:] or [torch.zeros(1)])
