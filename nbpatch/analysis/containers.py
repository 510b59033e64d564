"""The methods of dicts, lists and namespaces."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from nbpatch.analysis import copies, effects, hooks, members, stores
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.numeric import read_failure
from nbpatch.analysis.operators import is_set
from nbpatch.analysis.values import (
    UNKNOWN,
    Choice,
    Const,
    Holder,
    Instance,
    Missing,
    Op,
    Table,
    Value,
)


def call_method(invocation: Invocation, holder: Value, name: str) -> Value | None:
    assert isinstance(holder, Holder)
    machine, args, store = invocation.machine, invocation.args, holder.store
    if name == "copy":
        return copies.copy_of(machine, holder)
    if isinstance(holder, Table) and holder.kind == "list":
        return _list_method(invocation, holder, name)
    if name in ("get", "pop", "setdefault") and args and args[0].known is not UNKNOWN:
        key, fallback = args[0].known, args[1] if len(args) > 1 else Const(None)
        found = stores.read(machine, store, key)
        machine.risks += name == "pop" and not (is_set(found) or args[1:])
        if not found and store.open:
            found = effects.any_of(machine, [fallback], f"{key!r} may be among unresolved entries")
        found = _or(found, fallback) if found else fallback
        if name != "get":
            machine.write(store, key, None if name == "pop" else found)
        return invocation.alias(found)
    if name == "update":
        return update(invocation, holder)
    if name == "clear":
        for key, _ in store.items():
            machine.write(store, key, None)
        return Const(None)
    if name in ("items", "keys", "values") and not store.open:
        if not all(map(is_set, store.current.values())):
            return None
        rows: dict[str, Callable[[Hashable, Value], Value]] = {
            "items": lambda key, value: machine.table("list", enumerate([Const(key), value])),
            "keys": lambda key, value: Const(key),
            "values": lambda key, value: value,
        }
        view = enumerate(rows[name](*entry) for entry in stores.entries(machine, holder))
        # A view that is kept shows later changes too.
        is_kept = getattr(machine.moment.statement, "value", None) is invocation.node
        return None if is_kept else machine.table("list", view)
    return None


def _or(entry: Value, fallback: Value) -> Value:
    """An entry, with something else on the paths where it is missing."""
    if is_set(entry):
        return entry
    root = entry.root
    if isinstance(root, Choice):
        return Choice(root.test, _or(root.yes, fallback), _or(root.no, fallback), None)
    return Choice(root, root, fallback, None) if isinstance(root, Missing) else entry


def update(invocation: Invocation, holder: Holder) -> Value:
    machine = invocation.machine
    for mapping in invocation.args:
        merge_into(machine, holder, mapping)
    if invocation.open:
        effects.overwrite(machine, holder, "what is unpacked over it is unresolved")
        holder.holds += invocation.unpacked
    for key, value in invocation.keywords.items():
        members.put(machine, holder.store, key, value)
    return Const(None)


def merge_into(machine: Machine, target: Holder, other: Value) -> None:
    source = other.root
    if isinstance(source, Choice) and all(map(is_mapping, source.leaves)):
        yes, no = source.yes, source.no
        machine.fork(
            source.test,
            lambda: merge_into(machine, target, yes),
            lambda: merge_into(machine, target, no),
        )
        return
    mapping = source if isinstance(source, Holder) and is_mapping(source) else None
    if not mapping or mapping.store.open:
        merge_unresolved(machine, target, other)
    if mapping:
        machine.spend(len(mapping.store.current) // 8)
        for key, value in stores.entries(machine, mapping):
            old = target.store.get(key)
            members.put(machine, target.store, key, _or(value, old) if old else value)


def merge_unresolved(machine: Machine, target: Holder, other: Value) -> None:
    hooks.escape(machine, other.root)
    name = f"`{other.text}`" if other.text else "a mapping"
    reason = read_failure(other) or f"{name} is merged over it, and is unresolved"
    effects.invalidate(machine, [target], reason)
    target.store.open = True
    target.holds += (other,)


def is_mapping(root: Value) -> bool:
    if isinstance(root, Instance):
        return not root.cls or (root.inherits("dict") and not root.cls.find("__getitem__"))
    return isinstance(root, Table) and root.kind == "dict"


def extend(machine: Machine, table: Table, other: Value) -> None:
    source = other.root
    added: list[Value] = [Op("element", (other,))]
    is_known = False
    if isinstance(source, Table) and source.kind == "list":
        added = [value for _, value in stores.entries(machine, source)]
        is_known = not source.is_set and stores.size(machine, source) is not None
    hooks.escape(machine, source)
    table.store.open = table.open or not is_known
    _append(machine, table, added)


def _append(machine: Machine, table: Table, values: list[Value]) -> None:
    machine.spend(len(values))
    if machine.regions and machine.regions[-1].start > table.store.born:
        table.store.open = True
    for value in values:
        machine.write(table.store, len(table.store.current), value)


def _list_method(invocation: Invocation, table: Table, name: str) -> Value | None:
    machine, added = invocation.machine, invocation.args[-1:]
    if name == "extend" and added:
        extend(machine, table, added[0])
    elif name in ("append", "insert", "add") and added:
        _append(machine, table, added)
    elif name not in ("pop", "remove", "clear", "reverse", "sort", "count", "index"):
        return None
    if name not in ("append", "extend", "count", "index"):
        effects.overwrite(machine, table, f"its list is changed by `{name}`")
    return invocation.op("element", table)
