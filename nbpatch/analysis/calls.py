"""Calls: entering the program's own functions, and recording external ones."""

from __future__ import annotations

import ast
from functools import partial

from nbpatch.analysis import (
    classes,
    deferral,
    effects,
    expressions,
    external,
    members,
    standard,
    statements,
)
from nbpatch.analysis.machine import Activation, Machine
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.operators import choose, operate
from nbpatch.analysis.values import (
    Alias,
    Arguments,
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


def call(
    machine: Machine, callee: Value, arguments: Arguments, node: ast.AST | None = None
) -> Value:
    root = callee.root
    if type(root) is Partial:
        return call(machine, root.function, _joined(machine, root.arguments, arguments), node)
    if type(root) is Choice and any(map(_is_callable, root.leaves)):
        _, first, second = machine.fork(
            root.test,
            partial(call, machine, root.yes, arguments, node),
            partial(call, machine, root.no, arguments, node),
        )
        return Choice(root.test, first, second, None, node, machine.moment)
    if type(root) is Function:
        return _call_function(machine, callee, root, arguments, node)
    if type(root) is Class:
        return classes.instantiate(machine, root, arguments, node)
    if root.is_own:
        for name in ("__call__", machine.library.call_method):
            if method := members.own_attribute(machine, callee, name):
                return call(machine, method, arguments, node)
    result = standard.may_know(machine, root) and standard.call(machine, callee, arguments, node)
    return result or external.call(machine, callee, arguments, node)


def _is_callable(root: Value) -> bool:
    return isinstance(root, Function | Partial | Class | Instance | Ref)


def _joined(machine: Machine, filled: Arguments, given: Arguments) -> Arguments:
    keywords = filled.keywords
    if given.open and not given.keeps_defaults:
        reason = "what is unpacked into the call may override it"
        keywords = {name: effects.blur(machine, value, reason) for name, value in keywords.items()}
    is_open, keeps_defaults = filled.open or given.open, given.keeps_defaults and not filled.open
    return Arguments(filled.args + given.args, keywords | given.keywords, is_open, keeps_defaults)


def _call_function(
    machine: Machine, callee: Value, function: Function, arguments: Arguments, node: ast.AST | None
) -> Value:
    first = arguments.args[0].root if arguments.args else None
    # The same method of another object, like a layer inside a layer, is no recursion.
    repeats = sum(
        each.function is function
        and not (isinstance(first, Instance) and _first_argument(each) is not first)
        for each in machine.stack
    )
    dead = 0 if machine.possible else sum(not each.frame.moment.live for each in machine.stack)
    too_deep = len(machine.stack) >= DEEPEST_CALL
    if repeats or too_deep or dead >= DEEPEST_DEAD_CALL:
        reason = f"{callee.text or 'a call'} is nested too deeply to follow, and may change it"
        if too_deep:
            effects.invalidate(machine, [machine.view(function.scope.module)], reason)
        elif repeats == 1 and machine.possible:
            again = partial(_enter, machine, function, _blurred(machine, arguments, reason), node)
            deferral.rehearse(machine, again, reason, lasts=False)
    elif not machine.library.can_skip_call(machine, function):
        if not function.wrapper:
            return _enter(machine, function, arguments, node)
        reason = f"the decorator {function.wrapper} may change it"
        with deferral.deferred(machine, function.node, reason):
            result = _enter(machine, function, _blurred(machine, arguments, reason), node)
        return Alias(effects.doubt(machine, result, reason), node, machine.moment)
    return external.record(machine, callee, arguments, node)


def _first_argument(activation: Activation) -> Value | None:
    first = next(iter(activation.scope.history.values()), [(0, None)])[0][1]
    return first and first.root


def _blurred(machine: Machine, given: Arguments, reason: str) -> Arguments:
    keywords = {name: effects.blur(machine, each, reason) for name, each in given.keywords.items()}
    return Arguments([effects.blur(machine, each, reason) for each in given.args], keywords, True)


def _enter(
    machine: Machine, function: Function, arguments: Arguments, node: ast.AST | None
) -> Returned:
    if not function.is_resumed:
        return _run(machine, function, arguments, node)
    reason = f"{getattr(function.node, 'name', 'a generator')} may change it whenever it is resumed"
    run = partial(_run, machine, function, arguments, node)
    with deferral.deferred(machine, node or function.node, reason, run) as region:
        result = run()
    if isinstance(result.root, Generator):
        result.root.region = region
    return result


def _run(
    machine: Machine, function: Function, arguments: Arguments, node: ast.AST | None
) -> Returned:
    scope = Scope(machine.tick(), function.scope)
    scope.is_generic = function.is_generic
    for name, value in _bind(machine, function, arguments, node).items():
        scope.put(name, value, machine.time)
    machine.spend(CALL_COST)
    frame = Frame("call", machine.moment, function, node=node)
    activation = Activation(function, frame, scope, len(machine.jumps))
    mark = len(machine.journal)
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
            effects.join_jumps(machine, activation.first_jump, mark, ("return",))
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
    by_keyword = names[len(declared.posonlyargs) :]
    bound = dict(zip(positional, arguments.args, strict=False))
    bound |= {name: value for name, value in arguments.keywords.items() if name in by_keyword}
    has_defaults = not arguments.open or arguments.keeps_defaults
    for name in names:
        if name in bound:
            continue
        default = function.defaults.get(name)
        if default and has_defaults:
            site = None if machine.scope.is_generic else node
            bound[name] = Omitted(default, name, site, machine.moment)
        else:
            bound[name] = unseen = Unknown(f"{name} is passed in by external code")
            unseen.holds = (default, *arguments.unpacked) if default else arguments.unpacked
    if declared.vararg:
        extra = enumerate(arguments.args[len(positional) :])
        bound[declared.vararg.arg] = table = machine.table("list", extra, open=not has_defaults)
        table.is_tuple = True
    if declared.kwarg:
        rest = [entry for entry in arguments.keywords.items() if entry[0] not in by_keyword]
        is_open = arguments.open and not (function.is_generic and has_defaults)
        bound[declared.kwarg.arg] = machine.table("dict", rest, open=is_open)
    return bound


def _result(returns: list[tuple[Moment, Value]], depth: int, falls_through: bool) -> Value:
    """Fold the returns, last first, into choices on the branches that lead to each."""
    result: Value | None = Const(None) if falls_through or not returns else None
    for moment, value in reversed(returns):
        reached: Value | None = None
        for frame in moment.path[depth:]:
            if frame.kind == "loop" or frame.may_stop:
                test: Value = Unknown("it depends on which `return` is reached")
            elif frame.kind == "branch":
                test = frame.value if frame.taken else operate("Not", frame.value)
            else:
                continue
            reached = choose(reached, test, reached) if reached else test
        result = choose(reached, value, result) if reached and result else value
    assert result
    return result
