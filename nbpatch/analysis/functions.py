"""Defining the program's own functions, and applying decorators to them and to classes."""

from __future__ import annotations

import ast
from copy import copy

from nbpatch.analysis import calls, expressions, external, hooks
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import (
    Arguments,
    Class,
    Function,
    Instance,
    Partial,
    Value,
    as_op,
    package_of,
)

# Decorators that change only how a function is bound, or nothing that a trace can see.
TRANSPARENT = frozenset(
    """staticmethod classmethod property cached_property abstractmethod wraps override overload
    final contextmanager asynccontextmanager total_ordering unique dataclass define
    frozen""".split()  # noqa: SIM905
)


def define(machine: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Value:
    function = Function(node, machine.moment, machine.scope)
    name = getattr(node, "name", "")
    may_yield = "yield" in machine.unit.source and "yield" in machine.unit.source_of(node)
    function.is_resumed = isinstance(node, ast.AsyncFunctionDef) or (may_yield and _yields(node))
    function.is_generic = machine.decorating or name in hooks.ACCESS_HOOKS
    if name == "__getitem__":  # of a container, that is, and not of a data set
        function.is_generic = not (machine.scope.owner and machine.scope.owner.has_library_base)
    positional = [*node.args.posonlyargs, *node.args.args]
    defaults = [
        *zip(
            positional[len(positional) - len(node.args.defaults) :], node.args.defaults, strict=True
        ),
        *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
    ]
    for parameter, default in defaults:
        if default:
            function.defaults[parameter.arg] = expressions.evaluate(machine, default)
    return (
        function
        if isinstance(node, ast.Lambda)
        else decorate(machine, function, node.decorator_list)
    )


def _yields(node: ast.AST) -> bool:
    return any(
        isinstance(part, ast.Yield | ast.YieldFrom)
        or (not isinstance(part, ast.FunctionDef | ast.Lambda) and _yields(part))
        for part in ast.iter_child_nodes(node)
    )


def decorator_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return decorator_name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def decorate(machine: Machine, target: Value, decorators: list[ast.expr]) -> Value:
    for node in reversed(decorators):
        target = _apply(machine, target, node)
    return target


def _apply(machine: Machine, target: Value, node: ast.expr) -> Value:
    root, name = target.root, decorator_name(node)
    head = node.func if isinstance(node, ast.Call) else node
    by = expressions.evaluate(machine, head)
    if isinstance(by.root, Function | Class | Instance | Partial):
        decorating, machine.decorating = machine.decorating, True
        by = by if head is node else expressions.evaluate(machine, node)
        result = calls.call(machine, by, Arguments([target]))
        machine.decorating = decorating
        return result
    accessor = as_op(by, "attr")
    if accessor and isinstance(old := accessor.operands[0].root, Function) and name != "register":
        return with_accessors(old, **{name: target})  # `@rate.setter`
    if modelled := machine.library.decorate(machine, node, by, target):
        return modelled
    if isinstance(root, Function):
        root.decorators.add(name)
    if name not in TRANSPARENT and not machine.library.only_reads(package_of(by), name):
        text = f"`{machine.unit.text(head)}`"
        if head is not node:
            expressions.evaluate(machine, node)
        if isinstance(root, Class):
            root.dynamic = f"the decorator {text} may change it"
        elif isinstance(root, Function):
            external.may_run_later(machine, root, f"{text} may call code that changes it")
            root.wrapper = text
    return target


def with_accessors(getter: Function, **accessors: Value) -> Function:
    """A property made from a function."""
    made = copy(getter)
    made.root, made.decorators = made, {*getter.decorators, "property"}
    made.accessors = getter.accessors | accessors
    return made
