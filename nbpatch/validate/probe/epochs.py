"""Count the passes over training data: those of a DataLoader during which steps are taken."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.utils.data import dataloader

from .hooks import wrap
from .optimizers import OptimizerRegistry


@dataclass
class _Pass:
    batch_size: int | None
    first_batch_at: int | None = None
    trains: bool = False


class Epochs:
    def __init__(self, optimizers: OptimizerRegistry) -> None:
        self._optimizers = optimizers
        self._passes: weakref.WeakKeyDictionary[Any, _Pass] = weakref.WeakKeyDictionary()
        self.finished = 0
        self.batch_size: int | None = None

    def install(self) -> None:
        wrap(dataloader.DataLoader, "__iter__", self._start)
        wrap(dataloader._BaseDataLoaderIter, "__next__", self._next)

    def _start(self, start: Callable[[Any], Any], loader: Any) -> Any:
        batches = start(loader)
        if loader in self._passes and self._passes[loader].trains:
            self.finished += 1
        size = getattr(loader.batch_sampler, "batch_size", loader.batch_size)
        self._passes[loader] = self._passes[batches] = _Pass(size)
        return batches

    def _next(self, advance: Callable[[Any], Any], batches: Any) -> Any:
        if current := self._passes.get(batches):
            if current.first_batch_at is None:
                current.first_batch_at = self._optimizers.clock
            elif current.first_batch_at < self._optimizers.clock:
                current.trains, self.batch_size = True, current.batch_size
        return advance(batches)
