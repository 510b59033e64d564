"""The built-in functions that look at objects and scopes, such as `getattr` and `vars`."""

from __future__ import annotations

from collections.abc import Callable

from nbpatch.analysis import (
    copies,
    functions,
    hooks,
    members,
    stores,
)
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.operators import is_set
from nbpatch.analysis.values import (
    Call,
    Class,
    Const,
    Function,
    Holder,
    Instance,
    Ref,
    Table,
    Value,
)

ABSTRACT = ("numbers.", "typing.", "collections.abc.")


def _getattr(invocation: Invocation) -> Value | None:
    if len(invocation.args) < 2 or not isinstance(name := invocation.args[1].known, str):
        return None
    owner, _, *fallback = invocation.args
    if fallback and _has(invocation.machine, owner, name) is False:
        return invocation.alias(fallback[0])
    return members.attribute(invocation.machine, owner, name, invocation.node)


def _has(machine: Machine, owner: Value, name: str) -> bool | None:
    root = owner.root
    if name == "__len__" and (has_length := machine.library.has_length(owner)) is not None:
        return has_length
    if not isinstance(root, Holder) or isinstance(root, Table):
        return None
    cls = root.cls if isinstance(root, Instance) else root
    inherited = cls.find(name) if isinstance(cls, Class) else None
    if found := inherited or stores.read(machine, root.store, name):
        return is_set(found)
    is_plain = cls is None or (
        isinstance(cls, Class) and not (cls.foreign_bases or cls.dynamic or cls.find("__getattr__"))
    )
    return False if is_plain and not root.store.open else None


def _hasattr(invocation: Invocation) -> Value | None:
    if len(invocation.args) != 2 or not isinstance(name := invocation.args[1].known, str):
        return None
    has = _has(invocation.machine, invocation.args[0], name)
    return None if has is None else Const(has)


def _setattr(invocation: Invocation) -> Value | None:
    """`setattr`, or `delattr`."""
    if len(invocation.args) not in (2, 3) or invocation.open:
        return None
    owner, name, *value = invocation.args
    hooks.set_attribute(invocation.machine, owner, name, value[0] if value else None)
    return Const(None)


def _isinstance(invocation: Invocation) -> Value | None:
    if len(invocation.args) != 2:
        return None
    subject, kinds = (argument.root for argument in invocation.args)
    options = [kind.root for kind in kinds.values()] if isinstance(kinds, Table) else [kinds]
    answers = {_is_a(invocation.machine, subject, option) for option in options}
    result = invocation.op("isinstance", *invocation.args)
    if True in answers or None not in answers:
        result.constant = True in answers
    return result


def _is_a(machine: Machine, subject: Value, kind: Value) -> bool | None:
    if isinstance(kind, Class) and isinstance(subject, Instance | Const | Table):
        return isinstance(subject, Instance) and kind in (
            subject.cls.lineage if subject.cls else []
        )
    if not isinstance(kind, Ref):
        return None
    name = kind.name.rpartition(".")[2]
    if isinstance(subject, Const):
        is_a = name in (base.__name__ for base in type(subject.constant).__mro__)
        return is_a or (None if kind.name.startswith(ABSTRACT) else False)
    if isinstance(subject, Table) and name in ("dict", "str", "int", "float"):
        return subject.kind == name
    if isinstance(subject, Call) and subject.short_name[:1].isupper():
        return subject.short_name == name or (
            None if machine.library.is_base_class(name) else False
        )
    return None


def _vars(invocation: Invocation) -> Value | None:
    """`vars`, or `locals`, which in a function is a copy."""
    machine, scope = invocation.machine, invocation.machine.scope
    if invocation.args:
        return members.attribute(machine, invocation.args[0], "__dict__", invocation.node)
    is_function = scope.parent and not scope.is_class
    return copies.copy_of(machine, machine.view(scope)) if is_function else machine.view(scope)


def _type(invocation: Invocation) -> Value | None:
    root = invocation.args[0].root if len(invocation.args) == 1 else None
    return root.cls if isinstance(root, Instance) else None


def _property(invocation: Invocation) -> Value | None:
    getter, setter = invocation.argument("fget", 0), invocation.argument("fset", 1)
    if not (getter and isinstance(getter.root, Function)):
        return None
    return functions.with_accessors(getter.root, **({"setter": setter} if setter else {}))


FUNCTIONS: dict[str, Callable[[Invocation], Value | None]] = {
    "globals": lambda invocation: invocation.machine.view(invocation.machine.scope.module),
    "vars": _vars,
    "locals": _vars,
    "type": _type,
    "property": _property,
    "delattr": _setattr,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "setattr": _setattr,
    "isinstance": _isinstance,
}
