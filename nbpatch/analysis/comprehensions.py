"""Comprehensions and generator expressions."""

from __future__ import annotations

import ast
from contextlib import nullcontext

from nbpatch.analysis import assignments, deferral, effects, expressions, loops, members
from nbpatch.analysis.machine import Machine, Region
from nbpatch.analysis.memory import Scope
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import Value

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
FILTERED = "it depends on a comprehension's condition"


def evaluate(machine: Machine, node: Comprehension) -> Value:
    first = expressions.evaluate(machine, node.generators[0].iter)
    collected: list[tuple[Value | None, Value]] = []
    is_open, mirrors = False, None

    def generate(clauses: list[ast.comprehension], source: Value) -> None:
        nonlocal is_open, mirrors
        items = loops.known_items(machine, source)
        for value in items or ():
            turn(clauses, value)
        if items is None:
            is_open = True
            mirrors = source if len(node.generators) == 1 and not clauses[0].ifs else None
            frame = Frame("loop", machine.moment, source)
            with (
                effects.MayNotRun(machine, loops.MAY_NOT_RUN),
                effects.Repeating(machine, Region(node, machine.time, frame)),
                machine.inside(frame),
            ):
                turn(clauses, loops.element(machine, source, frame))

    def turn(clauses: list[ast.comprehension], value: Value) -> None:
        assignments.assign(machine, clauses[0].target, value)
        select(clauses, clauses[0].ifs)

    def select(clauses: list[ast.comprehension], tests: list[ast.expr]) -> None:
        nonlocal is_open
        if tests:
            holds = truth(expressions.evaluate(machine, tests[0]))
            is_open = is_open or holds is None
            with nullcontext() if holds is not None else effects.MayNotRun(machine, FILTERED):
                if holds is not False:
                    select(clauses, tests[1:])
        elif clauses[1:]:
            generate(clauses[1:], expressions.evaluate(machine, clauses[1].iter))
        elif isinstance(node, ast.DictComp):
            key = expressions.evaluate(machine, node.key)
            collected.append((key, expressions.evaluate(machine, node.value)))
        else:
            collected.append((None, expressions.evaluate(machine, node.elt)))

    def run() -> None:
        with machine.within(machine.unit, scope):
            generate(node.generators, first)

    scope = Scope(machine.tick(), machine.scope)
    scope.is_comprehension = True
    is_lazy = isinstance(node, ast.GeneratorExp)
    is_kept = is_lazy and getattr(machine.moment.statement, "value", None) is node
    reason = "a generator expression may change it whenever it is resumed"
    again = run if is_kept else None
    with deferral.deferred(machine, node, reason, again) if is_lazy else nullcontext():
        run()
    table = machine.table("dict" if isinstance(node, ast.DictComp) else "list", (), node)
    for index, (key, value) in enumerate(collected):
        if key and is_open:  # it may be left out, and so override nothing
            value = effects.maybe(table.store, table.store.get(key.known), value, FILTERED) or value
        members.set_member(machine, table, key.known if key else index, value)
    table.store.open = table.open or is_open or is_kept  # a generator can be used up
    table.mirrors, table.is_set = mirrors, isinstance(node, ast.SetComp)
    return table
