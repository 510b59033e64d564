"""The backward calls that feed an optimizer step, and the label smoothing of their losses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .guessing import Pending, unknown
from .hooks import wrap, wrap_on_import
from .readback import Fetched
from .source import Place

SMOOTHING_POSITION = 7  # of label_smoothing among cross_entropy's arguments


@dataclass
class Backward:
    """One call, with its losses unscaled. Calls with no step between them share a `window`.

    `reached` holds the numbers of the optimizers whose gradients it changed.
    """

    number: int
    window: int
    losses: list[Fetched] = field(default_factory=list)
    reached: frozenset[int] = frozenset()
    smoothing: tuple[float, ...] = ()
    classes: int | None = None
    guesses: Pending = unknown
    bad_batch: dict[str, Any] | None = None
    bad_place: Place | None = None


class Smoothing:
    """Collects the label smoothing of each cross-entropy that is computed for training."""

    def __init__(self) -> None:
        self._seen: tuple[float, ...] = ()

    def install(self) -> None:
        wrap(torch.nn.functional, "cross_entropy", self._cross_entropy)
        wrap_on_import("transformers.trainer_pt_utils:LabelSmoother.__call__", self._smoother)

    def take(self) -> tuple[float, ...]:
        seen, self._seen = self._seen, ()
        return seen

    def _note(self, loss: Tensor, amount: float) -> None:
        # torch.compile repeats an assignment after each run of its graph, with no graph break.
        if loss.requires_grad and amount not in self._seen:
            self._seen = (*self._seen, amount)

    def _cross_entropy(self, function: Callable[..., Tensor], /, *args: Any, **kwargs: Any) -> Any:
        loss = function(*args, **kwargs)
        given = args[SMOOTHING_POSITION] if len(args) > SMOOTHING_POSITION else 0.0
        self._note(loss, float(kwargs.get("label_smoothing", given)))
        return loss

    def _smoother(
        self, call: Callable[..., Tensor], smoother: Any, /, *args: Any, **kw: Any
    ) -> Any:
        loss = call(smoother, *args, **kw)
        self._note(loss, float(smoother.epsilon))
        return loss
