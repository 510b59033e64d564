"""The interpreter's state: the clock, the path, and writes that a branch can take back."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeVar

from nbpatch.analysis.memory import Scope, Store
from nbpatch.analysis.moments import Frame, Moment, Unit
from nbpatch.analysis.operators import operate, truth
from nbpatch.analysis.trace import Trace
from nbpatch.analysis.values import (
    UNKNOWN,
    Alias,
    Call,
    Choice,
    Counter,
    Function,
    Instance,
    Op,
    Ref,
    Table,
    Unknown,
    Value,
)
from nbpatch.model.errors import Refusal

if TYPE_CHECKING:
    from nbpatch.analysis.modules import Modules

WORK_LIMIT = 100_000  # statements; the largest public notebook tried takes a few thousand
Result = TypeVar("Result")
Changes = dict[tuple[Store, Hashable], Value | None]


class Library:
    """What is known of libraries. An answer of None leaves the result out of sight."""

    def call(self, machine: Machine, call: Call) -> Value | None:
        return None

    def member(self, machine: Machine, owner: Value, key: Hashable) -> Value | None:
        """An attribute or entry of something that the program did not define."""
        return None

    def has_length(self, value: Value) -> bool | None:
        return None

    def length(self, value: Value) -> Value | None:
        """What `len(value)` is, where that is a value of the program's."""
        return None

    def can_skip_call(self, machine: Machine, function: Function) -> bool:
        """Whether a call of one of the program's own methods need not be followed."""
        return False

    def instantiated(self, machine: Machine, instance: Instance) -> None:
        """Called once an object of one of the program's own classes is initialised."""


@dataclass
class Activation:
    """A call of one of the program's functions that has not returned yet."""

    function: Function
    frame: Frame
    scope: Scope
    returns: list[tuple[Moment, Value]] = field(default_factory=list)
    yields: list[tuple[Moment, Value]] = field(default_factory=list)


class Machine:
    def __init__(self, library: Library, modules: Modules) -> None:
        self.library, self.modules = library, modules
        self.trace = Trace()
        self.time = 0
        self.work = 0
        self.unit = Unit(0, "", ast.Module([], []))
        self.scope = Scope(0)
        self.path: tuple[Frame, ...] = ()
        self.live = True
        self.moment = Moment(self.unit, ast.Pass(), self.scope, (), 0, True)
        self.stack: list[Activation] = []
        self.journal: list[tuple[Store, Hashable, Value | None]] = []
        self.counters: dict[tuple[Store, Hashable], Counter] = {}
        self.function_names: set[str] = set()  # and class names, of all that is defined so far
        self.risks = 0  # how many things that may raise have been done
        self.raising = False
        self.turns = 1  # the product of the lengths of the lists being unrolled

    def tick(self) -> int:
        self.time += 1
        return self.time

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > WORK_LIMIT:
            raise Refusal(
                f"the code is too long to trace: over {WORK_LIMIT:,} statements are run.\n"
                "Move the training code into a notebook or script of its own."
            )

    def begin(self, statement: ast.stmt) -> Moment:
        self.spend(1)
        self.time += 1
        self.moment = Moment(self.unit, statement, self.scope, self.path, self.time, self.live)
        return self.moment

    def write(self, store: Store, key: Hashable, value: Value | None) -> None:
        self.journal.append((store, key, store.current.get(key)))
        store.put(key, value, self.tick())

    def table(
        self,
        kind: Literal["dict", "list"],
        entries: Iterable[tuple[Hashable, Value]],
        node: ast.AST | None = None,
    ) -> Table:
        table = Table(kind, node, self.moment, self.tick())
        for key, value in entries:
            table.store.put(key, value, self.time)
        return table

    def view(self, store: Store) -> Table:
        """A dict that is another's variables or attributes, like `globals()` and `__dict__`."""
        table = self.table("dict", ())
        table.store = store
        return table

    def forget(self, store: Store, reason: str) -> None:
        """Any of a store's constants may have been overwritten."""
        for key, value in store.items():
            if value.known is not UNKNOWN and key != "__name__":
                self.write(store, key, self.unknown(reason))

    def namespace(self, entries: Iterable[tuple[Hashable, Value]]) -> Instance:
        instance = Instance(None, None, self.moment, self.tick())
        for key, value in entries:
            instance.store.put(key, value, self.time)
        return instance

    def unknown(self, reason: str, node: ast.AST | None = None) -> Unknown:
        return Unknown(reason, node, self.moment)

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        path, moment = self.path, self.moment
        self.path = (*path, frame)
        # What an expression does in one of its arms belongs to that arm's path.
        self.moment = Moment(
            self.unit, moment.statement, self.scope, self.path, self.time, self.live
        )
        try:
            yield
        finally:
            self.moment.end = self.time
            self.path, self.moment = path, moment

    @contextmanager
    def within(self, unit: Unit, scope: Scope) -> Iterator[None]:
        saved = self.unit, self.scope, self.moment
        self.unit, self.scope = unit, scope
        try:
            yield
        finally:
            self.unit, self.scope, self.moment = saved

    def fork(
        self, test: Value, yes: Callable[[], Result], no: Callable[[], Result]
    ) -> tuple[bool | None, Result, Result]:
        """Run both arms, even one that is not taken: a patch may have to reach or revive it."""
        decided = truth(test)
        first, if_yes = self._arm(Frame("branch", self.moment, test), decided is not False, yes)
        second, if_no = self._arm(Frame("branch", self.moment, test, False), not decided, no)
        for store, key in {**if_yes, **if_no}:
            old = store.current.get(key)
            one, other = if_yes.get((store, key), old), if_no.get((store, key), old)
            self.write(store, key, _merge(test, decided, one, other, isinstance(store, Scope)))
        return decided, first, second

    def speculate(self, action: Callable[[], Result]) -> Result:
        """Run code that the program may or may not run, and forget what it writes."""
        return self._arm(Frame("branch", self.moment, Unknown("")), False, action)[0]

    def _arm(
        self, frame: Frame, possible: bool, action: Callable[[], Result]
    ) -> tuple[Result, Changes]:
        mark, start, live = len(self.journal), self.time, self.live
        self.live = live and possible
        with self.inside(frame):
            result = action()
        self.live = live
        self.tick()
        changes: Changes = {}
        for store, key, old in reversed(self.journal[mark:]):
            if store.born <= start:
                changes.setdefault((store, key), store.current.get(key))
                store.put(key, old, self.time)
        del self.journal[mark:]
        return result, dict(reversed(changes.items()))


@dataclass
class Invocation:
    """A call that the interpreter works out itself."""

    machine: Machine
    args: list[Value]
    keywords: dict[str, Value]
    node: ast.AST | None

    def op(self, name: str, *operands: Value) -> Op:
        return operate(name, *operands, node=self.node, moment=self.machine.moment)

    def alias(self, value: Value) -> Value:
        return Alias(value, self.node, self.machine.moment)


def _merge(
    test: Value, decided: bool | None, yes: Value | None, no: Value | None, is_variable: bool
) -> Value | None:
    if yes is None or no is None:
        if decided is not None:
            return yes if decided else no
        if is_variable:  # where it is not bound, using it is an error
            return yes or no
        missing = Unknown("it is set in only one arm of a branch")
        return Choice(test, yes or missing, no or missing, None)
    if decided is None and isinstance(yes, Ref) and isinstance(no, Ref) and _imported(yes):
        return no  # an import and its stand-in name the same thing
    return yes if yes is no else Choice(test, yes, no, decided)


def _imported(ref: Ref) -> bool:
    return isinstance(ref.node, ast.Import | ast.ImportFrom)
