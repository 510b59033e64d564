"""Working traced formulas out with some of their inputs replaced, and comparing formulas."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

from nbpatch.analysis.operators import PURE, calculate, plain
from nbpatch.analysis.values import (
    UNKNOWN,
    Alias,
    Call,
    Choice,
    Counter,
    Generator,
    Instance,
    Op,
    Table,
    Value,
    signature,
)

Given = Mapping[Value, Any]


def compute(value: Value, given: Given) -> Any:
    """The value's constant, or UNKNOWN. A callable in `given` adjusts a result instead."""
    memo: dict[Value, Any] = {}

    def visit(value: Value) -> Any:
        while type(value) is Alias and value not in given:
            value = value.source
        if value not in memo:
            replacement = given.get(value, UNKNOWN)
            if replacement is UNKNOWN:
                memo[value] = work_out(value)
            elif callable(replacement):
                result = work_out(value)
                memo[value] = result if result is UNKNOWN else replacement(result)
            else:
                memo[value] = replacement
        return memo[value]

    def work_out(value: Value) -> Any:
        if type(value) is Choice:
            test = visit(value.test)
            if test is not UNKNOWN:
                return visit(value.yes if test else value.no)
        if value.source:
            return visit(value.source)
        if type(value) is Op and value.name in PURE:
            operands = [visit(operand) for operand in value.operands]
            if UNKNOWN not in operands:
                return calculate(value.name, operands)
        return plain(value)

    return visit(value)


def inputs(value: Value) -> tuple[Value, ...]:
    if type(value) is Choice:
        return (value.test, value.yes, value.no)
    if type(value) is Op and value.name in PURE:
        return value.operands
    return (value.source,) if value.source else ()


def walk(values: Iterable[Value], stop_at: Iterable[Value] = ()) -> Iterator[Value]:
    """Every part of some formulas, once, from the outside in."""
    queue = list(dict.fromkeys(values))
    seen, closed = set(queue), set(stop_at)
    for value in queue:
        yield value
        for part in () if value in closed else inputs(value):
            if part not in seen:
                seen.add(part)
                queue.append(part)


def sources(value: Value, stop: Callable[[Value], bool] = lambda _: False) -> Iterator[Value]:
    """The roots that a value is made from, through calls and containers too."""
    queue = list(value.alternatives)
    seen = set(queue)
    for root in queue:
        yield root
        for part in () if stop(root) else _ingredients(root):
            fresh = [leaf for leaf in part.alternatives if leaf not in seen]
            seen.update(fresh)
            queue += fresh


def _ingredients(root: Value) -> Iterable[Value]:
    if isinstance(root, Op):
        return root.operands
    if isinstance(root, Call):
        return [root.callee, *root.arguments]
    if isinstance(root, Table | Instance):
        return root.store.current.values()
    if isinstance(root, Generator):
        return [yielded for _, yielded in root.yields]
    return [new for _, new in root.ticks] if isinstance(root, Counter) else ()


def read_failure(value: Value) -> str:
    """Why the config file that a value should have come from could not be read, if that is so."""
    queue, seen = [value.root], {value.root}
    for root in queue:
        if root.failure:
            return root.failure
        parts = [root.callee] if isinstance(root, Call) else getattr(root, "operands", ())
        leaves = (leaf for part in (*parts, *root.holds, root) for leaf in part.alternatives)
        fresh = [leaf for leaf in leaves if leaf not in seen]
        seen.update(fresh)
        queue += fresh
    return ""


def counters(value: Value) -> list[Counter]:
    return [part for part in walk([value]) if type(part) is Counter]


def unknown_leaves(values: Iterable[Value]) -> dict[Hashable, list[Value]]:
    """The inputs whose value cannot be told, with the readings of one input together."""
    leaves: dict[Hashable, list[Value]] = {}
    for value in walk(values):
        if not inputs(value) and plain(value) is UNKNOWN:
            leaves.setdefault(signature(value), []).append(value)
    return leaves


def same(first: Value, second: Value, slack: float = 0) -> bool:
    """Whether two formulas agree, whatever their unknown inputs are."""
    if signature(first) == signature(second):
        return True
    leaves = unknown_leaves([first, second]).values()
    generator = random.Random(0)
    for _ in range(3 if leaves else 1):
        draws = [(group, generator.randrange(50, 5000)) for group in leaves]
        given = {leaf: number for group, number in draws for leaf in group}
        one, other = compute(first, given), compute(second, given)
        if not (isinstance(one, int | float) and isinstance(other, int | float)):
            return False
        if not math.isclose(one, other, rel_tol=1e-9, abs_tol=slack):
            return False
    return True
