"""Loops. One over a short, known list is unrolled; any other is run once, for all its turns."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import lru_cache, partial

from nbpatch.analysis import assignments, effects, expressions, hooks, statements, stores
from nbpatch.analysis.machine import Machine, Region
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.operators import is_scalar
from nbpatch.analysis.values import (
    Call,
    Const,
    Counter,
    Generator,
    Op,
    Returned,
    Table,
    Value,
    as_op,
)

Loop = ast.For | ast.AsyncFor | ast.While
MOST_TURNS = 24
MAY_NOT_RUN = "it depends on whether a loop runs"
CHANGES = r"(?:\.(?:append|extend|insert|pop|remove|clear)\(| *\+=|\[.*\] *=[^=])"
PROGRESS_BARS = ("tqdm", "tqdm_notebook", "qqdm", "progress_bar", "master_bar", "track")


def run_for(machine: Machine, node: ast.For | ast.AsyncFor) -> statements.Flow:
    source = expressions.evaluate(machine, node.iter)
    items = known_items(machine, source)
    # A list that the body changes is not the list that it began with.
    is_list = items is not None and getattr(source.root, "kind", "") == "list"
    if is_list and _changes_list(machine.unit.source_of(node), source.text):
        items = None
    if items:
        return _unroll(machine, node, source, items)

    def turn(frame: Frame) -> None:
        assignments.assign(machine, node.target, element(machine, source, frame))

    run = partial(_run_once, machine, node, source, turn, _is_not_empty(source))
    if items is not None:
        machine.speculate(run)
        return statements.run_block(machine, node.orelse)
    flow = run()
    if isinstance(source.root, Generator) and source.root.region and isinstance(source, Returned):
        source.root.region.active = False  # nothing else has it
    return flow


def _changes_list(code: str, name: str) -> bool:
    # A pattern takes long to compile, and few loops do more with their list than name it.
    may_change = name.isidentifier() and any(name + sign in code for sign in ".[ +")
    return may_change and bool(re.search(rf"\b{name}{CHANGES}", code))


def _unroll(
    machine: Machine, node: ast.For | ast.AsyncFor, source: Value, items: list[Value]
) -> statements.Flow:
    turns, flow, first, mark = machine.turns, None, len(machine.jumps), len(machine.journal)
    machine.turns *= len(items)
    for value in items:
        frame = Frame("turn", machine.moment, source)
        with machine.inside(frame):
            assignments.assign(machine, node.target, value)
            flow = statements.run_block(machine, node.body)
        # After a jump that is not certain, the rest of the body is not certain either.
        skips = [kind for kind, _ in machine.jumps[first:] if kind != "return"]
        frame.may_stop = bool(skips)
        if effects.join_jumps(machine, first, mark, ("continue",)):
            flow = None
        if flow not in (None, "continue"):
            break
    machine.turns = turns
    if flow not in (None, "continue"):
        return (
            None
            if effects.join_jumps(machine, first, mark, ("break",)) or flow == "break"
            else flow
        )
    return _finish(machine, node, first, mark)


def run_while(machine: Machine, node: ast.While) -> statements.Flow:
    def turn(frame: Frame) -> None:
        frame.value = expressions.evaluate(machine, node.test)

    is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
    return _run_once(machine, node, Const(True), turn, is_endless)


def _run_once(
    machine: Machine, node: Loop, source: Value, turn: Callable[[Frame], None], is_entered: bool
) -> statements.Flow:
    frame = Frame("loop", machine.moment, source)
    machine.trace.loops.append(frame)
    first, mark = len(machine.jumps), len(machine.journal)
    with (
        nullcontext() if is_entered else effects.MayNotRun(machine, MAY_NOT_RUN),
        effects.Repeating(machine, Region(node, machine.time, frame)),
    ):
        for name in _assigned_in(node):
            scope = machine.scope.outer.get(name, machine.scope)
            if name in scope.current:
                if scope is not machine.scope:  # a global may count through the caller's loop too
                    stores.read(machine, scope, name)
                stores.vary(machine, scope, name, frame)
        with machine.inside(frame):
            turn(frame)
            statements.run_block(machine, node.body)
            effects.join_jumps(machine, first, mark, ("continue",))
            effects.repeat_on_successors(machine, mark, frame.moment.time)
    return _finish(machine, node, first, mark)


def _finish(machine: Machine, node: Loop, first: int, mark: int) -> statements.Flow:
    """Run the `else` of a loop, which a `break` skips."""
    breaks = [jump for jump in machine.jumps[first:] if jump[0] == "break"]
    machine.jumps[first:] = [jump for jump in machine.jumps[first:] if jump[0] != "break"]
    if breaks and node.orelse:
        broke = machine.unknown("it depends on whether a loop is left early")
        otherwise = partial(statements.run_block, machine, node.orelse)
        flow = statements.branch(machine, broke, lambda: None, otherwise)
    else:
        flow = statements.run_block(machine, node.orelse)
    first = len(machine.jumps)
    machine.jumps += breaks
    effects.join_jumps(machine, first, mark, ("break",))
    return flow


def _is_not_empty(source: Value) -> bool:
    numbers = as_op(unwrap(source), "range")
    bounds = [each.known for each in numbers.operands] if numbers else [0, 0, 1]
    return all(isinstance(each, int) for each in bounds) and bool(bounds[2] and range(*bounds))


@lru_cache(maxsize=1024)
def _assigned_in(loop: Loop) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_assigned_names(loop.body)))


def _assigned_names(block: list[ast.stmt]) -> Iterator[str]:
    for statement in block:
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for target in targets:
                parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
                yield from (part.id for part in parts if isinstance(part, ast.Name))
        elif not isinstance(statement, ast.Expr | ast.FunctionDef | ast.ClassDef):
            for holder in (statement, *getattr(statement, "handlers", ())):
                for name in ("body", "orelse", "finalbody"):
                    yield from _assigned_names(getattr(holder, name, []))


def unwrap(source: Value) -> Value:
    """What a progress bar runs over."""
    root = source.root
    if isinstance(root, Call) and root.short_name in PROGRESS_BARS:
        inner = root.argument("iterable", 0)
        return unwrap(inner) if inner else source
    return source


def known_items(machine: Machine, source: Value) -> list[Value] | None:
    """The items of a short list, if they are all known."""
    source = unwrap(source)
    root = source.root
    items: list[Value] | None = None
    hooks.escape(machine, root)
    if isinstance(root, Table) and not root.is_set and stores.size(machine, root) is not None:
        pairs = stores.entries(machine, root)
        items = [value if root.kind == "list" else Const(key) for key, value in pairs]
        if not items and not isinstance(source.node, ast.Subscript):
            return None  # a list that the user is meant to fill
    elif isinstance(source, Op) and source.name in ("enumerate", "zip"):  # and not yet used up
        root = source
        counts = root.name == "enumerate"
        columns = [known_items(machine, part) for part in root.operands[: 1 if counts else None]]
        known = [column for column in columns if column is not None]
        if len(known) == len(columns):
            first = root.operands[1].known if counts else 0
            if counts and isinstance(first, int):
                known.insert(0, [Const(first + index) for index in range(len(known[0]))])
            items = [machine.table("list", enumerate(row)) for row in zip(*known, strict=False)]
    return items if items is not None and len(items) * machine.turns <= MOST_TURNS else None


def element(machine: Machine, source: Value, loop: Frame | None) -> Value:
    """A value that stands for any one of the items."""
    source = unwrap(source)
    root = source.root
    if loop and (numbers := as_op(root, "range")):
        return Counter(numbers.operands[0], loop, numbers.operands[2])
    if loop and (endless := as_op(root, "count")):
        return Counter(endless.operands[0], loop, Const(1))
    if numbered := as_op(root, "enumerate"):
        inner, start = numbered.operands
        index = Counter(start, loop, Const(1)) if loop else Op("element", (source,))
        return machine.table("list", enumerate([index, element(machine, inner, loop)]))
    if zipped := as_op(root, "zip"):
        parts = [element(machine, part, loop) for part in zipped.operands]
        return machine.table("list", enumerate(parts))
    if isinstance(root, Generator) and len(root.yields) == 1:
        yielded = root.yields[0][1]
        return Op("element", (source,)) if as_op(yielded, "each") else yielded
    if isinstance(root, Table) and root.kind == "list" and root.open:
        objects = [value for value in root.values() if not is_scalar(value.root)]
        if len(objects) == len(root.store.current) == 1 and not root.holds:
            return objects[0]
    return Op("element", (source,))
