"""What else a value feeds, which decides whether its origin may be edited."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from nbpatch.analysis.moments import Frame
from nbpatch.analysis.trace import Trace, Write
from nbpatch.analysis.values import (
    Alias,
    Call,
    Choice,
    Const,
    Counter,
    Default,
    Op,
    Ref,
    Table,
    Value,
)

Filter = Callable[[Value], bool]
_NO_FLOATS = {Call, Ref, Const}  # as exact types: `Float` and `Default` are kinds of `Const`
_MOST_HOPS = 16


@dataclass(eq=False, slots=True)
class Use:
    """An external call's argument, a loop's bound or a term with data. `label` is its keyword."""

    value: Value
    by: Call | Write | Frame | None
    label: Hashable = None
    is_in_config: bool = False  # of a dict that is passed whole


class Uses:
    """Most questions are about a float literal or a default, and need less of the trace indexed."""

    def __init__(self, trace: Trace, more: Sequence[Use] = ()) -> None:
        self._trace, self._more = trace, more
        self._graphs: dict[Filter, _Graph] = {}

    def direct(self, value: Value) -> list[Use]:
        return self._graph(value.root).direct(value)

    def of(self, value: Value) -> Iterator[Use]:
        """Every use that would change if the expression behind this value were replaced."""
        return self._graph(value).of(value)

    def _graph(self, asked: Value) -> _Graph:
        is_narrow = asked.is_float or type(asked) is Default
        # Whether a shared config entry is read depends on all uses.
        matters = _may_come_from_float if is_narrow and not self._trace.shared else _any_value
        if matters not in self._graphs:
            uses = [*_all_uses(self._trace, matters), *self._more]
            self._graphs[matters] = _Graph(uses, self._trace.shared)
        return self._graphs[matters]


class _Graph:
    def __init__(self, uses: list[Use], shared: list[Value]) -> None:
        self._feeds: dict[Value, list[Value | Use]] = {}  # has every value that has been met
        self._by_node: dict[ast.AST | None, list[Value]] = defaultdict(list)
        self._add([use for use in uses if not use.is_in_config])
        # An entry that this code does not read is there for something else.
        unread = [
            Use(each, None)
            for each in shared
            if each not in self._feeds and not self._written_alike(each)
        ]
        self._add([use for use in uses if use.is_in_config] + unread)

    def _add(self, uses: list[Use]) -> None:
        feeds, by_node = self._feeds, self._by_node
        edges: list[tuple[Value, Value | Use]] = [(use.value, use) for use in uses]
        for value, fed in edges:
            if value in feeds:
                feeds[value].append(fed)
                continue
            feeds[value] = [fed]
            by_node[value.node].append(value)
            if type(value) is Alias:
                edges.append((value.source, value))
            elif type(value) is not Call:
                for part in _parts(value):
                    edges.append((part, value))

    def _written_alike(self, value: Value) -> list[Value]:
        """What the expression behind this value came to, each time that it was run."""
        if not (value.node and value.moment):
            return []
        met, unit = self._by_node.get(value.node, ()), value.moment.unit
        return [each for each in met if each.moment and each.moment.unit is unit]

    def direct(self, value: Value) -> list[Use]:
        return [fed for fed in self._feeds.get(value, ()) if isinstance(fed, Use)]

    def of(self, value: Value) -> Iterator[Use]:
        queue = list(dict.fromkeys([value, *self._written_alike(value)]))
        seen = set(queue)
        for each in queue:
            for fed in self._feeds.get(each, ()):
                if isinstance(fed, Use):
                    yield fed
                elif fed not in seen:
                    seen.add(fed)
                    queue.append(fed)


def _parts(value: Value) -> tuple[Value, ...]:
    if type(value) is Choice:
        return (value.yes, value.no)
    if value.source:
        return (value.source,)
    if type(value) is Op:
        if value.name == "attr":
            return value.operands[:1]
        return () if value.name == "text" else value.operands  # text should follow a new value
    if type(value) is Counter:
        return (value.start, *(new for _, new in value.ticks))
    return value.holds


def _any_value(_: Value) -> bool:
    return True


def _may_come_from_float(value: Value) -> bool:
    """Or from a default. Its `_parts` mostly soon end in data, a library or an integer."""
    for _ in range(_MOST_HOPS):
        if type(value) is Alias:
            value = value.source
        elif type(value) is Op and len(value.operands) == 2 and type(value.operands[1]) is Const:
            value = value.operands[0]
        else:
            return type(value) not in _NO_FLOATS
    return True


def _all_uses(trace: Trace, matters: Filter) -> Iterator[Use]:
    for call in trace.calls:
        if call.receiver and matters(call.receiver):
            yield Use(call.receiver, call)
        for label, value in (*enumerate(call.args), *call.keywords.items()):
            if type(value.root) is Table:
                yield from _spread(value, call, label, named=False, depth=0)
            elif matters(value):
                yield Use(value, call, label)
    for write in trace.writes:
        yield Use(write.value, write, write.key)
    for number in trace.mixed_in:
        yield Use(number, None)
    for loop in trace.loops:
        yield Use(loop.value, loop)
    for leaving in trace.exits:
        path = leaving.moment.path
        for loop in leaving.loops[-1:]:
            tests = [frame for frame in path[path.index(loop) :] if frame.kind == "branch"]
            for frame in tests[-1:]:
                yield Use(frame.value, loop)


def _spread(value: Value, call: Call, label: Hashable, named: bool, depth: int) -> Iterator[Use]:
    """The uses in one argument. Literals in a config dict that is passed whole do not count."""
    table = value.root
    if not isinstance(table, Table):
        if not named or any(type(hop) is Alias and hop.node for hop in value.hops()):
            yield Use(value, call, label, named)
    elif depth < 3:
        named = table.kind == "dict" and value is not table
        for key, entry in table.store.items(call.time):
            yield from _spread(
                entry, call, key if table.kind == "dict" else label, named, depth + 1
            )
