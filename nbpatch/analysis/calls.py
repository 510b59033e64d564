"""Calls: entering the program's own functions, and recording those that go out of sight."""

from __future__ import annotations

import ast

from nbpatch.analysis import classes, expressions, members, standard, statements
from nbpatch.analysis.machine import Activation, Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.operators import choose, operate
from nbpatch.analysis.values import (
    Alias,
    Arguments,
    Call,
    Choice,
    Class,
    Const,
    Function,
    Generator,
    Instance,
    Omitted,
    Partial,
    Ref,
    Returned,
    Unknown,
    Value,
)

CALL_COST = 3  # in statements
DEEPEST_CALL = 32
DEEPEST_DEAD_CALL = 3


def define_function(
    machine: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
) -> Function:
    function = Function(node, machine.moment, machine.scope)
    positional = [*node.args.posonlyargs, *node.args.args]
    defaults = [
        *zip(reversed(positional), reversed(node.args.defaults), strict=False),
        *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
    ]
    for parameter, default in defaults:
        if default:
            function.defaults[parameter.arg] = expressions.evaluate(machine, default)
    if not isinstance(node, ast.Lambda):
        function.decorators = {decorator_name(each) for each in node.decorator_list}
    return function


def decorator_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return decorator_name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def call(
    machine: Machine, callee: Value, arguments: Arguments, node: ast.AST | None = None
) -> Value:
    root = callee.root
    if isinstance(root, Partial):
        filled = root.arguments
        keywords = filled.keywords | arguments.keywords
        joined = Arguments(filled.args + arguments.args, keywords, filled.open or arguments.open)
        return call(machine, root.function, joined, node)
    if isinstance(root, Choice) and any(map(_is_callable, root.leaves)):
        yes, no = root.yes, root.no
        _, first, second = machine.fork(
            root.test,
            lambda: call(machine, yes, arguments, node),
            lambda: call(machine, no, arguments, node),
        )
        return Choice(root.test, first, second, None, node, machine.moment)
    if isinstance(root, Function) and _may_enter(machine, root):
        return _enter(machine, root, arguments, node)
    if isinstance(root, Class):
        return classes.instantiate(machine, root, arguments, node)
    if isinstance(root, Instance):
        for name in ("__call__", "forward"):
            if method := members.own_attribute(machine, callee, name):
                return call(machine, method, arguments, node)
    return standard.call(machine, callee, arguments, node) or call_out(
        machine, callee, arguments, node
    )


def _is_callable(root: Value) -> bool:
    return isinstance(root, Function | Partial | Class | Instance | Ref)


def call_out(machine: Machine, callee: Value, arguments: Arguments, node: ast.AST | None) -> Value:
    outside = Call(callee, arguments, node, machine.moment, machine.tick())
    machine.trace.calls.append(outside)
    machine.risks += outside.name != "print"
    if result := machine.library.call(machine, outside):
        return result if result is outside else Alias(result, node, machine.moment)
    for argument in outside.arguments:
        if isinstance(argument.root, Function | Partial):
            # Whoever is handed a function will presumably call it.
            call(machine, argument, Arguments([], {}, open=True))
    return outside


def _may_enter(machine: Machine, function: Function) -> bool:
    if len(machine.stack) >= DEEPEST_CALL or machine.library.can_skip_call(machine, function):
        return False
    if not machine.live:
        dead = sum(not activation.frame.moment.live for activation in machine.stack)
        if dead >= DEEPEST_DEAD_CALL:
            return False
    return all(activation.function.node is not function.node for activation in machine.stack)


def _enter(
    machine: Machine, function: Function, arguments: Arguments, node: ast.AST | None
) -> Value:
    scope = Scope(machine.tick(), function.scope)
    for name, value in _bind(machine, function, arguments, node).items():
        scope.put(name, value, machine.time)
    machine.spend(CALL_COST)
    frame = Frame("call", machine.moment, function, node=node)
    activation = Activation(function, frame, scope)
    if machine.live:
        machine.trace.entered.add(function.node)
    machine.stack.append(activation)
    try:
        with machine.inside(frame), machine.within(function.moment.unit, scope):
            inside = machine.begin(function.moment.statement)
            if isinstance(function.node, ast.Lambda):
                result = expressions.evaluate(machine, function.node.body)
                return Returned(result, node, frame, inside)
            flow = statements.run_block(machine, function.node.body)
    finally:
        machine.stack.pop()
    if activation.yields:
        return Returned(Generator(frame, activation.yields), node, frame, inside)
    result = _result(activation.returns, len(machine.path) + 1, falls_through=flow is None)
    returned = Returned(result, node, frame, inside)
    returned.returns = [moment for moment, _ in activation.returns if moment.live]
    return returned


def _bind(
    machine: Machine, function: Function, arguments: Arguments, node: ast.AST | None
) -> dict[str, Value]:
    declared = function.node.args
    positional = [parameter.arg for parameter in (*declared.posonlyargs, *declared.args)]
    names = positional + [parameter.arg for parameter in declared.kwonlyargs]
    bound = dict(zip(positional, arguments.args, strict=False))
    bound |= {name: value for name, value in arguments.keywords.items() if name in names}
    for name in names:
        if name in bound:
            continue
        # What is unpacked from out of sight may override a default; a mere callback does not.
        overridden = arguments.open and bool(arguments.keywords or arguments.args[1:])
        default = None if overridden else function.defaults.get(name)
        unseen = Unknown(f"{name} is passed in by code that is out of sight")
        bound[name] = Omitted(default, name, node, machine.moment) if default else unseen
    if declared.vararg:
        extra = enumerate(arguments.args[len(positional) :])
        bound[declared.vararg.arg] = machine.table("list", extra)
    if declared.kwarg:
        rest = [(name, value) for name, value in arguments.keywords.items() if name not in names]
        bound[declared.kwarg.arg] = table = machine.table("dict", rest)
        table.open = arguments.open
    return bound


def _result(returns: list[tuple[Moment, Value]], depth: int, falls_through: bool) -> Value:
    """Fold the returns, last first, into choices on the branches that lead to each."""
    result: Value | None = Const(None) if falls_through or not returns else None
    for moment, value in reversed(returns):
        reached: Value | None = None
        for frame in moment.path[depth:]:
            if frame.kind == "loop":
                test: Value = Unknown("it is returned from inside a loop")
            elif frame.kind == "branch":
                test = frame.value if frame.taken else operate("Not", frame.value)
            else:
                continue
            reached = choose(reached, test, reached) if reached else test
        result = choose(reached, value, result) if reached and result else value
    assert result
    return result
