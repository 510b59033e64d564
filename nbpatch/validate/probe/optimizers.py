"""Follow each optimizer: its gradients between steps, and the training run that it is part of."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .parameters import History, Parameters
from .source import Place, UserCode
from .tensors import norms, sample

CallSite = tuple[tuple[str, int], ...]
Stamp = list[tuple[int, int]]
# Weights that start at 0 are measured against this.
SMALLEST_WEIGHT = 0.01


def parameters_of(optimizer: Any) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def rates_of(optimizer: Any) -> list[float]:
    """Adafactor and its like may have no rate."""
    return [float(g["lr"]) for g in optimizer.param_groups if g.get("lr") is not None]


def _storage(gradient: Tensor) -> int:
    try:
        return gradient.data_ptr()
    except RuntimeError:  # a sparse tensor has none
        return 0


@dataclass
class ClipCall:
    kind: str
    limit: float
    scale: float
    place: Place | None
    after_backward: int


@dataclass(eq=False)
class Watched:
    number: int
    reference: weakref.ref[Any]
    place: Place | None
    site: CallSite
    created_at: int
    run: int = 0
    steps: int = 0
    last_step_at: int = 0
    # Stepped by another optimizer, as Lookahead steps the one that it wraps.
    is_inner: bool = False
    # The factor by which a scaler has multiplied its gradients.
    scale: float = 1.0
    clips: list[ClipCall] = field(default_factory=list)
    # The gradients' norm before those clips, and the names of any that were not finite.
    unclipped: tuple[float, Sequence[str]] = (0.0, ())
    # Their norm after a clip, which holds while their stamp is the same.
    known_norm: tuple[Stamp | None, float] = (None, 0.0)
    histories: list[History] = field(default_factory=list)
    trainable: dict[int, History] = field(default_factory=dict)
    # How far the weights have come since the first step, as a share of their size.
    movement: float | None = None
    _first_weights: list[Tensor] = field(default_factory=list)
    _held: list[int] = field(default_factory=list)
    _stale: list[tuple[int, int]] = field(default_factory=list)
    _backward_since: bool = False

    def parameters(self) -> list[Tensor]:
        optimizer = self.reference()
        return [] if optimizer is None else parameters_of(optimizer)

    def with_gradients(self) -> list[Tensor]:
        return [parameter for parameter in self.parameters() if parameter.grad is not None]

    def stamp(self) -> Stamp:
        """Changes when a gradient is replaced, or changed in place."""
        gradients = (parameter.grad for parameter in self.parameters())
        return [(_storage(grad), grad._version) for grad in gradients if grad is not None]

    def gradient_norm(self, held: list[Any], known: Parameters) -> tuple[float, Sequence[str]]:
        """The unscaled norm, and the names of the parameters whose gradients are not finite."""
        each = norms([parameter.grad for parameter in held])
        norm = math.hypot(*each) / (self.scale or 1.0)
        if math.isfinite(norm):
            return norm, ()
        bad = [p for p, size in zip(held, each, strict=True) if not math.isfinite(size)]
        return norm, [history.name for history in known.histories(bad)]

    def note_gradients(self, known: Parameters) -> list[Tensor]:
        """Called as a step starts; returns the parameters that have a gradient."""
        held = self.parameters()
        if self._held != (identities := [id(parameter) for parameter in held]):
            self._held, self.histories = identities, known.histories(held)
        for parameter, history in zip(held, self.histories, strict=True):
            history.got_gradient |= parameter.grad is not None
            if parameter.requires_grad:
                self.trainable[id(history)] = history
        return self.with_gradients()

    def note_movement(self) -> None:
        """That of the parameter that has moved most, judged by a sample of each."""
        samples = [sample(p) for p in self.parameters() if p.numel() and not p.is_sparse]
        self._first_weights = self._first_weights or samples
        if [now.shape for now in samples] == [first.shape for first in self._first_weights]:
            sizes = [SMALLEST_WEIGHT * len(first) ** 0.5 for first in self._first_weights]
            sizes = [*map(max, sizes, norms(self._first_weights))]
            moves = norms([*map(torch.sub, samples, self._first_weights)])
            self.movement = max(map(operator.truediv, moves, sizes), default=None)
        else:
            self.movement = None

    def remember_gradients(self) -> None:
        """Called after a step: what is there now must be gone before the next one."""
        gradients = enumerate(parameter.grad for parameter in self.parameters())
        self._stale = [(i, _storage(grad)) for i, grad in gradients if grad is not None]
        self._backward_since = False

    def forget_cleared(self) -> None:
        """Called before each backward. Goes by the values, so any way of clearing counts."""
        self._backward_since = True
        if self._stale:
            kept = self._kept()
            sizes = norms([gradient for _, gradient in kept])
            self._stale = [entry for (entry, _), size in zip(kept, sizes, strict=True) if size]

    def carried(self) -> list[str]:
        """The parameters whose gradients from the last step were added to, and not cleared."""
        kept = self._kept() if self._stale and self._backward_since else []
        return [self.histories[index].name for (index, _), _ in kept]

    def _kept(self) -> list[tuple[tuple[int, int], Tensor]]:
        gradients = dict(enumerate(parameter.grad for parameter in self.parameters()))
        return [
            ((index, storage), gradient)
            for index, storage in self._stale
            if (gradient := gradients.get(index)) is not None and _storage(gradient) == storage
        ]


class OptimizerRegistry:
    def __init__(self, code: UserCode) -> None:
        self._code = code
        self.all: list[Watched] = []
        self.clock = 0  # steps of any optimizer, recorded or not
        self._runs = 0
        self._latest: Watched | None = None
        self._latest_site: CallSite = ()
        self._latest_loops: set[int] = set()

    def alive(self) -> list[Watched]:
        return [watched for watched in self.all if watched.reference() is not None]

    def watch(self, optimizer: Any) -> Watched:
        """Wrappers, such as accelerate's and Lightning's, stand for the optimizer inside them."""
        for watched in self.all:
            inner = watched.reference()
            if inner is not None and inner.param_groups is optimizer.param_groups:
                return watched
        place, reference = self._code.here(), weakref.ref(optimizer)
        self.all.append(Watched(len(self.all) + 1, reference, place, self._site(), self.clock))
        return self.all[-1]

    def count_step(self, watched: Watched) -> None:
        """Optimizers stepped in one loop are one run, and so are those made by one line."""
        site = self._site()
        loops = self._latest_loops
        if site != self._latest_site:
            loops = {id(loop) for frame in self._code.frames() for loop in self._code.loops(frame)}
        if not watched.run:
            latest = self._latest
            in_one_loop = site == self._latest_site or bool(loops & self._latest_loops)
            together = latest is not None and (
                watched.site == latest.site or (in_one_loop and watched.created_at < self.clock)
            )
            self._runs += not together
            watched.run = latest.run if latest and together else self._runs
        self.clock += 1
        watched.steps += 1
        watched.last_step_at = self.clock
        self._latest, self._latest_site, self._latest_loops = watched, site, loops

    def _site(self) -> CallSite:
        return tuple((frame.f_code.co_filename, frame.f_lineno) for frame in self._code.frames())
