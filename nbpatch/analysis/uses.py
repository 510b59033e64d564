"""What else a value feeds, which decides whether its origin may be edited."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from nbpatch.analysis.moments import Frame
from nbpatch.analysis.trace import Trace, Write
from nbpatch.analysis.values import Alias, Call, Choice, Counter, Op, Table, Value


@dataclass(eq=False, slots=True)
class Use:
    """An external call's argument, a loop's bound or a term with data. `label` is its keyword."""

    value: Value
    by: Call | Write | Frame | None
    label: Hashable = None
    is_in_config: bool = False  # of a dict that is passed whole


class Uses:
    def __init__(self, trace: Trace, more: Iterable[Use] = ()) -> None:
        self._uses: dict[Value, list[Use]] = {}
        self._feeds: dict[Value, list[Value]] = {}  # has every value that has been met
        self._by_node: dict[Hashable, list[Value]] = defaultdict(list)
        uses = [*_all_uses(trace), *more]
        self._add(use for use in uses if not use.is_in_config)
        # An entry that this code does not read is there for something else.
        unread = [
            Use(each, None)
            for each in trace.shared
            if each not in self._feeds and _expression(each) not in self._by_node
        ]
        self._add([*(use for use in uses if use.is_in_config), *unread])

    def _add(self, uses: Iterable[Use]) -> None:
        feeds, queue = self._feeds, []
        for use in uses:
            self._uses.setdefault(use.value, []).append(use)
            if use.value not in feeds:
                feeds[use.value] = []
                queue.append(use.value)
        for value in queue:
            if value.node and value.moment:
                self._by_node[value.moment.unit, value.node].append(value)
            for part in _parts(value):
                if part in feeds:
                    feeds[part].append(value)
                else:
                    feeds[part] = [value]
                    queue.append(part)

    def direct(self, value: Value) -> list[Use]:
        return self._uses.get(value, [])

    def of(self, value: Value) -> Iterator[Use]:
        """Every use that would change if the expression behind this value were replaced."""
        queue = list(dict.fromkeys([value, *self._by_node.get(_expression(value), ())]))
        seen = set(queue)
        for each in queue:
            yield from self._uses.get(each, ())
            for fed in self._feeds.get(each, ()):
                if fed not in seen:
                    seen.add(fed)
                    queue.append(fed)


def _expression(value: Value) -> Hashable:
    return (value.moment.unit, value.node) if value.moment and value.node else value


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
    return () if type(value) is Call else value.holds


def _all_uses(trace: Trace) -> Iterator[Use]:
    for call in trace.calls:
        if call.receiver:
            yield Use(call.receiver, call)
        for label, value in (*enumerate(call.args), *call.keywords.items()):
            if type(value.root) is Table:
                yield from _spread(value, call, label, named=False, depth=0)
            else:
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
