"""What the interpreter saw a program do."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from nbpatch.analysis.moments import Frame, Moment, Unit
from nbpatch.analysis.values import Call, Instance, Value
from nbpatch.model.frozen import frozen


@dataclass(eq=False)
class Write:
    """An assignment to an entry or attribute of something external."""

    owner: Value
    key: Hashable
    value: Value
    moment: Moment


@dataclass(eq=False)
class Exit:
    """A `break` or `return` that leaves loops early."""

    loops: tuple[Frame, ...]
    moment: Moment


@frozen
class Unreadable:
    cell: int
    line: int
    error: str
    source: str


@dataclass
class Trace:
    """`halts` are the times of top-level statements that are certain to raise."""

    units: list[Unit] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    loops: list[Frame] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    skips: list[Moment] = field(default_factory=list)  # every `continue` and `return`
    instances: list[Instance] = field(default_factory=list)
    assignments: list[tuple[Moment, Value]] = field(default_factory=list)
    mixed_in: list[Value] = field(default_factory=list)  # numbers in arithmetic with data
    shared: list[Value] = field(default_factory=list)  # config entries with a common origin
    len_in_try: set[Value] = field(default_factory=set)  # whose length is asked for inside a `try`
    entered: set[ast.AST] = field(default_factory=set)
    undefined: set[str] = field(default_factory=set)
    unreadable: list[Unreadable] = field(default_factory=list)
    halts: list[int] = field(default_factory=list)

    def events(self) -> tuple[list[Any], ...]:
        """The lists that running code adds to."""
        return (
            *(self.calls, self.writes, self.loops, self.exits, self.skips),
            *(self.instances, self.assignments, self.mixed_in),
        )
