"""A traced document, with what was learned of its libraries."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

from nbpatch.analysis.interpreter import probe_methods
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.moments import Moment, Unit
from nbpatch.analysis.trace import Trace
from nbpatch.analysis.uses import Use, Uses
from nbpatch.analysis.values import Call
from nbpatch.notebook.document import Document
from nbpatch.training.environment import Environment
from nbpatch.training.library import TorchLibrary
from nbpatch.training.sizes import Sizes


@dataclass
class Program:
    document: Document
    machine: Machine
    library: TorchLibrary

    def __post_init__(self) -> None:
        self._as_traced = self.library.snapshot()  # probing the methods adds to the library
        self._groups = self._added_groups()

    def _added_groups(self) -> int:
        return sum(len(each.added_groups) for each in self._as_traced.optimizers.values())

    def unread(self) -> Program | None:
        """The same with nothing cached. None if probing its methods has changed an optimizer."""
        is_intact = self._added_groups() == self._groups
        return replace(self, library=self._as_traced) if is_intact else None

    @property
    def trace(self) -> Trace:
        return self.machine.trace

    def is_editable(self, unit: Unit) -> bool:
        return not unit.module or (self.document.follow and unit.is_file)

    @cached_property
    def _calls_by_name(self) -> dict[str, list[Call]]:
        by_name = defaultdict(list)
        for call in self.trace.calls:
            by_name[call.short_name].append(call)
        return by_name

    def calls(self, *names: str) -> list[Call]:
        """The calls of functions or methods with these names, in the order that they run."""
        named = (call for name in names for call in self._calls_by_name.get(name, ()))
        return sorted(named, key=lambda call: call.time)

    def between(self, start: float, end: float) -> list[Call]:
        calls, time = self.trace.calls, attrgetter("time")
        return calls[bisect_right(calls, start, key=time) : bisect_left(calls, end, key=time)]

    def within(self, moment: Moment) -> list[Call]:
        """The calls that a statement makes, down to its very last."""
        return self.between(moment.time, moment.end + 1)

    @cached_property
    def environment(self) -> Environment:
        return Environment(self.document)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.library.loaders)

    @cached_property
    def uses(self) -> Uses:
        schedulers = self.library.schedulers.values()
        rates = [Use(each.factor, each.call, "lr") for each in schedulers if each.factor]
        return Uses(probe_methods(self.machine), rates)
