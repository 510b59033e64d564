"""Evaluating expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from nbpatch.analysis import (
    calls,
    comprehensions,
    containers,
    copies,
    effects,
    functions,
    hooks,
    members,
    stores,
)
from nbpatch.analysis.literals import Float
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.operators import is_set, operate, truth
from nbpatch.analysis.values import (
    UNKNOWN,
    Alias,
    Arguments,
    Choice,
    Const,
    Instance,
    Op,
    Table,
    Value,
)

LONGEST_TEXT = 4096


def evaluate(machine: Machine, node: ast.expr) -> Value:
    if type(node) is ast.Name:  # these two are over half of all expressions
        value = members.variable(machine, node.id, node)
    elif type(node) is ast.Attribute:
        value = members.attribute(machine, evaluate(machine, node.value), node.attr, node)
    else:
        value = HANDLERS.get(type(node), _opaque)(machine, node)
    if machine.scope.is_generic and value.node is node and isinstance(value, Alias | Op | Choice):
        value.node = None
    return value


def _opaque(machine: Machine, node: ast.expr) -> Value:
    parts = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
    operands = tuple(evaluate(machine, part) for part in parts)
    return Op(type(node).__name__, operands, node, machine.moment)


def _constant(machine: Machine, node: ast.Constant) -> Value:
    if type(node.value) is float and node.value:
        return Float(node, machine.moment, machine.literals)
    if node.value is ...:  # how the result of a magic is masked
        return machine.unknown("it is the output of a magic or a shell command", node)
    return Const(node.value, node, machine.moment)


def _subscript(machine: Machine, node: ast.Subscript) -> Value:
    owner = evaluate(machine, node.value)
    return members.item(machine, owner, evaluate(machine, node.slice), node)


def _slice(machine: Machine, node: ast.Slice) -> Value:
    parts = (node.lower, node.upper, node.step)
    operands = tuple(evaluate(machine, part) if part else Const(None) for part in parts)
    return Op("slice", operands, node, machine.moment)


def _binary(machine: Machine, node: ast.BinOp) -> Value:
    left, right = evaluate(machine, node.left), evaluate(machine, node.right)
    is_own = type(left.root) is Instance or type(right.root) is Instance
    if is_own and (result := hooks.operate(machine, node.op, left, right)):
        return Alias(result, node, machine.moment)
    return combine(machine, node.op, left, right, node)


def combine(
    machine: Machine, operator: ast.operator, left: Value, right: Value, node: ast.AST | None
) -> Value:
    first, second = left.root, right.root
    if type(first) is Table and type(second) is Table:
        joined = copies.copy_of(machine, first)
        assert isinstance(joined, Table)
        joined.node, joined.mirrors = node, None
        if first.kind == "list":
            containers.extend(machine, joined, second)
            joined.store.open = joined.open or not isinstance(operator, ast.Add)  # sets
        else:
            containers.merge_into(machine, joined, second)
        return joined
    is_text = type(operator) is ast.Mod and isinstance(left.known, str)
    name = "text" if is_text else type(operator).__name__
    result = operate(name, left, right, node=node, moment=machine.moment)
    machine.risks += result.constant is UNKNOWN
    result.is_data = not is_text and (first.is_data or second.is_data)
    if result.is_data and first.is_data != second.is_data:
        machine.trace.mixed_in.append(right if first.is_data else left)
    return result


def _unary(machine: Machine, node: ast.UnaryOp) -> Value:
    operand = evaluate(machine, node.operand)
    hooks.escape(machine, operand.root)
    return operate(type(node.op).__name__, operand, node=node, moment=machine.moment)


def _compare(machine: Machine, node: ast.Compare) -> Value:
    left = evaluate(machine, node.left)
    result: Value | None = None
    for operator, side in zip(node.ops, node.comparators, strict=True):
        right = _only_if(machine, result, True, side) if result else evaluate(machine, side)
        link = operate(type(operator).__name__, left, right, node=node, moment=machine.moment)
        table = right.root
        if not isinstance(operator, ast.Is | ast.IsNot):
            hooks.escape(machine, left.root, table)
        if isinstance(operator, ast.In | ast.NotIn) and isinstance(table, Table | Instance):
            is_there = None
            if containers.is_mapping(table) and left.known is not UNKNOWN:
                is_there = is_set(stores.read(machine, table.store, left.known))
                is_there = None if table.store.open else is_there
            elif isinstance(table, Table) and stores.size(machine, table) is not None:
                is_there = (
                    None
                    if link.constant is UNKNOWN
                    else link.constant == isinstance(operator, ast.In)
                )
            link.constant = (
                UNKNOWN if is_there is None else is_there == isinstance(operator, ast.In)
            )
        left, result = right, Choice(result, link, result, truth(result)) if result else link
    assert result
    return result


def _only_if(machine: Machine, test: Value, outcome: bool, node: ast.expr) -> Value:
    """Evaluate an operand that is skipped unless `test` has this outcome."""
    if isinstance(node, ast.Name | ast.Constant):
        return evaluate(machine, node)
    run, skip = lambda: evaluate(machine, node), lambda: test
    return machine.fork(test, run, skip)[1] if outcome else machine.fork(test, skip, run)[2]


def _boolean(machine: Machine, node: ast.BoolOp) -> Value:
    result, is_and = evaluate(machine, node.values[0]), isinstance(node.op, ast.And)
    for operand in node.values[1:]:
        hooks.escape(machine, result.root)
        right = _only_if(machine, result, is_and, operand)
        yes, no = (right, result) if is_and else (result, right)
        whole = node if operand is node.values[-1] else None
        result = Choice(result, yes, no, truth(result), whole, machine.moment)
    return result


def _conditional(machine: Machine, node: ast.IfExp) -> Value:
    test = evaluate(machine, node.test)
    hooks.escape(machine, test.root)
    decided, yes, no = machine.fork(
        test, lambda: evaluate(machine, node.body), lambda: evaluate(machine, node.orelse)
    )
    return Choice(test, yes, no, decided, node, machine.moment)


def _text(machine: Machine, node: ast.JoinedStr) -> Value:
    fields, pieces = [], []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            fields.append(evaluate(machine, part.value))
            hooks.escape(machine, fields[-1].root)
            spec = part.format_spec and evaluate(machine, part.format_spec)
            pieces.append(UNKNOWN if spec or part.conversion != -1 else fields[-1].known)
        else:
            pieces.append(getattr(part, "value", UNKNOWN))
    text = Op("text", tuple(fields), node, machine.moment)
    if UNKNOWN not in pieces and len(joined := "".join(map(str, pieces))) <= LONGEST_TEXT:
        text.constant = joined
    return text


def _positional(machine: Machine, nodes: list[ast.expr]) -> Table:
    """The values of a display, or of a call's arguments."""
    table = machine.table("list", ())
    for node in nodes:
        if type(node) is ast.Starred:
            containers.extend(machine, table, evaluate(machine, node.value))
        else:
            table.store.put(len(table.store.current), evaluate(machine, node), machine.time)
    return table


def _sequence(machine: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    table = _positional(machine, node.elts)
    table.node, table.is_tuple = node, isinstance(node, ast.Tuple)
    table.is_set = isinstance(node, ast.Set)
    return table


def _dict(machine: Machine, node: ast.Dict) -> Value:
    table = machine.table("dict", (), node)
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key = evaluate(machine, key_node).known if key_node else None
        value = evaluate(machine, value_node)
        if key_node is None:
            containers.merge_into(machine, table, value)
        elif key is UNKNOWN:
            members.set_member(machine, table, key, value)
        else:
            table.store.put(key, value, machine.time)
    return table


def _call(machine: Machine, node: ast.Call) -> Value:
    callee = evaluate(machine, node.func)
    arguments = Arguments([], {})
    for part in node.args:
        if arguments.open or type(part) is ast.Starred:
            _unpack(machine, arguments, _positional(machine, [part]))
        else:
            arguments.args.append(evaluate(machine, part))
    for keyword in node.keywords:
        value = evaluate(machine, keyword.value)
        if keyword.arg:
            arguments.keywords[keyword.arg] = value
            continue
        table = machine.table("dict", ())
        containers.merge_into(machine, table, value)
        arguments.keywords |= {str(key): entry for key, entry in table.store.items()}
        arguments.open = arguments.open or table.open
        arguments.unpacked += table.holds
    return calls.call(machine, callee, arguments, node)


def _unpack(machine: Machine, arguments: Arguments, spread: Table) -> None:
    arguments.open = arguments.open or spread.open
    for value in spread.values():
        # Past a sequence of unknown length, positions are not known.
        blurred = arguments.open and effects.blur(machine, value, "it is unpacked")
        arguments.args.append(blurred or value)


def _named(machine: Machine, node: ast.NamedExpr) -> Value:
    value = evaluate(machine, node.value)
    # In a comprehension, the name belongs to the code around it.
    members.put(machine, machine.scope.binder(node.target.id), node.target.id, value)
    return value


def _yield(machine: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(machine, node.value) if node.value else Const(None)
    if isinstance(node, ast.YieldFrom):
        value = Op("each", (value,), node, machine.moment)
    if machine.stack:
        machine.stack[-1].yields.append((machine.moment, value))
    if machine.lasting:
        machine.lasting.yielded = machine.time
    return machine.unknown("it is sent into a generator", node)


HANDLERS: dict[type, Callable[[Machine, Any], Value]] = {
    ast.Constant: _constant,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.JoinedStr: _text,
    ast.List: _sequence,
    ast.Tuple: _sequence,
    ast.Set: _sequence,
    ast.Dict: _dict,
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp),
        lambda machine, node: comprehensions.evaluate(machine, node),
    ),
    ast.Call: _call,
    ast.NamedExpr: _named,
    ast.Lambda: lambda machine, node: functions.define(machine, node),
    ast.Await: lambda machine, node: evaluate(machine, node.value),
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
