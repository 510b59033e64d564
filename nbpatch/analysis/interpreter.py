"""Trace a document: run its cells in order on abstract values. None of its code is executed."""

from __future__ import annotations

import ast
from functools import partial

from nbpatch.analysis import calls, members, statements
from nbpatch.analysis.machine import Library, Machine
from nbpatch.analysis.modules import Modules, new_module_scope
from nbpatch.analysis.moments import Unit
from nbpatch.analysis.trace import Trace, Unreadable
from nbpatch.analysis.values import Arguments, Function, Instance
from nbpatch.model.errors import Refusal
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document


def trace_document(document: Document, library: Library) -> Machine:
    modules = Modules(document.path.parent)
    machine = Machine(library, modules)
    machine.scope = new_module_scope("__main__")
    for cell in document.cells:
        code = parse_cell(cell.source)
        if code.tree is None:
            broken = Unreadable(cell.number, code.error_line or 1, code.error or "", cell.source)
            machine.trace.unreadable.append(broken)
            continue
        unit = Unit(cell.number, cell.source, code.tree)
        modules.add(machine, unit, tuple(code.magics))
        if code.written_file:
            modules.write_file(code.written_file, unit, code.appends)
        else:
            _run_cell(machine, unit)
    return machine


def _run_cell(machine: Machine, unit: Unit) -> None:
    machine.unit = unit
    for statement in unit.tree.body:
        try:
            if statements.run_block(machine, [statement]) == "raise":
                machine.trace.halts.append(machine.time)
        except RecursionError:
            raise Refusal(
                f"the code is nested too deeply to trace.\n{unit.place(statement)}: "
                "split this statement, or what it calls, into smaller ones."
            ) from None
        machine.journal.clear()


def run_unused_files(machine: Machine) -> None:
    """Run, as scripts, the written files that nothing in the notebook imports or starts."""
    ran = {moment.unit for moment, _ in machine.trace.assignments}
    for units in list(machine.modules.written.values()):
        if ran.isdisjoint(units):
            with machine.within(machine.unit, new_module_scope("__main__")):
                for unit in units:
                    _run_cell(machine, unit)


def call_entry_points(machine: Machine) -> None:
    """Call the functions of a module that nothing in it calls: its importers will."""
    functions = [value for value in machine.scope.current.values() if isinstance(value, Function)]
    called = {
        node.id
        for function in functions
        for node in ast.walk(function.node)
        if isinstance(node, ast.Name)
    }
    for function in functions:
        name = getattr(function.node, "name", "")
        if name not in called and function.node not in machine.trace.entered:
            machine.unit = function.moment.unit
            machine.begin(function.moment.statement)
            calls.call(machine, function, Arguments([], {}, open=True))


def probe_methods(machine: Machine) -> Trace:
    """Run the methods that only libraries call, to see which settings they read too."""
    for instance in list(machine.trace.instances):
        owners = instance.cls.lineage if instance.cls else []
        for method in [value for owner in owners for value in owner.store.current.values()]:
            if isinstance(method, Function) and method.node not in machine.trace.entered:
                machine.trace.entered.add(method.node)
                machine.speculate(partial(_probe, machine, method, instance))
    return machine.trace


def _probe(machine: Machine, method: Function, instance: Instance) -> None:
    calls.call(machine, members.bind(machine, method, instance), Arguments([], {}, open=True))
