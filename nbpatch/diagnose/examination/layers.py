"""Which layer is running, and where each was built."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary

from .sites import Instruction, Sites


@dataclass(frozen=True)
class Construction:
    """`number` orders the layers and optimizers by when they were built."""

    number: int
    stack: tuple[Instruction, ...]

    @property
    def at(self) -> Instruction | None:
        return self.stack[-1] if self.stack else None


@dataclass(eq=False, slots=True)
class Call:
    """One call of a layer. Only an outermost call has a `stack`."""

    layer: Module
    at: Instruction | None
    parent: Call | None
    stack: tuple[Instruction, ...] = ()

    def outward(self) -> Iterator[Call]:
        call: Call | None = self
        while call:
            yield call
            call = call.parent

    @property
    def root(self) -> Call:
        return self.parent.root if self.parent else self


class Layers:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._numbers = itertools.count()
        self._built: Any = WeakIdKeyDictionary()
        self._latest: dict[type, Construction] = {}
        self.current: Call | None = None
        self.on_enter: Callable[[Call, tuple[Any, ...]], None] = lambda *_: None
        self.on_leave: Callable[[Call, dict[str, Any]], None] = lambda *_: None

    def note_built(self, built: object) -> None:
        construction = Construction(next(self._numbers), self._sites.stack(building=built))
        self._built[built] = self._latest[type(built)] = construction

    def construction(self, built: object) -> Construction | None:
        """A copy, as of a TransformerEncoder's layer, counts as the last one built of its class."""
        found: Construction | None = self._built.get(built)
        return found or self._latest.get(type(built))

    def built_at(self, built: object) -> str | None:
        construction = self.construction(built)
        return self._sites.spell(construction.at) if construction else None

    def enter(self, layer: Module, args: tuple[Any, ...]) -> None:
        if torch.compiler.is_compiling():
            return
        stack = () if self.current else self._sites.stack()
        self.current = Call(layer, self._sites.here(), self.current, stack)
        self.on_enter(self.current, args)

    def leave(self, layer: Module, _: Any, *rest: Any) -> None:
        """After an error, torch gives this hook no keyword arguments."""
        if torch.compiler.is_compiling():
            return
        if (call := self.current) and call.layer is layer:
            self.current = call.parent
            if not call.parent and len(rest) == 2:
                self.on_leave(call, rest[0])
