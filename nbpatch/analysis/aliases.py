"""Which of the program's objects can be reached through a value."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from nbpatch.analysis.machine import Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.operators import PURE
from nbpatch.analysis.values import (
    UNKNOWN,
    Call,
    Choice,
    Class,
    Const,
    Function,
    Generator,
    Holder,
    Instance,
    Op,
    Partial,
    Ref,
    Table,
    Value,
)

# External things through which the notebook's own variables can be reached.
MAIN_HANDLES = ("sys.modules", "sys._getframe", "inspect.currentframe", "inspect.stack", "__main__")
SCOPE_HANDLES = ("user_ns", "user_global_ns", "__globals__", "__closure__")


def aliased(machine: Machine, values: Iterable[Value]) -> list[Value]:
    """The program's own objects and functions that these values may be, or wrap."""
    found: list[Value] = []
    queue, seen = list(values), set()
    for value in queue:
        root = value.root
        if type(root) is Const or (type(root) is Ref and not root.name.startswith(MAIN_HANDLES)):
            continue
        if root.is_data and not (root.holds or root.is_config):
            continue
        if root.is_float or root.constant is not UNKNOWN or root in seen:
            continue
        seen.add(root)
        if root.is_data:
            found += [root] * root.is_config
            queue += root.holds
        elif type(root) is Op:
            queue += _exposed_by(machine, root)
        elif isinstance(root, (Holder, Function)):
            found.append(root)
        elif isinstance(root, Choice):
            queue += (root.yes, root.no)
        elif isinstance(root, Partial):
            queue += (root.function, *root.arguments.args, *root.arguments.keywords.values())
        elif isinstance(root, Generator):
            queue += (yielded for _, yielded in root.yields)
        elif isinstance(root, Ref):
            found.append(machine.view(machine.main))
        else:
            queue += root.holds
    return found


def _exposed_by(machine: Machine, op: Op) -> Iterable[Value]:
    if op.name in ("text", "len", "slice", "range") or not op.operands:
        return ()
    owner = op.operands[0].root
    if op.name == "attr":
        name = op.operands[1].constant
        if name in SCOPE_HANDLES:
            scopes = owner.scope.chain() if isinstance(owner, Function) else [machine.main]
            return [machine.view(scope) for scope in scopes]
        if isinstance(owner, (Call, Instance, Class)) and not name.startswith("__"):
            is_open = owner.store.open and not isinstance(owner, Call)
            return [owner] if is_open else owner.holds  # else it is a library's attribute
    if op.name in ("item", "element") and isinstance(owner, Table):
        return owner.values()
    return op.operands if op.name not in PURE or op.name in ("Add", "Mult") else ()


def reach(machine: Machine, values: Iterable[Value]) -> list[Value]:
    """All the objects and functions that code can get at from these values."""
    found = list(dict.fromkeys(aliased(machine, values)))
    seen = {each.store if isinstance(each, Holder) else each for each in found}
    for each in found:
        members = members_of(each).values() if isinstance(each, Holder) else ()
        for inner in aliased(machine, members):
            key = inner.store if isinstance(inner, Holder) else inner
            # A module's functions, and methods, are not there to be called back.
            if key not in seen and (isinstance(inner, Holder) or not _is_definition(each, inner)):
                seen.add(key)
                found.append(inner)
    machine.spend(len(found) // 8)
    return found


def _is_definition(holder: Value, function: Value) -> bool:
    in_scope = isinstance(holder, Holder) and isinstance(holder.store, Scope)
    return in_scope or (isinstance(function, Function) and function.scope.is_class)


def members_of(holder: Holder) -> dict[Hashable, Value]:
    """Its entries or attributes, with those that it inherits."""
    cls = holder.cls if isinstance(holder, Instance) else holder
    members: dict[Hashable, Value] = dict(holder.keywords.items()) if type(holder) is Call else {}
    for older in reversed(cls.lineage) if type(cls) is Class else ():
        members |= older.store.current
    return members | holder.store.current
