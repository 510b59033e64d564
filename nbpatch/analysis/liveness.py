"""Which variables some statements read before they have set them."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from nbpatch.notebook.bindings import bound_names, name_bound_by

_OWN_SCOPE = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)


def exposed_reads(nodes: Iterable[ast.AST], bound: set[str]) -> set[str]:
    """`bound` gains the names that are sure to be set afterwards. Loops are taken to run."""
    reads: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.If):
            reads |= exposed_reads([node.test], bound)
            yes, no = set(bound), set(bound)
            reads |= exposed_reads(node.body, yes) | exposed_reads(node.orelse, no)
            bound |= yes & no
        elif isinstance(node, ast.Try):
            reads |= exposed_reads([*node.body, *node.handlers, *node.orelse], set(bound))
            reads |= exposed_reads(node.finalbody, bound)
        elif isinstance(node, _OWN_SCOPE):
            inner = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
            reads |= inner - bound_names([node]) - bound
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            reads |= ({node.target.id} - bound) | exposed_reads([node.value], bound)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            reads |= {node.id} - bound
        else:
            children = list(ast.iter_child_nodes(node))
            # What is assigned, or looped over, is worked out before its targets are set.
            first = [each for each in children if each in _values_of(node)]
            reads |= exposed_reads([*first, *(e for e in children if e not in first)], bound)
        bound |= {name_bound_by(node)} - {""}
    return reads


def _values_of(node: ast.AST) -> tuple[object, object]:
    return getattr(node, "value", None), getattr(node, "iter", None)
