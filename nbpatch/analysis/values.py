"""What an expression may come to. Each value knows the node and the moment that produced it.

Reading a variable, attribute or entry gives an `Alias`, so a value is a chain of hops from a use
back to an origin. `root` is the far end of that chain.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from nbpatch.analysis.memory import Scope, Store
from nbpatch.analysis.moments import Frame, Moment
from nbpatch.model.place import Place

if TYPE_CHECKING:
    from nbpatch.analysis.machine import Machine, Region

UNKNOWN: Any = object()
MOST_ALTERNATIVES = 12
MOST_PATHS = 32  # to the objects in a choice, since a read or a write follows each path
RECORD_BASES = ("NamedTuple", "BaseModel", "BaseSettings")
EMPTY_BASES = ("object", "abc.ABC")


class Value:
    __slots__ = ("__dict__", "moment", "node", "root")  # every step of a trace reads these

    constant: Any = UNKNOWN
    source: Value | None = None
    is_data = False  # made by a library, like a tensor, and no mere number
    is_own = False  # a container, class or object that the program itself has made
    is_config = False  # a library's object of settings, which whoever is given it can change
    is_lazy = False
    is_float = False  # tells that it is a constant, without looking at it: see `literals`
    barrier = False  # an edit at an earlier hop might not reach this one
    failure = ""  # why the config file that it should have come from cannot be read
    holds: tuple[Value, ...] = ()  # of an unresolved value: what it may be, or give access to

    def __init__(self, node: ast.AST | None = None, moment: Moment | None = None) -> None:
        self.node = node
        self.moment = moment
        self.root: Value = self

    @property
    def known(self) -> Any:
        """The Python constant that this comes to, or UNKNOWN."""
        return self.root.constant

    @property
    def number(self) -> int | float | None:
        known = self.root.constant
        return known if isinstance(known, int | float) and not isinstance(known, bool) else None

    @property
    def alternatives(self) -> tuple[Value, ...]:
        """The roots that this may be, where branches that cannot be decided leave several."""
        root = self.root
        return root.leaves if type(root) is Choice else (root,)

    @property
    def place(self) -> Place | None:
        if self.moment and isinstance(self.node, ast.expr | ast.stmt):
            return self.moment.unit.place(self.node)
        return None

    @property
    def text(self) -> str:
        if self.moment and isinstance(self.node, ast.expr):
            return self.moment.unit.text(self.node)
        return self.source.text if self.source else ""

    def hops(self) -> Iterator[Value]:
        """The places where an edit would change this value, from the use towards the origin."""
        value: Value | None = self
        while value:
            yield value
            value = None if value.barrier else value.source


class Const(Value):
    __slots__ = ("constant",)

    def __init__(
        self, constant: object, node: ast.AST | None = None, moment: Moment | None = None
    ) -> None:
        self.node, self.moment, self.root, self.constant = node, moment, self, constant


class Default(Const):
    """A library's default for an argument that a call leaves out."""

    def __init__(self, constant: object, call: Call, keyword: str) -> None:
        super().__init__(constant)
        self.call = call
        self.keyword = keyword


class Word(Const):
    """A constant that is edited as plain text: a flag on a shell line, a value in a config."""


class NewLiteral(Const):
    """A number that is not in the program yet. With a `label` it deserves a variable."""

    def __init__(self, constant: object, spelling: str, label: str = "", remark: str = "") -> None:
        super().__init__(constant)
        self.spelling, self.label, self.remark = spelling, label, remark

    @property
    def text(self) -> str:
        return self.spelling


class Unknown(Value):
    def __init__(
        self, reason: str, node: ast.AST | None = None, moment: Moment | None = None
    ) -> None:
        self.node, self.moment, self.root, self.reason = node, moment, self, reason


class Missing(Unknown):
    """Stands for an entry or attribute on the paths where it is not set."""


class Lazy(Unknown):
    """An entry that is worked out each time that it is read."""

    is_lazy = True

    def resolve(self, machine: Machine) -> Value:
        raise NotImplementedError


class Ref(Value):
    """Something external, by its dotted name: `torch.optim.Adam`."""

    __slots__ = ("name",)

    def __init__(self, name: str, node: ast.AST | None, moment: Moment | None) -> None:
        self.node, self.moment, self.root, self.name = node, moment, self, name


class Alias(Value):
    __slots__ = ("source",)

    source: Value

    def __init__(self, source: Value, node: ast.AST | None, moment: Moment | None) -> None:
        self.node = node
        self.moment = moment
        self.source = source
        self.root = source.root


class Barrier(Alias):
    """Keeps an object's identity after something may have replaced it."""

    barrier = True

    def __init__(self, source: Value) -> None:
        super().__init__(source, None, None)


class Omitted(Alias):
    """The default of one of the program's parameters, at a call that leaves `keyword` out."""

    def __init__(self, default: Value, keyword: str, call: ast.AST | None, moment: Moment) -> None:
        super().__init__(default, None, None)
        self.keyword, self.call_node, self.call_moment = keyword, call, moment


class Returned(Alias):
    """The result of one of the program's functions. `inside` is the start of its body."""

    def __init__(self, source: Value, node: ast.AST | None, frame: Frame, inside: Moment) -> None:
        super().__init__(source, node, frame.moment)
        self.function, self.inside = frame.value, inside
        self.returns: list[Moment] = []


class Op(Value):
    """An operator or a pure function applied to values; also `attr`, `item` and `element`."""

    __slots__ = ("name", "operands")

    def __init__(
        self,
        name: str,
        operands: tuple[Value, ...],
        node: ast.AST | None = None,
        moment: Moment | None = None,
    ) -> None:
        self.node, self.moment, self.root = node, moment, self
        self.name, self.operands = name, operands


class Choice(Value):
    """One of two values. If the test is decided it is a hop, which keeps the arm not taken."""

    def __init__(
        self,
        test: Value,
        yes: Value,
        no: Value,
        decided: bool | None,
        node: ast.AST | None = None,
        moment: Moment | None = None,
    ) -> None:
        super().__init__(node, moment)
        self.test, self.yes, self.no, self.decided = test, yes, no, decided
        self.leaves: tuple[Value, ...] = ()
        if decided is not None or yes.root is no.root:
            self.source = _shared_hop(yes, no) if decided is None else yes if decided else no
            self.root = self.source.root
            return
        self.leaves = tuple(dict.fromkeys(yes.alternatives + no.alternatives))
        self.paths: int = sum(getattr(arm.root, "paths", 1) for arm in (yes, no))
        is_tangled = self.paths > MOST_PATHS and any(leaf.is_own for leaf in self.leaves)
        if is_tangled or len(self.leaves) > MOST_ALTERNATIVES:
            self.leaves = (Unknown("it depends on too many branches"),)
            self.leaves[0].holds = (yes, no)


def _shared_hop(first: Value, second: Value) -> Value:
    """The nearest place where one edit changes two values that have the same root."""
    hops = set(second.hops())
    return next((hop for hop in first.hops() if hop in hops), None) or Barrier(first)


class Counter(Value):
    """A value that changes from one turn of a loop to the next.

    `ticks` are the assignments to it in the loop. The loop's own index has none, but a `stride`.
    """

    def __init__(self, start: Value, loop: Frame, stride: Value | None = None) -> None:
        super().__init__()
        self.start, self.loop, self.stride = start, loop, stride
        self.ticks: list[tuple[Moment, Value]] = []


class Holder(Value):
    """A value with entries or attributes of its own."""

    __slots__ = ("store",)

    def __init__(self, node: ast.AST | None, moment: Moment, born: int) -> None:
        self.node, self.moment, self.root, self.store = node, moment, self, Store(born)


class Table(Holder):
    """A dict, or a list or tuple keyed by index."""

    is_own = True
    is_tuple = False
    is_set = False

    def __init__(
        self, kind: Literal["dict", "list"], node: ast.AST | None, moment: Moment, born: int
    ) -> None:
        super().__init__(node, moment, born)
        self.kind, self.store.is_list = kind, kind == "list"
        self.mirrors: Value | None = None  # what a comprehension with no filter ran over

    @property
    def open(self) -> bool:
        return self.store.open

    def values(self, time: int | None = None) -> list[Value]:
        if time is None:
            return list(self.store.current.values())
        return [value for _, value in self.store.items(time)]


class _Attributes(Store):
    """An external object's attributes. What is stored under UNKNOWN stands for all the others."""

    __slots__ = ()

    def get(self, key: Hashable, time: int | None = None) -> Value | None:
        return super().get(key, time) or super().get(UNKNOWN, time)


class Call(Holder):
    """A call into external code, and its result.

    `name` is dotted where the callee is imported; a method has a `receiver` instead.
    """

    __slots__ = (
        *("args", "callee", "is_object", "keywords", "name", "open"),
        *("package", "receiver", "short_name", "time", "unpacked"),
    )

    moment: Moment
    is_data = True
    defaults: Mapping[str, Value] = MappingProxyType({})  # those that have been asked for

    def __init__(
        self, callee: Value, arguments: Arguments, node: ast.AST | None, moment: Moment, time: int
    ) -> None:
        self.node, self.moment, self.root, self.store = node, moment, self, _Attributes(time)
        self.callee, self.time, self.unpacked = callee, time, arguments.unpacked
        self.args, self.keywords, self.open = arguments.args, arguments.keywords, arguments.open
        target = callee.root
        self.name = self.short_name = ""
        self.receiver: Value | None = None
        if type(target) is Ref:
            self.name, self.short_name = target.name, target.name.rpartition(".")[2]
        elif type(target) is Op and target.name == "attr":
            self.receiver, self.short_name = target.operands[0], target.operands[1].constant
        self.package: str = self.name.partition(".")[0] or package_of(callee)
        self.is_object = self.short_name[:1].isupper()  # and so not None

    def argument(self, keyword: str, position: int | None = None) -> Value | None:
        if position is not None and position < len(self.args):
            return self.args[position]
        return self.keywords.get(keyword)

    def argument_or(self, keyword: str, position: int | None, default: object) -> Value:
        """The argument; or its default, which is unknown if the call unpacks something unknown."""
        if given := self.argument(keyword, position):
            return given
        if keyword not in self.defaults:
            made = (
                Unknown(f"{keyword} may be among what is unpacked", None, self.moment)
                if self.open
                else Default(default, self, keyword)
            )
            made.holds = self.unpacked
            self.defaults = {**self.defaults, keyword: made}
        return self.defaults[keyword]

    @property
    def arguments(self) -> list[Value]:
        return [*self.args, *self.keywords.values()]


@dataclass(slots=True)
class Arguments:
    """`open`: there may be more. They may override defaults too, unless `keeps_defaults`."""

    args: list[Value]
    keywords: dict[str, Value] = field(default_factory=dict)
    open: bool = False
    keeps_defaults: bool = False
    unpacked: tuple[Value, ...] = ()  # the unresolved mappings that make it open


class Function(Value):
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    moment: Moment

    def __init__(
        self,
        node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda,
        moment: Moment,
        scope: Scope,
    ) -> None:
        super().__init__(node, moment)
        self.scope = scope
        self.defaults: dict[str, Value] = {}
        self.decorators: set[str] = set()
        self.accessors: dict[str, Value] = {}  # a property's `setter` and `deleter`
        self.is_generic = False  # see `Scope`
        self.wrapper = ""  # an unmodelled decorator
        self.is_resumed = False  # a generator or coroutine function

    @property
    def owner(self) -> Class | None:
        return self.scope.owner


class Partial(Value):
    """A callable with some arguments filled in, such as a bound method."""

    def __init__(self, function: Value, arguments: Arguments) -> None:
        super().__init__()
        self.function, self.arguments = function, arguments


class Class(Holder):
    is_own = True

    def __init__(self, node: ast.ClassDef, moment: Moment, body: Scope, bases: list[Value]) -> None:
        super().__init__(node, moment, body.born)
        self.store, self.name = body, node.name
        body.owner = self
        parents = [base.root for base in bases]
        own = [parent for parent in parents if isinstance(parent, Class)]
        ancestors = [older for base in own for older in base.lineage]
        # A base that two parents share comes after both.
        self.lineage: list[Class] = [self, *reversed(dict.fromkeys(reversed(ancestors)))]
        self.foreign_bases: list[Ref] = [
            *(each for each in parents if isinstance(each, Ref) and each.name not in EMPTY_BASES),
            *(older for base in own for older in base.foreign_bases),
        ]
        self.has_library_base = any(
            base.name != "dict" and not base.name.endswith(RECORD_BASES)
            for base in self.foreign_bases[:1]
        )
        # A record's fields, with their defaults.
        self.fields: dict[str, Value | None] = {}
        self.annotations: dict[str, ast.expr] = {}
        for base in reversed(own):
            self.fields |= base.fields
            self.annotations |= base.annotations
        self.is_record = False
        # Why its attributes cannot be trusted, such as a metaclass.
        self.dynamic: str = next((base.dynamic for base in own if base.dynamic), "")

    def find(self, name: str, time: int | None = None, after: Class | None = None) -> Value | None:
        start = self.lineage.index(after) + 1 if after in self.lineage else 0
        for older in self.lineage[start:]:
            if found := older.store.get(name, time):
                return found
        return None


class Instance(Holder):
    """An object of one of the program's classes, or a plain namespace.

    `base` is the call that initialised its library base class, such as `Trainer`.
    """

    moment: Moment
    is_own = True

    def __init__(self, cls: Class | None, node: ast.AST | None, moment: Moment, born: int) -> None:
        super().__init__(node, moment, born)
        self.cls = cls
        self.base: Call | None = None

    def inherits(self, *short_names: str) -> bool:
        bases = self.cls.foreign_bases if self.cls else []
        return any(base.name.rpartition(".")[2] in short_names for base in bases)


class Generator(Value):
    """What a generator function returned: the values it yields, from inside the frame `entry`."""

    def __init__(self, entry: Frame, yields: list[tuple[Moment, Value]]) -> None:
        super().__init__(None, entry.moment)
        self.entry, self.yields = entry, yields
        self.region: Region | None = None


def signature(value: Value) -> Hashable:
    """Equal for two values that are bound to be the same, such as two readings of `cfg.lr`."""
    root = value.root
    if type(root) is Call:
        return root
    if isinstance(root, Const):
        return ("constant", repr(root.constant))
    if type(root) is Ref:
        return root.name
    if type(root) is Op and root.name in ("attr", "item", "len"):
        return (root.name, *map(signature, root.operands))
    return root


def package_of(value: Value) -> str:
    """The top-level package that an external value comes from, or "" if that is not known."""
    root = value.root
    while type(root) is Op and root.name in ("attr", "item", "element"):
        root = root.operands[0].root
    if type(root) is Call:
        return root.package
    if isinstance(root, Instance) and root.cls and root.cls.foreign_bases:
        root = root.cls.foreign_bases[0]
    if isinstance(root, Choice):
        return next((each.package for each in root.leaves if isinstance(each, Call)), "")
    return root.name.partition(".")[0] if isinstance(root, Ref) else ""


def as_call(value: Value | None) -> Call | None:
    """The library call that made this object, also where the program subclasses the library's."""
    if not value:
        return None
    root = value.root
    if type(root) is Call:
        return root
    return root.base if root.is_own and isinstance(root, Instance) else None


def as_op(value: Value | None, *names: str) -> Op | None:
    root = value.root if value else None
    return root if type(root) is Op and root.name in names else None
