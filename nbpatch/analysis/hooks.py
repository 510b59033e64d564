"""Special methods, properties and descriptors: code that runs on plain-looking access."""

from __future__ import annotations

import ast
import re
from functools import lru_cache, partial

from nbpatch.analysis import calls, deferral, effects, members
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import (
    UNKNOWN,
    Arguments,
    Choice,
    Class,
    Const,
    Function,
    Holder,
    Instance,
    Table,
    Value,
)

ACCESS_HOOKS = {
    *("__getattr__", "__setattr__", "__delattr__", "__get__", "__set__", "__delete__"),
    *("__setitem__", "__delitem__", "__missing__"),
}
# Special methods that are run at their place, so that no one else need be suspected of it.
FOLLOWED = {*ACCESS_HOOKS, "__init__", "__post_init__", "__call__", "__enter__", "__exit__"}
OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.BitOr: "or"}
OPERATORS |= {ast.Pow: "pow", ast.MatMult: "matmul", ast.FloorDiv: "floordiv", ast.Mod: "mod"}
# A method that may write to more than its own object, and the variable that it writes through.
WRITES_OUTSIDE = re.compile(
    r"(?m)(?:^|: )\s*(?:global |nonlocal |(\w+)[.\[][^=\n(]*[^=!<>\n(]=[^=])|\b(\w+)\.update\("
)


def run(machine: Machine, owner: Value, name: str, *args: Value) -> Value | None:
    """Call a special method, if the program defines it for this object."""
    root = owner.root
    method = root.cls.find(name) if type(root) is Instance and root.cls else None
    if not (method and isinstance(method.root, Function)):
        return None
    return calls.call(machine, method, Arguments([owner, *args]))


def intercepts(member: Value) -> bool:
    """Whether a member of a class comes before an instance's own attribute."""
    root = member.root
    if isinstance(root, Choice):
        return any(map(intercepts, root.leaves))
    if isinstance(root, Instance):
        return bool(root.cls and root.cls.find("__set__"))
    return isinstance(root, Function) and "property" in root.decorators


def missing_attribute(machine: Machine, owner: Value, name: str) -> Value | None:
    root = owner.root
    is_inherited = isinstance(root, Instance) and (
        root.base or (root.inherits("dict") and hasattr(dict, name))
    )
    return None if is_inherited else run(machine, owner, "__getattr__", Const(name))


def item(machine: Machine, owner: Value, index: Value) -> Value | None:
    root = owner.root
    if not (isinstance(root, Instance) and root.cls):
        return None
    if root.base:  # a data set, say, which stays unresolved
        escape(machine, root)
        return None
    return run(machine, owner, "__getitem__", index)


def set_attribute(machine: Machine, owner: Value, name: Value, value: Value | None) -> None:
    """`owner.name = value`, or `del owner.name` for no value."""
    given = [value] if value else []
    if not _through_hook(machine, owner, "__setattr__" if value else "__delattr__", name, *given):
        set_plain_attribute(machine, owner, name, value)


def set_plain_attribute(machine: Machine, owner: Value, name: Value, value: Value | None) -> None:
    """What `object.__setattr__` does."""
    root, key, given = owner.root, name.known, [value] if value else []
    cls = root.cls if isinstance(root, Instance) else None
    member = cls.find(key) if cls and key is not UNKNOWN else None
    if member and intercepts(member):
        if isinstance(member.root, Choice):
            effects.invalidate(machine, [owner], f"a hook for {key} may change it")
        elif not isinstance(member.root, Function):
            run(machine, member, "__set__" if value else "__delete__", owner, *given)
        elif accessor := member.root.accessors.get("setter" if value else "deleter"):
            calls.call(machine, accessor, Arguments([owner, *given]))
    elif key in ("__dict__", "__class__") and isinstance(root, Instance) and value:
        if (
            value.root is not root
        ):  # `self.__dict__ = self` is what a dict subclass does here anyway
            effects.invalidate(machine, [owner], f"its {key} is replaced")
    else:
        _set(machine, owner, name, value)


def set_item(machine: Machine, owner: Value, index: Value, value: Value | None) -> None:
    """`owner[index] = value`, or `del owner[index]` for no value."""
    given = [value] if value else []
    if not _through_hook(machine, owner, "__setitem__" if value else "__delitem__", index, *given):
        _set(machine, owner, index, value)


def _through_hook(machine: Machine, owner: Value, name: str, *args: Value) -> bool:
    if not isinstance(owner.root, Choice):
        return bool(run(machine, owner, name, *args))
    classes = (each.cls for each in owner.alternatives if isinstance(each, Instance))
    key = args[0].known
    for cls in filter(None, classes):
        if cls.find(name) or ((member := cls.find(key)) and intercepts(member)):
            effects.invalidate(machine, [owner], f"a hook of {cls.name} may change it")
            return True
    return False


def _set(machine: Machine, owner: Value, index: Value, value: Value | None) -> None:
    root = owner.root
    is_list = isinstance(root, Table) and root.kind == "list"
    takes_any_key = root.is_own and not (is_list or getattr(root, "cls", None))
    is_there = root.is_own and isinstance(root, Holder) and index.known in root.store.current
    is_frozen = getattr(root, "is_tuple", False) or (
        isinstance(root, Instance) and root.cls and root.cls.is_record
    )
    machine.risks += bool(is_frozen or not (is_there or (value and takes_any_key)))
    if value:
        members.set_member(machine, owner, index.known, value)
    elif isinstance(root, Holder) and index.known is not UNKNOWN and not is_list:
        machine.write(root.store, index.known, None)
    else:
        effects.invalidate(machine, [owner], "something is deleted from what holds it")


def operate(
    machine: Machine, operator: ast.operator, left: Value, right: Value, in_place: bool = False
) -> Value | None:
    """The result of an operator that one of the program's classes defines."""
    name = OPERATORS.get(type(operator), "")
    result = (
        (run(machine, left, f"__i{name}__", right) if in_place else None)
        or run(machine, left, f"__{name}__", right)
        or run(machine, right, f"__r{name}__", left)
    )
    if not result:
        escape(machine, left.root, right.root)
    return result


def escape(machine: Machine, *roots: Value) -> None:
    """Objects are used in a way that is not modelled, so their methods may be run from now on."""
    for root in roots:
        if type(root) is Instance and root.cls and root not in machine.rehearsed:
            if machine.possible:
                machine.rehearsed.add(root)
            for name, method in _called_implicitly(root.cls):
                reason = f"{root.cls.name}.{name} may change it"
                arguments = Arguments([root], {}, open=True)
                deferral.rehearse(
                    machine, partial(calls.call, machine, method, arguments), reason, True
                )


def _called_implicitly(cls: Class) -> list[tuple[str, Function]]:
    """The methods that Python or a base class may call, and that could change a setting."""
    found = []
    for older in cls.lineage:
        for key, member in older.store.items():
            name, method = str(key), member.root
            if not isinstance(method, Function) or name in FOLLOWED:
                continue
            is_special = name.startswith("__") and name.endswith("__")
            if cls.foreign_bases and not _writes_outside(method):
                continue
            if is_special or cls.foreign_bases:
                found.append((name, method))
    return found


@lru_cache(maxsize=1024)
def _written_through(source: str) -> tuple[str | None, ...]:
    return tuple(match[1] or match[2] for match in WRITES_OUTSIDE.finditer(source))


def _writes_outside(method: Function) -> bool:
    for name in _written_through(method.moment.unit.source_of(method.node)):
        held = method.scope.lookup(name) if name else None
        if not name or (held and held.root.is_own):
            return True
    return False
