"""Stay out of a CUDA graph while it is captured, and learn what each of its replays does."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch

from .hooks import wrap

Action = Callable[[], None]


class CudaGraphs:
    """During a capture nothing may be launched or read, so the probe only `defer`s its work."""

    def __init__(self, on_capture: Callable[[bool], None]) -> None:
        self._on_capture = on_capture
        self._deferred: weakref.WeakKeyDictionary[Any, list[Action]] = weakref.WeakKeyDictionary()
        self._current: list[Action] | None = None

    def install(self) -> None:
        wrap(torch.cuda.CUDAGraph, "capture_begin", self._begin)
        wrap(torch.cuda.CUDAGraph, "capture_end", self._end)
        wrap(torch.cuda.CUDAGraph, "replay", self._replay)

    @property
    def is_capturing(self) -> bool:
        return self._current is not None

    def defer(self, action: Action) -> None:
        """Have `action` called after each replay of the graph that is being captured."""
        if self._current is not None:
            self._current.append(action)

    def _begin(self, begin: Callable[..., None], graph: Any, /, *args: Any, **kwargs: Any) -> None:
        self._on_capture(True)
        self._current = self._deferred[graph] = []
        try:
            begin(graph, *args, **kwargs)
        except BaseException:
            self._leave()
            raise

    def _end(self, end: Callable[..., None], graph: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            end(graph, *args, **kwargs)
        finally:
            self._leave()

    def _leave(self) -> None:
        self._on_capture(False)
        self._current = None

    def _replay(self, replay: Callable[[Any], None], graph: Any) -> None:
        replay(graph)
        for action in self._deferred.get(graph, ()):
            action()
