"""Making, copying and updating dicts, lists and namespaces."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from nbpatch.analysis import classes, effects, hooks, members
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.numeric import read_failure
from nbpatch.analysis.operators import is_set
from nbpatch.analysis.values import (
    UNKNOWN,
    Arguments,
    Choice,
    Const,
    Holder,
    Instance,
    Missing,
    Op,
    Table,
    Value,
)

DEEPEST_COPY = 8


def call_method(invocation: Invocation, holder: Value, name: str) -> Value | None:
    assert isinstance(holder, Holder)
    machine, args, store = invocation.machine, invocation.args, holder.store
    if name == "copy":
        return copy_of(machine, holder)
    if isinstance(holder, Table) and holder.kind == "list":
        return _list_method(invocation, holder, name)
    if name in ("get", "pop", "setdefault") and args and args[0].known is not UNKNOWN:
        key, fallback = args[0].known, args[1] if len(args) > 1 else Const(None)
        found = members.read(machine, store, key)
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
        view = enumerate(rows[name](*entry) for entry in members.entries(machine, holder))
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
        for key, value in members.entries(machine, mapping):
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
        added = [value for _, value in members.entries(machine, source)]
        is_known = not source.is_set and members.size(machine, source) is not None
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


def copy_of(machine: Machine, holder: Holder) -> Holder:
    entries = members.entries(machine, holder)
    machine.spend(len(entries))
    copy: Holder
    if isinstance(holder, Table):
        is_open = holder.open or (holder.kind == "list" and members.size(machine, holder) is None)
        copy = machine.table(holder.kind, entries, open=is_open)
        copy.mirrors, copy.is_tuple, copy.is_set = holder.mirrors, holder.is_tuple, holder.is_set
    else:
        copy = machine.namespace(entries, holder.store.open)
        if isinstance(holder, Instance):
            copy.cls, copy.base = holder.cls, holder.base
    copy.holds = holder.holds
    return copy


def deep_copy(
    machine: Machine, value: Value, convert: Callable[[Holder], Holder] = lambda copy: copy
) -> Value:
    """Copy nested containers. `convert` may turn each copy into another kind."""
    copies: dict[Value, Value] = {}

    def visit(value: Value, depth: int) -> Value:
        root = value.root
        if root in copies or not isinstance(root, Table | Instance | Choice):
            return copies.get(root, value)
        if depth > DEEPEST_COPY:
            return machine.unknown("it is nested too deeply to copy")
        if isinstance(root, Choice):
            if not any(leaf.is_own for leaf in root.leaves):
                return value
            return Choice(root.test, visit(root.yes, depth + 1), visit(root.no, depth + 1), None)
        if depth and getattr(root, "base", None):  # a model's layers
            return value
        copies[root] = copy = convert(copy_of(machine, root))
        for key, entry in copy.store.items():
            copy.store.put(key, visit(entry, depth + 1), machine.time)
        return copy

    return visit(value, 0)


def _copy(invocation: Invocation, deep: bool = False) -> Value | None:
    root = invocation.args[0].root if invocation.args else None
    cls = root.cls if isinstance(root, Instance) else None
    if not isinstance(root, Table | Instance) or (cls and any(map(cls.find, COPY_HOOKS))):
        return None
    machine = invocation.machine
    return deep_copy(machine, root) if deep else copy_of(machine, root)


def _replace(invocation: Invocation) -> Value | None:
    root = invocation.args[0].root if invocation.args else None
    if not (isinstance(root, Instance) and root.cls) or invocation.open:
        return None
    machine = invocation.machine
    kept = {name: members.attribute(machine, root, name) for name in root.cls.fields}
    return classes.instantiate(machine, root.cls, Arguments([], kept | invocation.keywords), None)


def as_dict(machine: Machine, holder: Holder) -> Holder:
    is_record = isinstance(holder, Instance) and not holder.base
    return machine.view(holder.store) if is_record else holder


def as_namespace(machine: Machine, holder: Holder) -> Holder:
    if not (isinstance(holder, Table) and holder.kind == "dict"):
        return holder
    namespace = machine.namespace(holder.store.items(), holder.open)
    namespace.holds = holder.holds
    return namespace


def _asdict(invocation: Invocation) -> Value | None:
    machine, root = invocation.machine, invocation.args[0].root if invocation.args else None
    if not isinstance(root, Instance) or (root.cls and root.cls.dynamic):
        return None
    return deep_copy(machine, root, lambda copy: as_dict(machine, copy))


def _dict(invocation: Invocation) -> Table:
    table = invocation.machine.table("dict", (), invocation.node)
    update(invocation, table)
    return table


def _namespace(invocation: Invocation) -> Value:
    return as_namespace(invocation.machine, _dict(invocation))


def make_nested_namespace(invocation: Invocation) -> Value:
    machine = invocation.machine
    return deep_copy(machine, _dict(invocation), lambda copy: as_namespace(machine, copy))


def _list(invocation: Invocation, is_tuple: bool = False) -> Value:
    root = invocation.args[0].root if invocation.args else invocation.machine.table("list", ())
    if not (isinstance(root, Table) and root.kind == "list") or root.is_set:
        hooks.escape(invocation.machine, root)
        return invocation.op("list", invocation.args[0])
    copy = copy_of(invocation.machine, root)
    assert isinstance(copy, Table)
    copy.is_tuple, copy.node = is_tuple, None if invocation.args else invocation.node
    return copy


def _shuffle(invocation: Invocation) -> Value | None:
    table = invocation.args[0].root if invocation.args else None
    if not isinstance(table, Table):
        return None
    either = effects.any_of(invocation.machine, table.values(), "its list is shuffled")
    for key, value in table.store.items():
        if not value.root.is_data:
            invocation.machine.write(table.store, key, either)
    return Const(None)


COPY_HOOKS = ("__copy__", "__deepcopy__", "__getstate__", "__setstate__", "__reduce__")
NESTED_NAMESPACES = ("EasyDict", "Munch", "munchify", "Box", "ConfigDict", "AttrDict", "DotMap")
MAKERS: dict[str, Callable[[Invocation], Value | None]] = {
    "dict": _dict,
    "collections.OrderedDict": _dict,
    "list": _list,
    "tuple": lambda invocation: _list(invocation, is_tuple=True),
    "copy.copy": _copy,
    "copy.deepcopy": lambda invocation: _copy(invocation, deep=True),
    "dataclasses.replace": _replace,
    "dataclasses.asdict": _asdict,
    "*.shuffle": _shuffle,
    "*.SimpleNamespace": _namespace,
    "*.Namespace": _namespace,
    **{f"*.{name}": make_nested_namespace for name in NESTED_NAMESPACES},
}
