"""What happens to one optimizer's gradients between two of its steps."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from .losses import Backward
from .parameters import ParameterHistory
from .readback import Fetched, queue_norms
from .source import Place
from .tensors import norms

# More than any accumulation: past this, the optimizer is never going to step.
MAX_BACKWARDS_A_STEP = 4096
MAX_CLIPS_A_STEP = 1024

Gradients = list[Tensor | None]
Stamp = list[int]

gradient_of = operator.attrgetter("grad")


@dataclass
class ClipCall:
    """`scale` is None where no scaler had multiplied the gradients."""

    kind: str
    limit: float
    scale: Fetched | None
    place: Place | None
    after_backward: int


@dataclass
class Norms:
    """The norm of each gradient and their `owners`, or with no owners the norm of all together."""

    values: Sequence[Fetched] | Tensor
    owners: list[ParameterHistory]
    scale: Fetched | None


def measure_norms(tensors: list[Tensor], exact: bool) -> list[float] | Tensor:
    return norms(tensors) if exact else queue_norms(tensors)


def stamp_of(gradients: Iterable[Tensor | None]) -> Stamp:
    """Changes when a gradient is replaced, or changed in place."""
    present = [gradient for gradient in gradients if gradient is not None]
    return [*map(_storage, present), *(gradient._version for gradient in present)]


def _storage(gradient: Tensor) -> int:
    try:
        return gradient.data_ptr()
    except RuntimeError:  # a sparse tensor has none
        return 0


def _storages(gradients: Gradients) -> dict[int, int]:
    return {index: _storage(grad) for index, grad in enumerate(gradients) if grad is not None}


@dataclass
class Ledger:
    backwards: deque[Backward] = field(default_factory=lambda: deque(maxlen=MAX_BACKWARDS_A_STEP))
    clips: deque[ClipCall] = field(default_factory=lambda: deque(maxlen=MAX_CLIPS_A_STEP))
    unclipped: Norms | None = None
    # The gradients as the last backward call left them, where that was looked at.
    stamp: Stamp | None = None
    # A few of them as a clip has left them since.
    clipped_stamp: Stamp | None = None
    # Whether their norm follows from `unclipped` and the limit of the one clip.
    is_norm_known: bool = False
    # The gradients that the last step left, by index, with their storage. None if not looked at.
    left_over: dict[int, int] | None = field(default_factory=dict)
    # The norms that those had before each backward call since.
    checks: deque[tuple[list[int], list[float] | Tensor]] = field(default_factory=deque)

    @classmethod
    def after_step(cls, gradients: Gradients) -> Ledger:
        return cls(left_over=_storages(gradients))

    def note_cleared(self) -> None:
        self.backwards.clear()
        self.left_over = {}

    def before_backward(self, gradients: Gradients, exact: bool) -> None:
        """Forget what has been cleared. It goes by the values, so any way of clearing counts."""
        if self.left_over is None:
            self.left_over = _storages(gradients)
        if self.stamp is not None and self.stamp != stamp_of(gradients):
            self.backwards.clear()
        if kept := self._kept(gradients):
            sizes = measure_norms(list(kept.values()), exact)
            if isinstance(sizes, list):
                kept = {i: g for (i, g), size in zip(kept.items(), sizes, strict=True) if size}
                self.checks.clear()
                sizes = [size for size in sizes if size]
            if len(self.checks) < MAX_BACKWARDS_A_STEP:
                self.checks.append((list(kept), sizes))
        self.left_over = {index: self.left_over[index] for index in kept}

    def suspects(self, parameters: Iterable[Tensor]) -> list[int]:
        """The gradients that may have been carried over: they were, unless a check found 0."""
        may_have = self.left_over and self.checks
        return list(self._kept([*map(gradient_of, parameters)])) if may_have else []

    def own_backwards(self) -> list[Backward]:
        """Less those that fed another optimizer's step, and reached this one only on the way."""
        last = self.backwards[-1] if self.backwards else None
        return [
            call
            for call in self.backwards
            if last and (call.window == last.window or call.reached == last.reached)
        ]

    def _kept(self, gradients: Gradients) -> dict[int, Tensor]:
        return {
            index: gradient
            for index, storage in (self.left_over or {}).items()
            if index < len(gradients)
            and (gradient := gradients[index]) is not None
            and _storage(gradient) == storage
        }
