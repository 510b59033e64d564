"""The one rule: what is not modelled invalidates what it can reach.

Unknown code may change any object that it can get at (`invalidate`). Code that may not run, or not
to its end, leaves either the old value or the new (`maybe`). Code that runs at some other time may
write at any time (`deferral`). Numbers become unknown; objects keep their identity.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from nbpatch.analysis import aliases
from nbpatch.analysis.machine import Changes, Machine, Region, is_resolved, merge
from nbpatch.analysis.memory import Store
from nbpatch.analysis.numeric import walk
from nbpatch.analysis.operators import is_scalar, plain
from nbpatch.analysis.values import (
    UNKNOWN,
    Barrier,
    Call,
    Choice,
    Class,
    Counter,
    Function,
    Holder,
    Ref,
    Table,
    Unknown,
    Value,
)


def invalidate(
    machine: Machine, values: Iterable[Value], reason: str, key: Hashable = UNKNOWN
) -> list[Value]:
    """Anything reachable from these values may have changed, or only what is under `key`."""
    reached = aliases.reach(machine, values)
    for holder in reached:
        if isinstance(holder, Holder) and not (isinstance(holder, Table) and holder.is_tuple):
            overwrite(machine, holder, reason, key)
    return reached


def overwrite(machine: Machine, holder: Holder, reason: str, key: Hashable = UNKNOWN) -> None:
    """One object's members may have been assigned: any of them, or only `key`."""
    for name, old in aliases.members_of(holder).items():
        is_blurred = type(old) in (Barrier, Unknown) and old.node is None
        if is_blurred or key not in (UNKNOWN, name):
            continue
        is_fixed = name in ("__name__", "__file__") or type(old.root) in (Function, Class, Ref)
        if not is_fixed or old.source:
            machine.write(holder.store, name, blur(machine, old, reason))
    if key is UNKNOWN and machine.possible:
        holder.store.open = True
        if isinstance(holder, Table):
            holder.mirrors = None
        if isinstance(holder, Call):
            machine.write(holder.store, UNKNOWN, machine.unknown(reason))


def blur(machine: Machine, value: Value, reason: str) -> Value:
    """What stands for a value that may have been replaced."""
    root = value.root
    is_constants = isinstance(root, Table) and root.is_tuple and plain(root) is not UNKNOWN
    leaves = [leaf for leaf in root.alternatives if leaf.constant is not None] or [root]
    if not (is_constants or any(is_scalar(leaf) and not leaf.is_data for leaf in leaves)):
        return Barrier(value)
    return any_of(machine, [value], reason)


def doubt(machine: Machine, value: Value, reason: str) -> Value:
    """What stands for a value that has passed through unknown code."""
    invalidate(machine, [value], reason)
    return blur(machine, value, reason)


def any_of(machine: Machine, values: Iterable[Value], reason: str) -> Unknown:
    unknown = machine.unknown(reason)
    unknown.holds = tuple(values)
    return unknown


def maybe(store: Store, old: Value | None, new: Value | None, reason: str) -> Value | None:
    """What a store holds if `new` may or may not have replaced `old`."""
    if old and new and old is not new:
        root = new.root
        if _is_formula_of_a_loop(root):
            return new  # unknown already, and the loop's formula is worth keeping
        is_object = isinstance(root, Choice | Holder) and getattr(root, "is_object", True)
        has_settings = is_resolved(root) or (root.is_config and is_resolved(old))
        if not (is_object or has_settings):
            return Barrier(new)  # such as a tensor: following both would only blur its history
    return merge(Unknown(reason), None, new, old, store)


def _is_formula_of_a_loop(root: Value) -> bool:
    is_number = root.constant is UNKNOWN and not any(leaf.is_own for leaf in root.alternatives)
    return is_number and any(type(part) is Counter for part in walk([root]))


def replaced_since(machine: Machine, mark: int, start: int) -> Changes:
    """The values that objects older than `start` held before the journal's `mark`."""
    entries = reversed(machine.journal[mark:])
    return {(store, key): old for store, key, old in entries if store.born <= start}


def repeat_on_successors(machine: Machine, mark: int, start: int) -> None:
    """After `a["lr"] = 0.1; a = b` in a loop, the next turn writes to what was `b`."""

    def older(value: Value | None) -> list[Value]:
        held = value.alternatives if value else ()
        return [each for each in held if isinstance(each, Holder) and each.store.born <= start]

    swaps = [
        (before, after)
        for (store, key), old in replaced_since(machine, mark, start).items()
        if (before := older(old))
        and (after := [each for each in older(store.current.get(key)) if each not in before])
    ]
    written = dict.fromkeys(entry[:2] for entry in machine.journal[mark:]) if swaps else {}
    for before, after in swaps * len(swaps):  # one may hand on to another
        stores = {each.store for each in aliases.reach(machine, before) if isinstance(each, Holder)}
        for key in dict.fromkeys(key for store, key in written if store in stores):
            reached = invalidate(machine, after, "a later turn of a loop may write to it", key)
            written |= {(each.store, key): None for each in reached if isinstance(each, Holder)}


def may_stop_anywhere(
    machine: Machine, entries: list[tuple[Store, Hashable, Value | None]]
) -> None:
    """An exception may have come before any of these journal entries."""
    for store, key, old in reversed(entries):
        _also(machine, store, key, old, "it depends on whether an exception is raised")


def join_jumps(machine: Machine, first: int, mark: int, kinds: tuple[str, ...]) -> bool:
    """Paths that jumped here have skipped the later writes. Says whether there were any."""
    times = [time for kind, time in machine.jumps[first:] if kind in kinds]
    if not times:
        return False
    machine.jumps[first:] = [jump for jump in machine.jumps[first:] if jump[0] not in kinds]
    if times != [machine.time]:
        for store, key in replaced_since(machine, mark, times[-1]):
            for time in times if store is not machine.scope or "return" not in kinds else ():
                if store.born <= time:
                    _also(machine, store, key, store.get(key, time), "it depends on an early exit")
    return True


def _also(machine: Machine, store: Store, key: Hashable, other: Value | None, reason: str) -> None:
    current = store.current.get(key)
    # Being an arm of the current choice is no cover: a reading under its test would drop that arm.
    is_covered = other and current and other.root is current.root
    if not is_covered and (merged := maybe(store, other, current, reason)) is not current:
        machine.write(store, key, merged)


class MayNotRun:
    """Code whose writes may not happen. A class is much quicker than a `contextmanager`."""

    def __init__(self, machine: Machine, reason: str) -> None:
        self._machine, self._reason = machine, reason

    def __enter__(self) -> None:
        self._mark, self._start = len(self._machine.journal), self._machine.time

    def __exit__(self, error: object, *_: object) -> None:
        machine = self._machine
        if not error and len(machine.journal) > self._mark:
            for (store, key), old in replaced_since(machine, self._mark, self._start).items():
                _also(machine, store, key, old, self._reason)


class Repeating:
    """Code that may run again, until the end of the `with` that this begins."""

    def __init__(self, machine: Machine, region: Region) -> None:
        self._machine, self._region = machine, region

    def __enter__(self) -> None:
        self._machine.regions.append(self._region)

    def __exit__(self, *_: object) -> None:
        self._machine.regions.pop()
        self._region.active = False
