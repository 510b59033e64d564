"""Read a patch back from the trace that it was planned on, where a new trace would be the same."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from copy import copy
from math import inf

from nbpatch.analysis.literals import Respelled, is_float
from nbpatch.analysis.moments import Unit
from nbpatch.edit.edits import Edit, Replace, Span
from nbpatch.frameworks.discovery import find_runs
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.syntax import try_parse
from nbpatch.recipe.model import SetStep, Step
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.registry import plan_step


def plan_without_tracing(
    step: Step, before: Context, edits: Sequence[Edit], patched: Document
) -> Plan | None:
    """The step's last plan, if its edits only respell floats that steered nothing in the trace.

    The runs are found and read anew. Whatever but a settled patch comes of that is left to a trace.
    """
    program = before.analysis[0] if isinstance(step, SetStep) else None
    program = program and program.unread()
    respelled = program and _respelled(program.trace.units, edits, patched)
    if not (program and respelled):
        return None

    def plan_again() -> Plan:
        context = copy(before)
        context.analysis = program, find_runs(program)
        return plan_step(step, context) if context.runs else Plan([*edits])

    try:
        plan = program.machine.literals.supposing(respelled, plan_again)
    except (Refusal, NbpatchError):
        return None
    return None if not plan or plan.edits else plan


def _respelled(units: list[Unit], edits: Sequence[Edit], patched: Document) -> Respelled | None:
    """The new text of each float, if that is all by which the document has changed."""
    cells = {unit.cell: unit for unit in units if not unit.module}
    respelled: dict[tuple[ast.AST, ...], str] = {}
    lines: dict[Unit, list[bytes]] = {}
    for edit in sorted(set(edits), key=lambda edit: edit.span, reverse=True):
        span, unit = edit.span, cells.get(edit.span.cell)
        if not (unit and isinstance(edit, Replace) and _spells_float(edit.code)):
            return None
        if span.module or not (path := _path_to_float(unit.tree, span)):
            return None
        respelled[path] = edit.code
        own = lines.setdefault(unit, unit.source.encode(errors="replace").split(b"\n"))
        line = own[span.line - 1]
        own[span.line - 1] = line[: span.column] + edit.code.encode() + line[span.end_column :]
    for unit, own in lines.items():
        source = patched.cell(unit.cell).source
        # Equal cells share their tree, and the text of a file that a cell writes may be read.
        others = [each.source for each in units if each is not unit]
        others += [cell.source for cell in patched.cells if cell.number != unit.cell]
        is_alone = unit.source not in others and source not in others
        if source.encode(errors="replace") != b"\n".join(own) or not is_alone:
            return None
        if parse_cell(unit.source).written_file:
            return None
    return respelled


def _path_to_float(node: ast.AST, span: Span) -> tuple[ast.AST, ...]:
    if is_float(node):
        return (node,) if Span.of(span.cell, node) == span else ()
    for child in ast.iter_child_nodes(node):
        may_hold = getattr(child, "lineno", 0) <= span.line <= getattr(child, "end_lineno", inf)
        if may_hold and (path := _path_to_float(child, span)):
            return (node, *path)
    return ()


def _spells_float(code: str) -> bool:
    parsed = try_parse(code, "eval")
    return isinstance(parsed, ast.Expression) and is_float(parsed.body) and code[0] != "("
