"""The notebook's own state that a loop carries from turn to turn, or leaves for later code."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from nbpatch.analysis.liveness import exposed_reads
from nbpatch.analysis.memory import Store
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.values import (
    Call,
    Class,
    Counter,
    Function,
    Generator,
    Instance,
    Op,
    Ref,
    Table,
    Value,
)
from nbpatch.model.errors import Refusal
from nbpatch.training.program import Program

Kind = Literal["value", "unset value", "list", "dict", "deque"]

_MUTATORS = ("append", "extend", "insert", "add", "update", "setdefault", "pop", "popleft", "clear")
_CONTAINERS: dict[str, Kind] = {
    **dict.fromkeys(("list", "zeros", "ones", "empty", "full"), "list"),
    **dict.fromkeys(("dict", "set", "defaultdict", "OrderedDict"), "dict"),
    "deque": "deque",
}
_DATA_PACKAGES = ("", "torch", "numpy", "pandas", "sklearn", "scipy", "copy", "math", "time")
_ITERATORS = ("iter", "open", "enumerate", "zip", "map", "filter", "reversed", "each")


class Carried(NamedTuple):
    """A variable or an attribute. A container is changed in place, and a value is assigned anew."""

    code: str
    kind: Kind


def carried_by(program: Program, loop: Frame, saved: Collection[Value]) -> list[Carried]:
    """What can be pickled of it, but for the objects that are `saved` by their own means."""
    moment, statement = loop.moment, loop.moment.statement
    assert isinstance(statement, ast.For)
    certain: set[str] = set()
    wanted = exposed_reads([statement.target, *statement.body], certain)
    wanted |= exposed_reads(_code_after(program, loop), set())
    mutated, mentioned = _touched_names(program, loop)
    found: dict[str, Kind] = {}
    for code, store, key in _places(loop):
        before, after = store.get(key, moment.time), store.get(key, moment.end)
        if not after or after.root in saved or not _is_data(after):
            continue
        if _is_written(store, loop, [key]) and not (before and _container(before, after)):
            is_variable = code == key
            if (is_variable and key in wanted) or (before and code not in certain):
                if is_variable and store is not moment.scope and key not in moment.scope.outer:
                    why = "a function changes it, and the loop's own function does not declare it"
                    advice = f"Add `global {key}` to the loop's function, and try again."
                    raise Refusal(f"cannot restore {key}", moment.place, why, advice)
                found[code] = "value" if before or code in certain else "unset value"
        elif before and (kind := _container(before, after)):
            root = before.root
            is_written = isinstance(root, Table) and _is_written(root.store, loop)
            if key in mutated or is_written or (key in mentioned and _is_empty(root, moment.time)):
                found[code] = kind
    return [Carried(*each) for each in found.items()]


def _places(loop: Frame) -> Iterator[tuple[str, Store, str]]:
    """The variables that the loop sees, and the attributes of their plain objects."""
    seen: set[object] = set()
    for scope in loop.moment.scope.chain():
        for name in (str(name) for name in scope.history if name not in seen):
            seen.add(name)
            yield name, scope, name
            held = scope.get(name, loop.moment.time)
            owner = held.root if held else None
            if isinstance(owner, Instance) and not owner.base and owner not in seen:
                seen.add(owner)
                keys = (key for key in owner.store.history if str(key).isidentifier())
                for key in () if owner.inherits("Module") else map(str, keys):
                    yield f"{name}.{key}", owner.store, key


def _is_written(store: Store, loop: Frame, keys: Collection[object] = ()) -> bool:
    entries = (entry for key in keys or store.history for entry in store.history[key])
    return any(loop.moment.time < time <= loop.moment.end for time, _ in entries)


def _container(before: Value, after: Value) -> Kind | None:
    """How to refill it, if it is a container, and the same one all along."""
    root = before.root
    if after.root is not root:
        return None
    if isinstance(root, Table):
        return None if root.is_tuple else "dict" if root.is_set else root.kind
    return _CONTAINERS.get(getattr(root, "short_name", "") or getattr(root, "name", ""))


def _is_empty(root: Value, time: int) -> bool:
    inner = root.values(time) if isinstance(root, Table) else []
    is_container = isinstance(root, Table) or getattr(root, "short_name", "") == "defaultdict"
    return is_container and all(_is_empty(each.root, time) for each in inner)


def _is_data(value: Value, depth: int = 2) -> bool:
    for root in value.alternatives:
        inner = [root.start, *(new for _, new in root.ticks)] if isinstance(root, Counter) else []
        inner += root.values() if isinstance(root, Table) else []
        if isinstance(root, Call):
            is_maker = root.short_name in _CONTAINERS or root.short_name.endswith("Tensor")
            is_plain = root.package in _DATA_PACKAGES and not root.is_object
            if not (is_maker or is_plain) or root.short_name in _ITERATORS:
                return False
        elif isinstance(root, Function | Class | Generator | Ref) or (
            isinstance(root, Op) and root.name in _ITERATORS
        ):
            return False
        if depth and not all(_is_data(each, depth - 1) for each in inner):
            return False
    return True


def _code_after(program: Program, loop: Frame) -> Iterator[ast.stmt]:
    """The rest of the loop's function, or of the notebook."""
    unit, node = loop.moment.unit, loop.moment.statement
    for statement in (node, *_ancestors(unit.parents, node)):
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            return
        block = unit.block(statement)
        yield from block[block.index(statement) + 1 :]
    later = (u for u in program.trace.units if u.module == unit.module and u.cell > unit.cell)
    yield from (statement for each in later for statement in each.tree.body)


def _ancestors(parents: dict[ast.AST, ast.AST], node: ast.AST) -> Iterator[ast.stmt]:
    while node in parents:
        if isinstance(node := parents[node], ast.stmt):
            yield node


def _touched_names(program: Program, loop: Frame) -> tuple[set[str], set[str]]:
    """The names and attributes that the loop and its functions change in place, and mention."""
    moments = [call.moment for call in program.within(loop.moment)]
    moments += [moment for moment, _ in program.trace.assignments if loop in moment.path]
    frames = {
        frame for at in moments if loop in at.path for frame in at.path[at.path.index(loop) :]
    }
    trees = {loop.moment.statement, *(f.value.node for f in frames if f.kind == "call")}
    mutated, mentioned = set[str](), set[str]()
    for tree in filter(None, trees):
        nodes = list(ast.walk(tree))
        stored = (n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        local = set() if tree is loop.moment.statement else {node.id for node in stored}
        mentioned |= {_last_name(node) for node in nodes} - local
        mutated |= {_last_name(target) for node in nodes for target in _changed_by(node)} - local
    return mutated, mentioned


def _changed_by(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Subscript(owner, _, ast.Store()) | ast.AugAssign(owner):
            return [owner]
        case ast.Attribute(owner, method) if method in _MUTATORS:
            return [owner]
    return []


def _last_name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", "") or getattr(node, "attr", "")
