"""How far an optimizer's weights have moved, judged by a sample of each parameter."""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .tensors import local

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
        self._first: Samples | None = None
        self._sizes: Tensor | None = None
        self._earlier: deque[tuple[int, Tensor, float]] = deque(maxlen=2)

    def note(self, parameters: Sequence[Tensor], steps: int) -> None:
        """`steps` have been taken so far. The first call sets the start."""
        if not (weights := measurable(parameters)):
            return
        if self._first is None:
            self._first = first = Samples(weights)
            floors = SMALLEST_WEIGHT * first.lengths.double().sqrt()
            self._sizes = first.norms(first.values).maximum(floors)
        elif steps > self.steps:
            if [weight.numel() for weight in weights] != self._first.sizes:
                self.share = self._sizes = None  # its groups have changed
            elif self._sizes is not None:
                self._compare(self._first, self._sizes, sample(weights), steps)

    def _compare(self, first: Samples, sizes: Tensor, now: Tensor, steps: int) -> None:
        moves = first.norms(now - first.values)
        whole = first.length(moves)
        # The largest so far, since a loop may load its first weights again.
        self.share = max(self.share or 0.0, *(moves / sizes).tolist())
        self.distance, self.steps = max(self.distance, whole), steps
        for at, middle, a in reversed(self._earlier):
            if at <= LATEST_MIDPOINT * steps:
                b = first.length(first.norms(now - middle))
                self.heading = (whole**2 - a * a - b * b) / (2 * a * b) if a * b else None
                break
        self._earlier.append((steps, now, whole))

    def describe(self) -> dict[str, Any]:
        return {"distance": self.distance, "heading": self.heading, "steps": self.steps}


class Samples:
    """Those of several weights, end to end, so that a few calls measure them all."""

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self.values = sample(weights)
        self.sizes = [weight.numel() for weight in weights]
        lengths = [len(range(0, size, _stride(size))) for size in self.sizes]
        self.lengths = self.values.new_tensor(lengths, dtype=torch.int64)
        self._spreads = [math.sqrt(a / b) for a, b in zip(self.sizes, lengths, strict=True)]

    def sums(self, values: Tensor) -> Tensor:
        return torch.segment_reduce(values, "sum", lengths=self.lengths)

    def norms(self, values: Tensor) -> Tensor:
        return self.sums(values * values).sqrt()

    def length(self, norms: Tensor) -> float:
        """That of all the weights together, if their samples have these norms."""
        return math.hypot(*map(operator.mul, norms.tolist(), self._spreads))


def fingerprint(parameters: Sequence[Tensor], names: Sequence[str]) -> dict[str, float]:
    """A number for each parameter, by which to compare ranks. Empty if they hold shards."""
    if any(local(p) is not p or hasattr(p, "_fsdp_flattened") for p in parameters):
        return {}
    named = [(name, p) for name, p in zip(names, parameters, strict=True) if measurable([p])]
    found: dict[str, float] = {}
    if named:
        samples = Samples([parameter for _, parameter in named])
        for (name, _), total in zip(
            named, samples.sums(samples.values.abs()).tolist(), strict=True
        ):
            found[name] = found.get(name, 0.0) + total
    return found


def measurable(parameters: Sequence[Tensor]) -> list[Tensor]:
    weights = [local(parameter) for parameter in parameters if not parameter.is_sparse]
    return [w for w in weights if w.numel() and (w.is_floating_point() or w.is_complex())]


def sample(weights: Sequence[Tensor]) -> Tensor:
    """Evenly spaced values of each, end to end, on the CPU and in double precision."""
    with torch.no_grad():
        parts = [_spaced(weight) for weight in weights]
        if len({(part.device, part.dtype) for part in parts}) == 1:
            parts = [torch.cat(parts)]
        return torch.cat([(p.abs() if p.is_complex() else p).cpu().double() for p in parts])


def _spaced(weight: Tensor) -> Tensor:
    size = weight.numel()
    if size <= SAMPLE_SIZE:
        return weight if weight.dim() == 1 else weight.flatten()
    return weight.flatten()[:: _stride(size)]


def _stride(size: int) -> int:
    return size // SAMPLE_SIZE | 1
