"""Follow the order of forward passes, backward passes, clearing and steps."""

from __future__ import annotations

import math
import weakref
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from .evidence import Loop, Scheduled
from .graph import Graph
from .layers import Call, Layers
from .sites import Instruction, Sites

_SAMPLED_ELEMENTS = 1024  # of each weight, to measure an update by
_MEASURED_STEPS = (1, 2, 4, 8, 16, 32)


class LoopWatch:
    """The counts are those of the latest run: they start again with each new optimizer."""

    def __init__(self, sites: Sites, layers: Layers) -> None:
        self._sites, self._layers = sites, layers
        self._optimizers: list[weakref.ref[Optimizer]] = []
        self._forwards: Counter[object] = Counter()
        self._trained: set[Call] = set()
        self._pending: list[Tensor] = []
        self._before: Tensor | None = None
        self._cleared_at: Instruction | None = None
        self._at: dict[str, Instruction | None] = {}
        self._optimizer_at: str | None = None
        self.restart()

    def restart(self) -> None:
        self.steps = 0
        self._is_stepping = False
        self._counts: Counter[str] = Counter()
        self._updates: list[float] = []
        self._half_eps: float | None = None
        self._scheduler: tuple[str, Instruction | None, str | None] | None = None

    @property
    def optimizers(self) -> list[Optimizer]:
        return [optimizer for reference in self._optimizers if (optimizer := reference())]

    def note_optimizer(self, optimizer: Optimizer) -> None:
        self._optimizers = [weakref.ref(o) for o in (*self.optimizers, optimizer)]
        self._optimizer_at = self._layers.built_at(optimizer)

    def note_forward(self, call: Call) -> None:
        if torch.is_grad_enabled() and call.layer.training:
            self._forwards[_key(call)] += 1

    def note_loader_pass(self) -> None:
        self._counts["passes"] += torch.is_grad_enabled()

    def note_backward(self, graph: Graph) -> None:
        self._trained.update(graph.models)
        self._pending, self._cleared_at = list(graph.weights), None
        self._at["backward"] = self._sites.here()

    def note_cleared(self) -> None:
        if self._is_stepping:  # a closure may be evaluated many times for one step
            return
        if self._pending and not any(_has_gradient(weight) for weight in self._pending):
            self._trained.clear()
            self._pending, self._cleared_at = [], self._sites.here()

    def note_scheduler(self, scheduler: Any) -> None:
        if self.steps:
            self._counts["scheduler"] += 1
            made_at = self._scheduler[2] if self._scheduler else self._layers.built_at(scheduler)
            self._scheduler = (type(scheduler).__name__, self._sites.here(), made_at)

    def before_step(self, optimizer: Optimizer) -> None:
        self._is_stepping = True
        self._before = _sample(optimizer) if self.steps + 1 in _MEASURED_STEPS else None

    def after_step(self, optimizer: Optimizer) -> None:
        self.steps += 1
        self._is_stepping = False
        self._at["step"] = self._sites.here()
        if self._cleared_at:
            self._counts["cleared"] += 1
            self._at["clear"] = self._cleared_at
        for key, trained in Counter(map(_key, self._trained)).most_common(1):
            if self._forwards[key] > 2 * trained:
                self._counts["wasteful"] += 1
            self._counts["forwards"] += self._forwards[key]
        if self._before is not None and (after := _sample(optimizer)) is not None:
            size = float(self._before.norm()) or math.nan
            self._updates.append(float((after - self._before).norm()) / size)
            for group in optimizer.param_groups:
                if "eps" in group and any(p.dtype == torch.float16 for p in group["params"]):
                    self._half_eps = float(group["eps"])
        self._forwards.clear()
        self._trained.clear()
        self._pending, self._cleared_at, self._before = [], None, None

    def evidence(self) -> Loop:
        spell = self._sites.spell
        return Loop(
            steps=self.steps,
            wasteful=self._counts["wasteful"],
            forwards=self._counts["forwards"],
            cleared=self._counts["cleared"],
            loader_passes=self._counts["passes"],
            step_at=spell(self._at.get("step")),
            backward_at=spell(self._at.get("backward")),
            clear_at=spell(self._at.get("clear")),
            optimizer_at=self._optimizer_at,
            updates=[*self._updates],
            half_eps=self._half_eps,
        )

    def scheduler(self) -> Scheduled | None:
        if not self._scheduler:
            return None
        name, at, made_at = self._scheduler
        calls = self._counts["scheduler"]
        return Scheduled(name=name, calls=calls, at=self._sites.spell(at), made_at=made_at)


def _key(call: Call) -> object:
    """Calls of one model from one place. Those from elsewhere evaluate, or act in a game."""
    return call.stack, id(call.layer)


def _has_gradient(weight: Tensor) -> bool:
    return weight.grad is not None and (weight.grad.is_sparse or bool(weight.grad.any()))


def _sample(optimizer: Optimizer) -> Tensor | None:
    weights = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
    parts = [p.detach().flatten()[:_SAMPLED_ELEMENTS].float().cpu() for p in weights]
    return torch.cat(parts) if parts else None
