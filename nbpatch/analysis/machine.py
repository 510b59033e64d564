"""The interpreter's state: the clock, the path, and writes that a branch can take back."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeVar

from nbpatch.analysis.library import Library
from nbpatch.analysis.literals import Literals
from nbpatch.analysis.memory import Scope, Store
from nbpatch.analysis.moments import Frame, Moment, Unit
from nbpatch.analysis.operators import operate, truth
from nbpatch.analysis.trace import Trace
from nbpatch.analysis.values import (
    UNKNOWN,
    Alias,
    Choice,
    Counter,
    Function,
    Instance,
    Missing,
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
SPLIT_IT = "Move the training code into a notebook or script of its own."
Result = TypeVar("Result")
Changes = dict[tuple[Store, Hashable], Value | None]


@dataclass
class Activation:
    """A call of one of the program's functions that has not returned yet."""

    function: Function
    frame: Frame
    scope: Scope
    first_jump: int  # where its own entries in `Machine.jumps` begin
    returns: list[tuple[Moment, Value]] = field(default_factory=list)
    yields: list[tuple[Moment, Value]] = field(default_factory=list)


@dataclass
class Rerun:
    """How to run code that was handed over at `moment` once more."""

    action: Callable[[], object]
    moment: Moment
    reason: str


@dataclass(eq=False)
class Region:
    """Code that is traced once but may run again while it is `active`: a loop, or a callback.

    Code that stays active after its end has a `rerun`, and keeps all its `writes` to what other
    code can see: whatever is older than its start, or than its last `yield`.
    """

    node: ast.AST | None
    start: int
    loop: Frame | None = None
    is_traced: bool = True  # or only rehearsed
    active: bool = True
    rerun: Rerun | None = None
    yielded: int = 0
    writes: dict[tuple[Store, Hashable], list[Value | None]] = field(default_factory=dict)


class Machine:
    # Without slots, Python gives an object with over 30 attributes a slower kind of dict.
    __slots__ = (
        *("counters", "decorating", "due", "external", "is_outdated", "journal", "jumps"),
        *("last_work", "lasting", "library", "literals", "live", "main", "modules", "moment"),
        *("path", "possible", "raising", "regions", "rehearsed", "retained", "risks", "scope"),
        *("stack", "stages", "time", "trace", "turns", "unit", "unstable", "work"),
    )

    def __init__(self, library: Library, modules: Modules) -> None:
        self.library = library
        self.stages: list[Callable[[Machine], None]] = []  # what has been run, to run it again
        # What a region reads and is then overwritten, with why it is unknown, if not as a counter.
        self.unstable: dict[tuple[ast.AST | None, Hashable], str] = {}
        self.last_work = 0  # of the trace that was given up for this one
        self.literals = Literals()
        self.reset(modules)

    def reset(self, modules: Modules) -> None:
        self.library.reset()
        self.modules, self.trace = modules, Trace()
        self.time = self.work = 0
        self.is_outdated = False  # it has read what it did not know to be `unstable`
        self.unit = Unit(0, "", ast.Module([], []))
        self.scope = self.main = modules.new_scope("__main__")
        self.path: tuple[Frame, ...] = ()
        self.live = True
        self.possible = True  # like `live`, but it stays so in `deferral.rehearse`
        self.moment = Moment(self.unit, ast.Pass(), self.scope, (), 0, True)
        self.stack: list[Activation] = []
        self.regions: list[Region] = []
        self.lasting: Region | None = None  # the innermost of them that will stay active
        self.due: list[Region] = []  # see `deferral.catch_up`
        self.jumps: list[tuple[str, int]] = []  # `return`, `break` or `continue`, and when
        self.journal: list[tuple[Store, Hashable, Value | None]] = []
        self.counters: dict[tuple[Store, Hashable], Counter] = {}
        self.external = Store(0)  # attributes assigned on external things, by dotted name
        self.retained: dict[str, list[Value]] = {}  # what each unknown package was given
        self.rehearsed: set[Value] = set()
        self.risks = 0  # how many things that may raise have been done
        self.raising = False
        self.decorating = False
        self.turns = 1  # the product of the lengths of the lists being unrolled

    def tick(self) -> int:
        self.time += 1
        return self.time

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > WORK_LIMIT:
            raise Refusal(
                f"the code is too long to trace: over {WORK_LIMIT:,} statements are run",
                advice=SPLIT_IT,
            )

    def begin(self, statement: ast.stmt) -> Moment:
        self.spend(1)
        self.time += 1
        self.moment = Moment(self.unit, statement, self.scope, self.path, self.time, self.live)
        return self.moment

    def write(self, store: Store, key: Hashable, value: Value | None) -> None:
        old = store.current.get(key)
        if store.watchers and self.possible and key in store.watchers:
            self._outdate(store.watchers, key, old, value)
        if (region := self.lasting) and store.born <= max(region.start, region.yielded):
            shown = [] if store.born <= region.start else [old]
            if self.possible:
                region.writes.setdefault((store, key), shown).append(value)
        self.journal.append((store, key, old))
        self.time += 1
        store.put(key, value, self.time)

    def _outdate(
        self,
        watchers: dict[Hashable, list[tuple[Region, Value | None]]],
        key: Hashable,
        old: Value | None,
        new: Value | None,
    ) -> None:
        """What a region has read is overwritten, so its next run reads something else."""
        if old and new and old.root is new.root:
            return
        for region, reading in watchers.pop(key):
            if not region.active:
                continue
            if reading:
                reading.barrier = True
            is_equal = reading and new and _equal(reading, new)
            is_wrong = not reading or (is_resolved(reading) and not is_equal)
            if is_equal or region.rerun:  # the next write may matter too
                watchers.setdefault(key, []).append((region, reading))
            if is_wrong and region.is_traced and (region.node, key) not in self.unstable:
                self.unstable[region.node, key] = new.reason if isinstance(new, Unknown) else ""
                self.is_outdated = True
            is_object = new and any(root.is_own for root in new.alternatives)
            may_write_more = is_wrong and region.writes and not region.is_traced
            held_settings = old and any(root.is_config for root in old.alternatives)
            if region.rerun and (is_object or held_settings or may_write_more):
                self.due.append(region)

    def table(
        self,
        kind: Literal["dict", "list"],
        entries: Iterable[tuple[Hashable, Value]],
        node: ast.AST | None = None,
        open: bool = False,
    ) -> Table:
        table = Table(kind, node, self.moment, self.tick())
        table.store.open = open
        for key, value in entries:
            table.store.put(key, value, self.time)
        return table

    def view(self, store: Store) -> Table:
        """A dict that is another's variables or attributes, like `globals()` and `__dict__`."""
        table = self.table("dict", ())
        table.store = store
        return table

    def namespace(self, entries: Iterable[tuple[Hashable, Value]], open: bool = False) -> Instance:
        instance = Instance(None, None, self.moment, self.tick())
        instance.store = self.table("dict", entries, open=open).store
        return instance

    def unknown(self, reason: str, node: ast.AST | None = None) -> Unknown:
        return Unknown(reason, node, self.moment)

    def inside(self, frame: Frame) -> _Restore:
        """Enter a frame, until the end of the `with` that this begins."""
        restore, self.path = _Restore(self, True), (*self.path, frame)
        # What an expression does in one of its arms belongs to that arm's path.
        statement = self.moment.statement
        self.moment = Moment(self.unit, statement, self.scope, self.path, self.time, self.live)
        return restore

    def within(self, unit: Unit, scope: Scope) -> _Restore:
        restore, self.unit, self.scope = _Restore(self, False), unit, scope
        return restore

    def fork(
        self, test: Value, yes: Callable[[], Result], no: Callable[[], Result]
    ) -> tuple[bool | None, Result, Result]:
        """Run both arms, even one that is not taken: a patch may have to reach or revive it."""
        decided = truth(test)
        arms = Frame("branch", self.moment, test), Frame("branch", self.moment, test, False)
        first, if_yes = self.arm(arms[0], decided is not False, yes)
        second, if_no = self.arm(arms[1], not decided, no)
        for store, key in if_yes | if_no:
            old = store.current.get(key)
            one, other = if_yes.get((store, key), old), if_no.get((store, key), old)
            self.write(store, key, merge(test, decided, one, other, store))
        return decided, first, second

    def speculate(self, action: Callable[[], Result]) -> Result:
        """Run code that the program may or may not run, and forget what it writes."""
        return self.arm(Frame("branch", self.moment, Unknown("")), False, action)[0]

    def arm(
        self, frame: Frame, possible: bool, action: Callable[[], Result]
    ) -> tuple[Result, Changes]:
        """Run code, take its writes back, and return them with its result."""
        mark, start, before = len(self.journal), self.time, (self.live, self.possible, self.risks)
        self.live, self.possible = self.live and possible, self.possible and possible
        with self.inside(frame):
            result = action()
        self.live, self.possible, risks = before
        self.risks = self.risks if possible else risks
        self.time += 1
        changes: Changes = {}
        if len(self.journal) == mark:
            return result, changes
        for store, key, old in reversed(self.journal[mark:]):
            if store.born <= start:
                changes.setdefault((store, key), store.current.get(key))
                store.put(key, old, self.time)
        del self.journal[mark:]
        return result, dict(reversed(changes.items()))


class _Restore:
    """Puts the machine back where it was. It is much quicker than a `contextmanager`."""

    __slots__ = ("ends_moment", "machine", "saved")

    def __init__(self, machine: Machine, ends_moment: bool) -> None:
        self.machine, self.ends_moment = machine, ends_moment
        self.saved = machine.unit, machine.scope, machine.path, machine.moment

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        machine = self.machine
        if self.ends_moment:
            machine.moment.end = machine.time
        machine.unit, machine.scope, machine.path, machine.moment = self.saved


@dataclass(slots=True)
class Invocation:
    """A call that the interpreter works out itself."""

    machine: Machine
    args: list[Value]
    keywords: dict[str, Value]
    node: ast.AST | None
    open: bool = False
    unpacked: tuple[Value, ...] = ()

    def argument(self, keyword: str, position: int | None = None) -> Value | None:
        is_positional = position is not None and position < len(self.args)
        return self.args[position or 0] if is_positional else self.keywords.get(keyword)

    def op(self, name: str, *operands: Value) -> Op:
        return operate(name, *operands, node=self.node, moment=self.machine.moment)

    def alias(self, value: Value) -> Value:
        return Alias(value, self.node, self.machine.moment)


def merge(
    test: Value, decided: bool | None, yes: Value | None, no: Value | None, store: Store
) -> Value | None:
    """What a store holds where two paths join."""
    if yes is no:
        return yes
    if yes is None or no is None:
        if decided is not None:
            return yes if decided else no
        if isinstance(store, Scope) and not store.is_class:
            return yes or no  # where a variable is not bound, using it is an error
        if store.is_list:
            store.open = True
            return yes or no
        missing = Missing("it is set on only some paths")
        return Choice(test, yes or missing, no or missing, None)
    is_import = isinstance(yes, Ref) and isinstance(yes.node, ast.Import | ast.ImportFrom)
    if decided is None and is_import and isinstance(no, Ref):
        return no  # an import and its stand-in name the same thing
    return Choice(test, yes, no, decided)


def is_resolved(value: Value) -> bool:
    """Whether a wrong reading of this would give a wrong number: a constant, or settings."""
    root = value.root
    if type(root) is Choice:
        return any(map(is_resolved, root.leaves))
    if isinstance(root, Instance):
        return not root.base
    return root.is_float or root.constant is not UNKNOWN or isinstance(root, (Table, Function))


def _equal(first: Value, second: Value) -> bool:
    return first.known is not UNKNOWN and repr(first.known) == repr(second.known)
