"""Reading and writing variables, attributes and entries."""

from __future__ import annotations

import ast
import builtins
import math
from collections.abc import Callable, Hashable
from functools import lru_cache, partial

from nbpatch.analysis import calls, effects, files, hooks, stores
from nbpatch.analysis.machine import Machine, is_resolved
from nbpatch.analysis.memory import Store
from nbpatch.analysis.operators import is_set
from nbpatch.analysis.trace import Write
from nbpatch.analysis.values import (
    UNKNOWN,
    Alias,
    Arguments,
    Call,
    Choice,
    Class,
    Const,
    Function,
    Holder,
    Instance,
    Op,
    Partial,
    Ref,
    Table,
    Value,
    as_op,
    signature,
)

BUILTIN_NAMES = frozenset(dir(builtins)) | {"display", "get_ipython", "__file__"}
_label = lru_cache(maxsize=4096)(Const)  # one for all the attributes of a name


def variable(machine: Machine, name: str, node: ast.AST | None) -> Value:
    scope = machine.scope if name in machine.scope.current else machine.scope.holder(name)
    if scope and (value := stores.read(machine, scope, name)):
        return Alias(value, node, machine.moment)
    if name not in BUILTIN_NAMES:
        machine.risks += 1
        if machine.lasting:  # it may be defined by the time that this code runs
            stores.read(machine, machine.scope.module, name)
        if machine.live:
            machine.trace.undefined.add(name)
    return Ref(name, node, machine.moment)


def put(machine: Machine, store: Store, key: Hashable, value: Value) -> None:
    counter = machine.counters and machine.counters.get((store, key))
    if counter and counter.loop in machine.path and machine.live:
        counter.ticks.append((machine.moment, value))
    machine.write(store, key, value)


def set_variable(machine: Machine, name: str, value: Value) -> None:
    put(machine, machine.scope.outer.get(name, machine.scope), name, value)


def attribute(machine: Machine, owner: Value, name: str, node: ast.AST | None = None) -> Value:
    root = owner.root
    if type(root) is Ref:
        dotted = f"{root.name}.{name}"
        found = stores.read(machine, machine.external, dotted) if machine.external.current else None
        found = found or machine.library.member(machine, owner, name)
        if not found and name == "pi" and machine.library.only_reads(root.name, name):
            return Const(math.pi, node, machine.moment)
        return Alias(found, node, machine.moment) if found else Ref(dotted, node, machine.moment)
    if type(root) is Choice:
        found = _each(root, partial(attribute, machine, name=name))
    else:
        found = None if type(root) is Op else own_attribute(machine, owner, name)
    found = found or machine.library.member(machine, owner, name)
    if not found and type(root) is Instance:
        found = hooks.missing_attribute(machine, owner, name)
    elif not (found or root.is_data or root.constant is UNKNOWN):
        found = files.part(owner, name)
    if found:
        return Alias(found, node, machine.moment)
    machine.risks += 1
    return Op("attr", (owner, _label(name)), node, machine.moment)


def own_attribute(machine: Machine, owner: Value, name: str) -> Value | None:
    """An attribute that the program itself has given an object or its class."""
    root = owner.root
    if type(root) is Table or not isinstance(root, Holder):
        return None
    if name == "__dict__":
        root.is_config = root.is_config or not root.is_own  # settings may be put in this way
        return machine.view(root.store)
    if not root.is_own:
        return stores.read(machine, root.store, name) if name in root.store.current else None
    cls = root.cls if isinstance(root, Instance) else root
    if not isinstance(cls, Class):
        return stores.read(machine, root.store, name)
    if name == "__class__" and cls is not root:
        return cls
    found = None
    for older in cls.lineage:
        if name in older.store.current:
            found = stores.read(machine, older.store, name)
            break
    is_method = found and isinstance(found.root, Function)
    own = None
    if cls is not root and (name in root.store.current or not is_method):
        own = None if found and hooks.intercepts(found) else stores.read(machine, root.store, name)
    found = own or (found and bind(machine, found, owner, name))
    if found and cls.dynamic and not isinstance(found.root, Function | Partial):
        return effects.doubt(machine, found, cls.dynamic)
    return found


def bind(machine: Machine, member: Value, owner: Value, name: str = "") -> Value:
    """What a member of a class comes to when it is read from `owner`."""
    function, holder = member.root, owner.root
    cls = holder.cls if isinstance(holder, Instance) else holder
    if type(function) is Choice and any(
        type(each) in (Function, Instance) for each in function.leaves
    ):
        arms = (partial(bind, machine, arm, owner, name) for arm in (function.yes, function.no))
        _, yes, no = machine.fork(function.test, *arms)
        return (
            member
            if (yes, no) == (function.yes, function.no)
            else Choice(function.test, yes, no, None)
        )
    if isinstance(function, Instance):
        instance = owner if isinstance(holder, Instance) else Const(None)
        return hooks.run(machine, member, "__get__", instance, cls or owner) or member
    if not isinstance(function, Function) or "staticmethod" in function.decorators:
        return member
    if "classmethod" in function.decorators:
        return Partial(function, Arguments([cls or owner]))
    if not isinstance(holder, Instance):
        return member
    if not function.decorators & {"property", "cached_property"}:
        return Partial(function, Arguments([owner]))
    result = calls.call(machine, function, Arguments([owner]))
    if "cached_property" in function.decorators:
        machine.write(holder.store, name, result)
    return result


def item(machine: Machine, owner: Value, index: Value, node: ast.AST | None = None) -> Value:
    root, key, found = owner.root, index.known, None
    if root.is_own:
        key = key_of(machine, root, key)
        found = hooks.item(machine, owner, index) or _slice(machine, root, index)
    elif type(root) is Choice:
        found = _each(root, partial(item, machine, index=index))
    if not found and key is not UNKNOWN:
        if isinstance(root, Table) or (isinstance(root, Holder) and key in root.store.current):
            found = stores.read(machine, root.store, key)
        found = found or machine.library.member(machine, owner, key)
        found = found or hooks.run(machine, owner, "__missing__", index)
    machine.risks += not (found and is_set(found))
    if found:
        return Alias(found, node, machine.moment)
    return Op("item", (owner, index), node, machine.moment)


def key_of(machine: Machine, root: Value, key: Hashable) -> Hashable:
    """Where an index is stored, or UNKNOWN."""
    if not (isinstance(root, Table) and root.kind == "list"):
        return key
    index: Hashable = UNKNOWN
    if isinstance(key, int) and not root.open:
        count = stores.size(machine, root) if key < 0 else 0
        index = index if count is None else key + count
    return index


def _slice(machine: Machine, root: Value, index: Value) -> Value | None:
    bounds = as_op(index, "slice")
    if not (bounds and isinstance(root, Table)) or stores.size(machine, root) is None:
        return None
    start, stop, step = (each.known for each in bounds.operands)
    if step == 0 or not all(each is None or isinstance(each, int) for each in (start, stop, step)):
        return None
    return machine.table(
        "list", enumerate([v for _, v in stores.entries(machine, root)][start:stop:step])
    )


def _each(root: Value, get: Callable[[Value], Value]) -> Value | None:
    """Read from both arms of an undecided choice between the program's own objects."""
    if not isinstance(root, Choice) or not any(leaf.is_own for leaf in root.leaves):
        return None
    if root.yes.known is None or root.no.known is None:
        return get(root.no if root.yes.known is None else root.yes)
    return Choice(root.test, _on(root, get(root.yes), True), _on(root, get(root.no), False), None)


def _on(choice: Choice, value: Value, taken: bool) -> Value:
    """A value on one arm of a choice, where it depends on the same test."""
    inner = value.root
    if isinstance(inner, Choice) and inner.test is choice.test:
        return inner.yes if taken else inner.no
    return value


def set_member(machine: Machine, owner: Value, key: Hashable, value: Value) -> None:
    """Assign an attribute or entry, past any hook."""
    _store(machine, owner, key, value)
    if not (owner.root.is_own or all(leaf.is_own for leaf in owner.alternatives)):
        machine.trace.writes.append(Write(owner, key, value, machine.moment))
        for loop in machine.moment.loops:
            loop.assigned.add((signature(owner), key))


def _store(machine: Machine, owner: Value, key: Hashable, value: Value) -> None:
    root = owner.root
    key = key_of(machine, root, key)
    reason = "it may be what an assignment to an unresolved target changes"
    if isinstance(root, Choice) and any(leaf.is_own for leaf in root.leaves):
        yes, no = root.yes, root.no
        machine.fork(
            root.test,
            partial(_store, machine, yes, key, value),
            partial(_store, machine, no, key, value),
        )
    elif isinstance(root, Choice):
        for leaf in root.leaves:
            _store(machine, leaf, key, value)
    elif key is UNKNOWN and (root.is_own or root.is_config):
        assert isinstance(root, Holder)
        effects.invalidate(machine, [root], reason)
        root.holds += (value,)
    elif isinstance(root, Holder) and key is not UNKNOWN:
        put(machine, root.store, key, value)
        if isinstance(root, Call) and is_resolved(value) and not getattr(value.root, "cls", None):
            root.is_config = True
    elif isinstance(root, Ref):
        name, new = (root.name, None) if key is UNKNOWN else (f"{root.name}.{key}", value)
        machine.write(machine.external, name, new or Op("changed", (owner,)))
    elif isinstance(root, Function):  # such as its `__defaults__`
        root.defaults = {} if str(key).endswith("defaults__") else root.defaults
    if not (root.is_own or isinstance(root, Choice)):
        behind = root.holds if isinstance(root, Call) else [owner]
        effects.invalidate(machine, behind, reason, UNKNOWN if key == "cell_contents" else key)
