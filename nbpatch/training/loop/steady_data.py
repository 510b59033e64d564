"""Whether what a loop runs over keeps its length from one epoch to the next."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import (
    Call,
    Counter,
    Holder,
    Instance,
    Op,
    Table,
    Value,
    as_op,
    signature,
)
from nbpatch.model.place import Place
from nbpatch.training.loop.counts import UnboundedLoop
from nbpatch.training.loop.optimizer_use import OptimizerUse
from nbpatch.training.program import Program

RESIZING = {"append", "appendleft", "extend", "insert", "add", "pop", "popleft", "remove", "clear"}


def check_steady(program: Program, use: OptimizerUse, source: Value, head: Moment) -> None:
    """Raise unless the length of `source` before training is its length at each loop `head`."""
    if not use.during(head):
        return
    for place in _replacements(program, use, source, head):
        raise UnboundedLoop("the data is replaced as the run goes on", place)
    for place in _resizings(program, use, source, head):
        raise UnboundedLoop("the size of the data changes as the run goes on", place)


def _ingredients(source: Value) -> list[Value]:
    """What the length is made from. Of the notebook's own data set, only what `__len__` reads."""
    found = list(sources(source, lambda root: isinstance(root, Instance)))
    for root in found:
        if isinstance(root, Instance):
            held = filter(None, map(root.store.current.get, _length_attributes(root)))
            inner = (part for each in held for part in sources(each, _is_instance))
            found += [part for part in dict.fromkeys(inner) if part not in found]
    return found


def _is_instance(root: Value) -> bool:
    return isinstance(root, Instance)


def _length_attributes(dataset: Instance) -> set[str]:
    methods = (dataset.cls.find(name) for name in ("__len__", "__iter__")) if dataset.cls else ()
    method = next(filter(None, methods), None)
    nodes = ast.walk(method.root.node) if method and method.root.node else ()
    return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def _replacements(
    program: Program, use: OptimizerUse, source: Value, head: Moment
) -> Iterator[Place]:
    """Assignments, late in an epoch, to a variable through which the next one gets its data."""
    names = {hop.text for part in _read_each_epoch(source, use) for hop in part.hops()}
    for moment, value in program.trace.assignments:
        statement = moment.statement
        if not (moment.time > head.end and moment.live and use.during(moment)):
            continue
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        parts = [each for target in targets for each in getattr(target, "elts", [target])]
        is_seen = moment.scope is head.scope or any(
            f.moment.scope is moment.scope for f in head.path
        )
        if is_seen and not names.isdisjoint(map(moment.unit.text, parts)) and not _shuffles(value):
            yield moment.place


def _read_each_epoch(value: Value, use: OptimizerUse) -> Iterator[Value]:
    """The readings, during the run, of data that was made before it."""
    root = value.root
    if isinstance(root, Counter) or (root.moment and root.moment.time < use.start.time):
        yield value
    elif isinstance(root, Op | Call):
        for part in root.operands if isinstance(root, Op) else (root.callee, *root.arguments):
            yield from _read_each_epoch(part, use)


def _shuffles(value: Value) -> bool:
    parts = value.root.values() if isinstance(value.root, Table) else [value]
    indices = [picked.operands[1].root for part in parts if (picked := as_op(part, "item"))]
    names = {getattr(index, "short_name", "") for index in indices}
    return len(indices) == len(parts) and names <= {"randperm", "permutation"}


def _resizings(program: Program, use: OptimizerUse, source: Value, head: Moment) -> Iterator[Place]:
    start, end = use.start.time, use.end
    older = [part for part in _ingredients(source) if part.moment and part.moment.time < start]
    for call in program.between(start, end):
        resizes = call.short_name in RESIZING and call.receiver and call.receiver.root in older
        if resizes and call.moment.live:
            yield call.moment.place
    for holder in (part for part in older if isinstance(part, Table | Instance)):
        keys = _length_attributes(holder) if isinstance(holder, Instance) else holder.store.history
        for key in keys:
            if (place := _change_of(holder, key, start, end, head)) and (
                isinstance(holder, Instance)
                or (holder.kind == "list" and not holder.store.get(key, start))
            ):
                yield place


def _change_of(holder: Holder, key: object, start: int, end: int, head: Moment) -> Place | None:
    """A write that makes an entry differ, at the loop's head, from what it was at the start."""
    writes = [(time, new) for time, new in holder.store.history.get(key, []) if start < time <= end]
    at_head = [new for time, new in writes if time <= head.time][-1:]
    old = holder.store.get(key, start)
    for new in at_head or [new for _, new in writes]:
        if not (new and old and signature(new) == signature(old)):
            return (new and new.place) or head.place
    return None
