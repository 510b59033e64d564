"""Trace a document: run its cells in order on abstract values. None of its code is executed."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import fields, replace
from functools import partial

from nbpatch.analysis import calls, magics, members, statements
from nbpatch.analysis.library import Library
from nbpatch.analysis.machine import SPLIT_IT, Machine
from nbpatch.analysis.modules import Modules
from nbpatch.analysis.moments import Unit
from nbpatch.analysis.trace import Trace, Unreadable
from nbpatch.analysis.values import Arguments, Function, Instance
from nbpatch.model.errors import Refusal
from nbpatch.model.stack import with_room
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document

MOST_TRACES = 8


class _Restart(Exception):
    """The trace has to be made again, so the rest of it is not worth waiting for."""


def trace_document(document: Document, library: Library) -> Machine:
    machine = Machine(library, Modules(document))
    _run_stage(machine, _run_cells)
    return machine


def run_unused_files(machine: Machine) -> None:
    """Run, as scripts, the written files that nothing in the notebook imports or starts."""
    _run_stage(machine, _run_unused_files)


def call_entry_points(machine: Machine) -> None:
    """Call the functions of a module that nothing in it calls: its importers will."""
    _run_stage(machine, _call_entry_points)


@with_room
def _run_stage(machine: Machine, stage: Callable[[Machine], None]) -> None:
    """A loop or callback may read what is overwritten later. Then trace again, knowing that."""
    machine.stages.append(stage)
    stages, whole_traces = [stage], 0
    while whole_traces < MOST_TRACES:
        with suppress(_Restart):
            for each in stages:
                each(machine)
            if not machine.is_outdated:
                machine.literals.note_traced()
                return
            whole_traces += 1
        machine.last_work = machine.work
        machine.reset(Modules(machine.modules.files.document))
        stages = machine.stages
    raise Refusal(
        "the code is too involved to trace: its loops keep changing what they have read",
        advice=SPLIT_IT,
    )


def _run_cells(machine: Machine) -> None:
    modules = machine.modules
    for cell in modules.files.document.cells:
        # Each try goes twice as far as the last, so that all of them cost at most two traces.
        if machine.is_outdated and machine.work > 2 * machine.last_work:
            raise _Restart
        code = parse_cell(cell.source)
        if code.tree is None:
            broken = Unreadable(cell.number, code.error_line or 1, code.error or "", cell.source)
            machine.trace.unreadable.append(broken)
            continue
        unit = machine.unit = Unit(cell.number, cell.source, code.tree, "", machine.literals.quoted)
        modules.add(machine, unit, tuple(code.magics))
        if code.written_file:
            modules.write_file(code.written_file, unit, code.appends)
        elif code.tree.body:
            magics.run_python_cell(machine, code, partial(_run_cell, machine, unit))
        for magic in () if code.tree.body else code.magics[-1:]:
            line = magic.line
            machine.begin(ast.Pass(lineno=line, col_offset=0, end_lineno=line, end_col_offset=0))
            magics.run_cell_magic(machine, magic, code)
    machine.library.finish(machine)


def _run_cell(machine: Machine, unit: Unit) -> None:
    machine.unit = unit
    for statement in unit.tree.body:
        try:
            if statements.run_block(machine, [statement]) == "raise":
                machine.trace.halts.append(machine.time)
        except RecursionError:
            raise Refusal(
                "the code is nested too deeply to trace",
                unit.place(statement),
                advice="Split this statement, or what it calls, into smaller ones.",
            ) from None
        machine.jumps.clear()


def _run_unused_files(machine: Machine) -> None:
    ran = {moment.unit for moment, _ in machine.trace.assignments}
    for name, units in list(machine.modules.written.items()):
        if ran.isdisjoint(units):
            with machine.within(machine.unit, machine.modules.new_scope("__main__", name)):
                for unit in units:
                    _run_cell(machine, unit)


def _call_entry_points(machine: Machine) -> None:
    named = machine.scope.items()
    functions = {name: value.root for name, value in named if isinstance(value.root, Function)}
    functions = {name: each for name, each in functions.items() if not each.moment.unit.module}
    called = {
        node.id
        for function in functions.values()
        for node in ast.walk(function.node)
        if isinstance(node, ast.Name)
    }
    for name, function in functions.items():
        if name not in called and (
            function.is_generic or function.node not in machine.trace.entered
        ):
            machine.unit = function.moment.unit
            machine.begin(function.moment.statement)
            calls.call(machine, function, Arguments([], {}, open=True, keeps_defaults=True))


def probe_methods(machine: Machine) -> Trace:
    """A copy of the trace, with what the methods that only libraries call would add to it."""
    original = machine.trace
    copies = {each.name: copy(getattr(original, each.name)) for each in fields(original)}
    trace = machine.trace = replace(original, **copies)
    try:
        for instance in original.instances:
            owners = instance.cls.lineage if instance.cls else []
            for method in [value for owner in owners for value in owner.store.current.values()]:
                if isinstance(method, Function) and method.node not in trace.entered:
                    trace.entered.add(method.node)
                    machine.speculate(partial(_probe, machine, method, instance))
    finally:
        machine.trace = original
    return trace


def _probe(machine: Machine, method: Function, instance: Instance) -> None:
    arguments = Arguments([], {}, open=True, keeps_defaults=True)
    calls.call(machine, members.bind(machine, method, instance), arguments)
