"""Variables, attributes and entries, with their history, so that any past state can be read."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterator
from operator import itemgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbpatch.analysis.machine import Region
    from nbpatch.analysis.values import Class, Value


class Store:
    """`open`: it may hold more than is known. `volatile`: what a callback may write at any time.

    `watchers` are the readings made by code that may run again, which a write would outdate.
    """

    __slots__ = ("born", "current", "history", "is_list", "open", "volatile", "watchers")

    def __init__(self, born: int) -> None:
        self.born = born
        self.current: dict[Hashable, Value] = {}
        self.history: dict[Hashable, list[tuple[int, Value | None]]] = {}
        self.open = self.is_list = False
        self.volatile: dict[Hashable, tuple[Value | None, str]] | None = None
        self.watchers: dict[Hashable, list[tuple[Region, Value | None]]] | None = None

    def put(self, key: Hashable, value: Value | None, time: int) -> None:
        if value is None:
            self.current.pop(key, None)
        else:
            self.current[key] = value
        self.history.setdefault(key, []).append((time, value))

    def get(self, key: Hashable, time: int | None = None) -> Value | None:
        if time is None:
            return self.current.get(key)
        entries = self.history.get(key, ())
        if entries and entries[-1][0] <= time:
            return entries[-1][1]
        index = bisect_right(entries, time, key=itemgetter(0))
        return entries[index - 1][1] if index else None

    def items(self, time: int | None = None) -> list[tuple[Hashable, Value]]:
        if time is None:
            return list(self.current.items())
        return [(key, value) for key in self.history if (value := self.get(key, time))]


class Scope(Store):
    """The variables of a module, a call, a class body or a comprehension.

    Code `is_generic` where it serves any value, like `__getattr__` or a decorator's wrapper. Its
    expressions are no place for one setting.
    """

    __slots__ = ("is_class", "is_comprehension", "is_generic", "outer", "owner", "parent")

    def __init__(self, born: int, parent: Scope | None = None, is_class: bool = False) -> None:
        super().__init__(born)
        # Code nested in a class body does not see the class's variables.
        self.parent: Scope | None = parent.parent if parent and parent.is_class else parent
        self.is_class: bool = is_class
        self.is_generic: bool = bool(parent and parent.is_generic)
        self.is_comprehension = False
        self.owner: Class | None = None  # of a class body
        self.outer: dict[str, Scope] = {}  # names declared global or nonlocal

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def binder(self, name: str) -> Scope:
        """The scope that `:=` binds a name in."""
        scope = next(each for each in self.chain() if not each.is_comprehension)
        return scope.outer.get(name, scope)

    def holder(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope and name not in scope.current:
            scope = scope.outer.get(name, scope.parent)
        return scope

    def lookup(self, name: str, time: int | None = None) -> Value | None:
        return self.get(name, time) or (self.parent.lookup(name, time) if self.parent else None)

    @property
    def module(self) -> Scope:
        return self.parent.module if self.parent else self
