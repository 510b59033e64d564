"""Tell a layer that is never called from one whose output is cut off from the loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .hooks import replace
from .parameters import ParameterHistory


class Usage:
    """A layer that runs reads its parameters. That is watched only while some have no gradient."""

    def __init__(self) -> None:
        self._suspects: dict[int, ParameterHistory] = {}
        self._restore: Callable[[], None] | None = None

    def watch(self, suspects: dict[int, ParameterHistory]) -> None:
        """`suspects` are by the id of their parameter. With none, the watch ends."""
        self._suspects = suspects
        for history in suspects.values():
            history.was_read = bool(history.was_read)
        if suspects and not self._restore:
            self._restore = replace(torch.nn.Module, "__getattr__", self._reader())
        elif self._restore and not suspects:
            self._restore()
            self._restore = None

    def _reader(self) -> Callable[[Any, str], Any]:
        original = torch.nn.Module.__getattr__

        def read(module: Any, name: str) -> Any:
            value = original(module, name)
            if not torch.compiler.is_compiling() and id(value) in self._suspects:
                self._suspects[id(value)].was_read = True
            return value

        return read
