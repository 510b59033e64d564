"""Code that runs at some other time, such as a callback or a generator, may write at any time."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext

from nbpatch.analysis import effects
from nbpatch.analysis.machine import Machine, Region, Rerun, is_resolved
from nbpatch.analysis.memory import Store
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.values import Choice, Unknown, Value

Action = Callable[[], object]


@contextmanager
def deferred(
    machine: Machine, node: ast.AST | None, reason: str, again: Action | None = None
) -> Iterator[Region]:
    """Code that runs any number of times: only now, or from now on if `again` can run it."""
    region = Region(node, machine.time)
    with effects.MayNotRun(machine, reason):
        with (
            _lasting(machine, region, again, reason)
            if again
            else effects.Repeating(machine, region)
        ):
            yield region
        for (store, key), values in region.writes.items():
            _make_volatile(machine, store, key, [*values, store.current.get(key)], reason)


def rehearse(machine: Machine, action: Action, reason: str, lasts: bool) -> None:
    """Account for what code may write, but leave what it does out of the trace."""
    lengths = [len(events) for events in machine.trace.events()]
    possible, jumps = machine.possible, len(machine.jumps)
    region = Region(None, machine.time, is_traced=False)

    def run() -> None:
        machine.possible = possible
        action()

    with _lasting(machine, region, action, reason) if lasts else nullcontext():
        _, changes = machine.arm(Frame("branch", machine.moment, Unknown("")), False, run)
        del machine.jumps[jumps:]
        for events, length in zip(machine.trace.events(), lengths, strict=True):
            del events[length:]
        for (store, key), new in changes.items():
            old = store.current.get(key)
            if not (old and new and old.root is new.root) or new.barrier:
                # It may run more than once, so a number that it leaves is not the only other one.
                new = changes[store, key] = new and effects.blur(machine, new, reason)
                machine.write(store, key, effects.maybe(store, old, new, reason))
    for (store, key), values in region.writes.items():
        if (store, key) in changes:
            _make_volatile(machine, store, key, [*values, changes[store, key]], reason)


def catch_up(machine: Machine) -> None:
    """Code that may still run has read what is now replaced, so it may write to other places."""
    if machine.lasting and not machine.lasting.is_traced:
        return  # until this rehearsal is over
    due, machine.due = machine.due, []
    for region in due:
        rerun, region.rerun = region.rerun, None
        if rerun:
            with machine.within(rerun.moment.unit, rerun.moment.scope):
                machine.begin(rerun.moment.statement)
                rehearse(machine, rerun.action, rerun.reason, lasts=True)
    machine.due = []  # or two callbacks could wake each other for ever


@contextmanager
def _lasting(machine: Machine, region: Region, again: Action, reason: str) -> Iterator[None]:
    rerun, outer, machine.lasting = Rerun(again, machine.moment, reason), machine.lasting, region
    try:
        with effects.Repeating(machine, region):
            yield
    finally:
        machine.lasting = outer
    # To rehearse the outer code again is to rehearse this too.
    region.active, region.rerun = True, None if outer and not outer.is_traced else rerun


def _make_volatile(
    machine: Machine, store: Store, key: Hashable, values: list[Value | None], reason: str
) -> None:
    """From now on, a store may hold any of the values that code gives it on its way to the last."""
    last = values[-1]
    is_library_object = last and getattr(last.root, "is_object", getattr(last.root, "base", 0))
    if is_library_object or not machine.possible:
        return
    store.volatile = store.volatile or {}
    earlier, _ = store.volatile.get(key, (None, ""))
    given = [value for value in (earlier, *values) if value]
    is_one_of_several = any(
        is_resolved(each) for each in given if each.root is not (last and last.root)
    )
    is_made_anew = last and any(root.is_own or root.holds for root in last.alternatives)
    if is_one_of_several or is_made_anew:
        other = effects.any_of(machine, given, reason)
        last = Choice(other, last, other, None) if last else other
    store.volatile[key] = last, reason
