"""What calls of built-in functions and of the standard library come to."""

from __future__ import annotations

import ast
from collections.abc import Callable

from nbpatch.analysis import calls, classes, command_line, containers, loops, members
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.operators import FUNCTIONS
from nbpatch.analysis.values import (
    Arguments,
    Call,
    Class,
    Const,
    Holder,
    Instance,
    Partial,
    Ref,
    Table,
    Value,
    as_op,
)

NUMERIC_MODULES = ("", "math", "numpy")


def call(
    machine: Machine, callee: Value, arguments: Arguments, node: ast.AST | None
) -> Value | None:
    """The result of a call that is understood, or None."""
    root = callee.root
    invocation = Invocation(machine, arguments.args, arguments.keywords, node)
    if isinstance(root, Ref):
        module, _, name = root.name.rpartition(".")
        if name in FUNCTIONS and module in NUMERIC_MODULES and arguments.args:
            converted = invocation.op(name, *arguments.args)
            machine.risks += isinstance(arguments.args[0].known, str)
            return converted
        handler = (
            HANDLERS.get(root.name)
            or HANDLERS.get(f"*.{name}")
            or containers.MAKERS.get(root.name)
            or (containers.make_namespace if name in containers.NAMESPACES else None)
        )
        result = handler(invocation) if handler else None
        if arguments.open and isinstance(result, Table):
            result.open = True
        return result or command_line.call_function(machine, root.name, arguments)
    method = as_op(root, "attr")
    if not method:
        return None
    owner, name = method.operands[0], method.operands[1].known
    if isinstance(owner.root, Table) or (isinstance(owner.root, Instance) and not owner.root.base):
        assert isinstance(owner.root, Holder)
        return containers.call_method(invocation, owner.root, name)
    if isinstance(owner.known, str):
        return invocation.op(name if name in FUNCTIONS else "text", owner, *arguments.args)
    if as_op(owner, "super"):
        return classes.call_super(machine, name, arguments, node)
    return command_line.call_method(machine, owner, name, arguments)


def _len(invocation: Invocation) -> Value | None:
    if len(invocation.args) != 1:
        return None
    machine, sized = invocation.machine, loops.unwrap(invocation.args[0])
    if given := machine.library.length(sized):
        return invocation.alias(given)
    length = invocation.op("len", sized)
    root = sized.root
    if isinstance(root, Table) and not root.open:
        length.constant = len(root.store.current)
    has_length = isinstance(root, Table) or machine.library.has_length(sized)
    machine.risks += not has_length
    if not has_length and any(
        _catches_type_error(frame) for frame in machine.path if frame.moment.scope is machine.scope
    ):
        machine.raising = has_length is False
        machine.trace.len_in_try.add(root)
    return length


def _catches_type_error(frame: Frame) -> bool:
    """Whether this is a `try` that is there for a failing `len`, and not for all of training."""
    statement = frame.moment.statement
    if frame.kind != "try" or not isinstance(statement, ast.Try):
        return False
    caught = " ".join(
        ast.unparse(each.type) if each.type else "Exception" for each in statement.handlers
    )
    is_short = not any(isinstance(line, ast.For | ast.While) for line in statement.body)
    return "TypeError" in caught or ("Exception" in caught and is_short)


def _range(invocation: Invocation) -> Value | None:
    args = invocation.args
    if not 1 <= len(args) <= 3:
        return None
    start, stop, *stride = args if len(args) > 1 else (Const(0), args[0])
    return invocation.op("range", start, stop, *(stride or [Const(1)]))


def _enumerate(invocation: Invocation) -> Value | None:
    start = invocation.args[1:] or [invocation.keywords.get("start", Const(0))]
    return invocation.op("enumerate", invocation.args[0], start[0]) if invocation.args else None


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
    if members.own_attribute(machine, owner, name):
        return True
    cls = root.cls if isinstance(root, Instance) else root
    is_plain = cls is None or (isinstance(cls, Class) and not cls.foreign_bases)
    return False if is_plain else None


def _hasattr(invocation: Invocation) -> Value | None:
    if len(invocation.args) != 2 or not isinstance(name := invocation.args[1].known, str):
        return None
    has = _has(invocation.machine, invocation.args[0], name)
    return None if has is None else Const(has)


def _setattr(invocation: Invocation) -> Value | None:
    if len(invocation.args) != 3:
        return None
    owner, name, value = invocation.args
    members.set_member(invocation.machine, owner, name.known, value)
    return Const(None)


def _isinstance(invocation: Invocation) -> Value | None:
    if len(invocation.args) != 2:
        return None
    subject, kinds = (argument.root for argument in invocation.args)
    options = [kind.root for kind in kinds.values()] if isinstance(kinds, Table) else [kinds]
    answers = {_is_a(subject, option) for option in options}
    result = invocation.op("isinstance", *invocation.args)
    if True in answers or None not in answers:
        result.constant = True in answers
    return result


def _is_a(subject: Value, kind: Value) -> bool | None:
    if isinstance(kind, Class) and isinstance(subject, Instance | Const | Table):
        return isinstance(subject, Instance) and kind in (
            subject.cls.lineage if subject.cls else []
        )
    name = kind.name.rpartition(".")[2] if isinstance(kind, Ref) else ""
    if name and isinstance(subject, Const):
        return name in (base.__name__ for base in type(subject.constant).__mro__)
    if name and isinstance(subject, Call) and subject.short_name[:1].isupper():
        is_base_class = name.lstrip("_") in ("Module", "Optimizer", "LRScheduler", "Tensor")
        return subject.short_name == name or (None if is_base_class or "Data" in name else False)
    return None


def _partial(invocation: Invocation) -> Value | None:
    if not invocation.args:
        return None
    return Partial(invocation.args[0], Arguments(invocation.args[1:], invocation.keywords))


def _field(invocation: Invocation) -> Value | None:
    if factory := invocation.keywords.get("default_factory"):
        return calls.call(invocation.machine, factory, Arguments([]))
    return invocation.keywords.get("default") or next(iter(invocation.args), None)


def _vars(invocation: Invocation) -> Value | None:
    return (
        containers.entries_of(invocation.machine, invocation.args[0]) if invocation.args else None
    )


def _wrapper(name: str) -> Callable[[Invocation], Value]:
    return lambda invocation: invocation.op(name, *invocation.args)


HANDLERS: dict[str, Callable[[Invocation], Value | None]] = {
    "len": _len,
    "range": _range,
    "*.trange": _range,
    "enumerate": _enumerate,
    "zip": _wrapper("zip"),
    "iter": _wrapper("iter"),
    "super": _wrapper("super"),
    "itertools.islice": _wrapper("islice"),
    "itertools.cycle": _wrapper("cycle"),
    "itertools.count": lambda invocation: invocation.op("count", *invocation.args, Const(0)),
    "globals": lambda invocation: invocation.machine.view(invocation.machine.scope.module),
    "vars": _vars,
    "dataclasses.asdict": _vars,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "setattr": _setattr,
    "isinstance": _isinstance,
    "dataclasses.field": _field,
    "pydantic.Field": _field,
    "functools.partial": _partial,
    "types.MethodType": _partial,
}
