"""Reading from a store, allowing for what loops and callbacks write to it later."""

from __future__ import annotations

from collections.abc import Hashable
from typing import cast

from nbpatch.analysis import effects
from nbpatch.analysis.machine import Machine, is_resolved
from nbpatch.analysis.memory import Scope, Store
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.operators import is_scalar, is_set
from nbpatch.analysis.values import (
    UNKNOWN,
    Alias,
    Choice,
    Class,
    Counter,
    Holder,
    Lazy,
    Missing,
    Ref,
    Table,
    Value,
    as_op,
)

STEADY = {Ref, Class, Counter}
CHANGES_LATER = "it is changed after it is handed to code that may read it later"


def read(machine: Machine, store: Store, key: Hashable) -> Value | None:
    """What a store holds, allowing for what callbacks and later turns of a loop write to it."""
    value = store.current.get(key)
    if store.volatile and key in store.volatile:
        other, reason = store.volatile[key]
        value = _watch(machine, store, key, value)
        return effects.maybe(store, value, other, reason)
    if value and value.root.is_lazy and not any(hop.barrier for hop in value.hops()):
        value = cast(Lazy, value.root).resolve(machine)
    if type(value) is Choice and type(store) is Store:
        value = _narrowed(machine, value)
    if not machine.regions or store.born > machine.regions[-1].start:
        return value
    return value if value and type(value.root) in STEADY else _watch(machine, store, key, value)


def _watch(machine: Machine, store: Store, key: Hashable, value: Value | None) -> Value | None:
    """A reading by code that may run again, and then find something else."""
    reading, now = None, store.current.get(key)
    written = store.history[key][-1][0] if key in store.history else 0
    for region in machine.regions:
        if store.born > region.start:
            continue
        if written > region.start:
            before = store.get(key, region.start)
            if (before and before.root) is not (now and now.root):
                continue  # the region has written it by now
        why = machine.unstable.get((region.node, key)) if machine.unstable else None
        varies = why == "" or (not why and value and _is_counted(machine, store, key))
        if varies and region.loop and value and is_scalar(value.root):
            return vary(machine, store, key, region.loop)
        if machine.possible:
            reading = reading or (value and Alias(value, None, None))
            store.watchers = store.watchers or {}
            store.watchers.setdefault(key, []).append((region, reading))
        if why is not None:
            reason = why or ("it changes as a loop runs" if region.loop else CHANGES_LATER)
            return _unsettled(machine, value, reason)
    return reading or value


def _narrowed(machine: Machine, choice: Choice) -> Value:
    """The arm of a choice that the current path implies, such as a subcommand's own option."""
    test = as_op(choice.test, "Eq")
    for frame in machine.path if test and choice.leaves else ():
        taken = as_op(frame.value, "Eq") if frame.kind == "branch" else None
        if test and taken and taken.operands[0].root is test.operands[0].root:
            names = taken.operands[1].known, test.operands[1].known
            if UNKNOWN not in names and (frame.taken or names[0] == names[1]):
                arm = choice.yes if frame.taken and names[0] == names[1] else choice.no
                return _narrowed(machine, arm) if isinstance(arm, Choice) else arm
    return choice


def _unsettled(machine: Machine, value: Value | None, reason: str) -> Value:
    if not value:
        return Missing(reason)
    if not is_resolved(value):
        return effects.blur(machine, value, reason)
    unknown = effects.any_of(machine, [value], reason)
    return unknown if is_scalar(value.root) else Choice(unknown, value, unknown, None)


def _is_counted(machine: Machine, store: Store, key: Hashable) -> bool:
    """A guess from the text, which spares most counters a second trace."""
    modules = machine.modules
    if key not in modules.counted or store.current[key].number is None:
        return False
    return key in modules.declared or not isinstance(store, Scope) or store.is_class


def vary(machine: Machine, store: Store, key: Hashable, loop: Frame) -> Value:
    """Mark a number that a loop assigns as changing."""
    value = store.current[key]
    if isinstance(value.root, Counter) and value.root.loop in machine.path:
        return value
    if any(map(is_scalar, value.alternatives)):
        value = machine.counters[store, key] = Counter(value, loop)
        machine.write(store, key, value)
    return value


def entries(machine: Machine, holder: Holder) -> list[tuple[Hashable, Value]]:
    store = holder.store
    return [(key, read(machine, store, key) or value) for key, value in store.items()]


def size(machine: Machine, table: Table) -> int | None:
    """How many entries there are, if that is certain."""
    count = len(table.store.current)
    may_grow = table.kind == "list" and not table.is_tuple and read(machine, table.store, count)
    is_sure = not (table.open or may_grow or table.store.volatile)
    return count if is_sure and all(map(is_set, table.values())) else None
