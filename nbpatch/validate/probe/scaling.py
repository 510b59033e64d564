"""Follow a GradScaler, so that losses and gradients can be given unscaled."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .hooks import wrap
from .readback import Fetched, fetch

# A loss before its scaling, and the tensor in which the scaler keeps its factor.
Scaled = tuple[Tensor, Tensor]


class Scaling:
    """Its wrappers only assign, which torch.compile and a CUDA graph's capture both allow."""

    def __init__(self) -> None:
        self._scaled: Scaled | None = None
        self._unscaled: tuple[Any, ...] = ()
        self._factor: Fetched | None = None

    def install(self) -> None:
        wrap(torch.amp.GradScaler, "scale", self._scale)
        wrap(torch.amp.GradScaler, "unscale_", self._unscale)

    def take(self) -> Scaled | None:
        """What was scaled for the backward call that is being made."""
        scaled, self._scaled = self._scaled, None
        return scaled

    def note_backward(self, scaled: Scaled | None) -> None:
        self._factor, self._unscaled = None if scaled is None else fetch(scaled[1]), ()

    @property
    def factor(self) -> Fetched | None:
        return self._factor

    def factor_of(self, optimizer: Any) -> Fetched | None:
        """By which its gradients are still multiplied."""
        done = any(other.param_groups is optimizer.param_groups for other in self._unscaled)
        return None if done else self._factor

    def _scale(self, scale: Any, scaler: Any, outputs: Any) -> Any:
        scaled = scale(scaler, outputs)
        if scaler.is_enabled() and isinstance(outputs, Tensor) and outputs.requires_grad:
            self._scaled = (outputs, scaler._scale)  # get_scale() waits for the device
        return scaled

    def _unscale(self, unscale: Any, scaler: Any, optimizer: Any) -> None:
        unscale(scaler, optimizer)
        if scaler.is_enabled():
            self._unscaled = (*self._unscaled, optimizer)
