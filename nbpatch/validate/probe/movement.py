"""How far an optimizer's weights have moved, judged by a sample of each parameter."""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .tensors import local, norms

SAMPLE_SIZE = 256
# Weights that start at 0 are measured against this.
SMALLEST_WEIGHT = 0.01
# The earlier sample that a heading is measured from lies no later than this in the run.
LATEST_MIDPOINT = 0.7


class Movement:
    """`share` is the move of the parameter that moved most, as a share of its size.

    `distance` is the length of the move of all of them. `heading` is the cosine between the moves
    in the earlier and the later part of the run: near 1 for a steady descent, 0 for a random walk.
    """

    def __init__(self) -> None:
        self.share: float | None = None
        self.distance = 0.0
        self.heading: float | None = None
        self.steps = 0
        self._first: list[Tensor] = []
        self._sizes: list[float] = []
        self._earlier: deque[tuple[int, list[Tensor], list[float]]] = deque(maxlen=2)

    def note(self, parameters: Sequence[Tensor], steps: int) -> None:
        """`steps` have been taken so far. The first call sets the start."""
        weights = measurable(parameters)
        samples = [sample(weight) for weight in weights]
        if not self._first:
            self._first = samples
            floors = [SMALLEST_WEIGHT * first.numel() ** 0.5 for first in samples]
            self._sizes = [*map(max, floors, norms(samples))]
        elif samples and steps > self.steps:
            if [now.shape for now in samples] != [first.shape for first in self._first]:
                self.share, self._sizes = None, []  # its groups have changed
            elif self._sizes:
                spreads = [
                    math.sqrt(w.numel() / s.numel()) for w, s in zip(weights, samples, strict=True)
                ]
                self._compare(samples, spreads, steps)

    def _compare(self, samples: list[Tensor], spreads: list[float], steps: int) -> None:
        def length(moves: list[float]) -> float:
            return math.hypot(*map(operator.mul, moves, spreads))

        moves = norms(torch._foreach_sub(samples, self._first))
        # The largest so far, since a loop may load its first weights again.
        self.share = max(self.share or 0.0, *map(operator.truediv, moves, self._sizes))
        self.distance, self.steps = max(self.distance, length(moves)), steps
        for at, middle, first_moves in reversed(self._earlier):
            if at <= LATEST_MIDPOINT * steps:
                a, b = length(first_moves), length(norms(torch._foreach_sub(samples, middle)))
                self.heading = (length(moves) ** 2 - a * a - b * b) / (2 * a * b) if a * b else None
                break
        self._earlier.append((steps, samples, moves))

    def describe(self) -> dict[str, Any]:
        return {"distance": self.distance, "heading": self.heading, "steps": self.steps}


def fingerprint(parameters: Sequence[Tensor], names: Sequence[str]) -> dict[str, float]:
    """A number for each parameter, by which to compare ranks. Empty if they hold shards."""
    if any(local(p) is not p or hasattr(p, "_fsdp_flattened") for p in parameters):
        return {}
    found: dict[str, float] = {}
    for parameter, name in zip(parameters, names, strict=True):
        for weight in measurable([parameter]):
            found[name] = found.get(name, 0.0) + sum(map(abs, sample(weight).tolist()))
    return found


def measurable(parameters: Sequence[Tensor]) -> list[Tensor]:
    weights = (local(parameter) for parameter in parameters if not parameter.is_sparse)
    return [w for w in weights if w.numel() and (w.is_floating_point() or w.is_complex())]


def sample(weight: Tensor) -> Tensor:
    values = weight.detach().flatten()
    if (size := values.numel()) > SAMPLE_SIZE:
        values = values[:: size // SAMPLE_SIZE | 1]
    return (values.abs() if values.is_complex() else values).to(torch.float32, copy=True)
