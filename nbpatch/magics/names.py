"""The global names that a cell sets and reads, which tell how cells depend on one another."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document

_TRAINS = re.compile(r"\.(backward|step|fit|train)\(|\b(torchrun|accelerate|python3?) ")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_OWN_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class CellNames:
    """`needs` are read before the cell sets them. `cfg.lr = 1` both needs and sets `cfg`."""

    sets: frozenset[str]
    needs: frozenset[str]


@lru_cache(maxsize=4096)
def names_of(source: str) -> CellNames:
    sets: set[str] = set()
    needs: set[str] = set()
    tree = parse_cell(source).tree
    try:
        for name, is_set in _uses(tree) if tree else ():
            if is_set:
                sets.add(name)
            elif name not in sets:
                needs.add(name)
    except RecursionError:
        pass  # the commands refuse such a cell, and say why
    return CellNames(frozenset(sets), frozenset(needs))


def cells_to_run_again(document: Document, changed: set[int]) -> list[int]:
    """The changed cells, and the later ones that use what those set."""
    stale: set[str] = set()
    numbers = []
    for cell in document.cells:
        names = names_of(cell.source)
        if cell.number in changed or names.needs & stale:
            numbers.append(cell.number)
            stale |= names.sets
        else:
            stale -= names.sets
    return numbers


def are_asides(sources: Sequence[str]) -> list[bool]:
    """For each cell, whether it neither trains nor sets a name that another cell needs."""
    names = list(map(names_of, sources))
    needed = {name for each in names for name in each.needs}
    trainers = {
        name
        for source, each in zip(sources, names, strict=True)
        for name in each.sets
        if _TRAINS.search(source)
    }
    return [
        not (_TRAINS.search(source) or each.sets & needed or each.needs & trainers)
        for source, each in zip(sources, names, strict=True)
    ]


def _uses(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """Each name with whether it is set there, in the order that Python comes to them."""
    match node:
        case ast.Name():
            yield node.id, isinstance(node.ctx, ast.Store)
        case ast.alias():
            yield (node.asname or node.name).partition(".")[0], True
        case _ if isinstance(node, _DEFINITIONS + _OWN_SCOPES):
            inner = list(ast.walk(node))
            local = {each.arg for each in inner if isinstance(each, ast.arg)}
            named = [each for each in inner if isinstance(each, ast.Name)]
            local |= {each.id for each in named if isinstance(each.ctx, ast.Store)}
            yield from ((each.id, False) for each in named if each.id not in local)
            if isinstance(node, _DEFINITIONS):
                yield node.name, True
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            owner = list(_uses(node.value))
            yield from owner
            yield from ((name, True) for name, _ in owner[:1])
        case _:
            children = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.AugAssign):
                children.reverse()  # the value comes before its target
            if isinstance(node, ast.AugAssign):
                yield from ((name, False) for name, _ in _uses(node.target))
            for child in children:
                yield from _uses(child)
