"""Which names a piece of code binds."""

from __future__ import annotations

import ast
from collections.abc import Iterable

_OWN_SCOPE = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension


def name_bound_by(node: ast.AST) -> str:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
        case ast.alias(name, asname):
            return asname or name.partition(".")[0]
    own = vars(node).get("name") or vars(node).get("rest")
    return own if isinstance(own, str) else ""


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {name_bound_by(inner) for outer in nodes for inner in ast.walk(outer)} - {""}


def is_taken(name: str, trees: Iterable[ast.AST]) -> bool:
    """Whether the code binds or reads a variable of this name, in any scope."""
    nodes = (node for tree in trees for node in ast.walk(tree))
    return any(name in (vars(node).get("id"), name_bound_by(node)) for node in nodes)


def is_global(name: str, trees: Iterable[ast.AST]) -> bool:
    """As `is_taken`, but not where it is a function's own parameter or variable."""
    pending = list(trees)
    while pending:
        node = pending.pop()
        if name in (vars(node).get("id"), name_bound_by(node)):
            return True
        if isinstance(node, ast.FunctionDef) and _is_local(name, node):
            defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
            pending += [*node.decorator_list, *defaults]
        else:
            pending += ast.iter_child_nodes(node)
    return False


def _is_local(name: str, function: ast.FunctionDef) -> bool:
    if any(isinstance(node, ast.Global) for node in ast.walk(function)):
        return False
    pending: list[ast.AST] = [*function.args.args, *function.body]
    while pending:
        if name_bound_by(node := pending.pop()) == name:
            return True
        if not isinstance(node, _OWN_SCOPE):
            pending += ast.iter_child_nodes(node)
    return False
