"""Which names a piece of code binds."""

from __future__ import annotations

import ast
from collections.abc import Iterable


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
