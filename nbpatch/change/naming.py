"""Choosing among the names that a value has, so that shared code stays right for every caller."""

from __future__ import annotations

import ast
from copy import copy
from dataclasses import replace

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Value


def nearest_name(value: Value, moment: Moment) -> str | None:
    """A loop's variable or a function's own name goes before a global, which suits one call."""
    if name := _loop_variable(value, moment):
        return name
    own = _without_globals(moment.scope)
    name = CodeWriter(replace(moment, scope=own)).name(value) or CodeWriter(moment).name(value)
    if not name or "[" not in name:
        return name
    # An entry of a dict may be the recipe's own, made from the variable that is looked for.
    variables = (str(key) for scope in moment.scope.chain() for key, _ in scope.items(moment.time))
    held = ((key, moment.scope.lookup(key, moment.time)) for key in variables)
    return next((key for key, each in held if each and each.root is value.root), name)


def _without_globals(scope: Scope) -> Scope:
    """A function's variables, and those of the functions around it."""
    own = copy(scope)
    own.parent = _without_globals(scope.parent) if scope.parent and scope.parent.parent else None
    return own


def _loop_variable(value: Value, moment: Moment) -> str | None:
    """The `net` of `for net in nets:`, where the loop is traced once for each."""
    loops = (f.moment for f in moment.path if f.kind == "turn" and f.moment.scope is moment.scope)
    for loop in reversed(list(loops)):
        target = getattr(loop.statement, "target", None)
        for node in ast.walk(target) if target else ():
            held = moment.scope.get(node.id, moment.time) if isinstance(node, ast.Name) else None
            if isinstance(node, ast.Name) and held and held.root is value.root:
                return node.id
    return None
