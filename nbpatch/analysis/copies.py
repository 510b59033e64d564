"""Making and copying dicts, lists and namespaces."""

from __future__ import annotations

from collections.abc import Callable

from nbpatch.analysis import classes, containers, effects, hooks, members, stores
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.values import (
    Arguments,
    Choice,
    Const,
    Holder,
    Instance,
    Table,
    Value,
)

DEEPEST_COPY = 8


def copy_of(machine: Machine, holder: Holder) -> Holder:
    entries = stores.entries(machine, holder)
    machine.spend(len(entries))
    copy: Holder
    if isinstance(holder, Table):
        is_open = holder.open or (holder.kind == "list" and stores.size(machine, holder) is None)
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
    containers.update(invocation, table)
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
