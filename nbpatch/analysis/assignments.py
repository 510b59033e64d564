"""Assignment and `del`."""

from __future__ import annotations

import ast

from nbpatch.analysis import (
    calls,
    effects,
    expressions,
    hooks,
    members,
)
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import Arguments, Const, Op, Table, Value


def assign(machine: Machine, target: ast.expr, value: Value) -> None:
    if type(target) is ast.Name:
        members.set_variable(machine, target.id, value)
    elif isinstance(target, (ast.Attribute, ast.Subscript)):
        _set(machine, target, *_locate(machine, target), value)
    elif isinstance(target, ast.Starred):
        assign(machine, target.value, Op("rest", (value,)))
    elif isinstance(target, ast.Tuple | ast.List):
        count, root = len(target.elts), value.root
        star = next((i for i, part in enumerate(target.elts) if type(part) is ast.Starred), count)
        if root.is_own and not (isinstance(root, Table) and root.kind == "list"):
            hooks.escape(machine, root)
            value = Op("iter", (value,))
        positions = (*range(star), *range(star - count, 0))
        parts = [members.item(machine, value, Const(position)) for position in positions]
        for index, part in enumerate(target.elts):
            assign(machine, part, value if index == star else parts[index])


def _locate(machine: Machine, target: ast.Attribute | ast.Subscript) -> tuple[Value, Value]:
    owner = expressions.evaluate(machine, target.value)
    if isinstance(target, ast.Attribute):
        return owner, Const(target.attr)
    return owner, expressions.evaluate(machine, target.slice)


def _set(machine: Machine, target: ast.expr, owner: Value, key: Value, value: Value | None) -> None:
    setter = hooks.set_attribute if isinstance(target, ast.Attribute) else hooks.set_item
    setter(machine, owner, key, value)


def run_assign(machine: Machine, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value:
        value = expressions.evaluate(machine, node.value)
        machine.trace.assignments.append((machine.moment, value))
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(machine, target, value)


def run_augment(machine: Machine, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Name):
        old = members.variable(machine, target.id, None)
    else:
        owner, key = _locate(machine, target)
        is_item = isinstance(target, ast.Subscript)
        old = (
            members.item(machine, owner, key)
            if is_item
            else members.attribute(machine, owner, key.known)
        )
    change, root = expressions.evaluate(machine, node.value), old.root
    new = hooks.operate(machine, node.op, old, change, in_place=True)
    is_mutable = root.is_own and not getattr(root, "is_tuple", False)
    if not new and is_mutable and isinstance(node.op, ast.Add | ast.BitOr):
        method = "extend" if isinstance(node.op, ast.Add) else "update"
        calls.call(machine, members.attribute(machine, old, method), Arguments([change]))
        return
    if not (new or root.is_data or getattr(root, "is_tuple", False)):
        effects.invalidate(machine, [old], "an operator may change it in place")
    new = new or expressions.combine(machine, node.op, old, change, None)
    if isinstance(target, ast.Name):
        members.set_variable(machine, target.id, new)
    else:
        _set(machine, target, owner, key, new)


def run_delete(machine: Machine, node: ast.Delete | ast.Tuple | ast.List) -> None:
    for target in node.targets if isinstance(node, ast.Delete) else node.elts:
        if isinstance(target, ast.Name):
            machine.write(machine.scope.outer.get(target.id, machine.scope), target.id, None)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            _set(machine, target, *_locate(machine, target), None)
        elif isinstance(target, ast.Tuple | ast.List):
            run_delete(machine, target)
