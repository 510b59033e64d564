"""The statements that make an old scheduler, to replace or remove them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Function
from nbpatch.change.editor import Editor
from nbpatch.training.program import Program
from nbpatch.training.schedule.scheduler import Scheduler


def remove_helpers(program: Program, old: list[Scheduler], point: Moment, editor: Editor) -> str:
    """Remove what only the old scheduler used. Gives the name of its function, now free."""
    freed = ""
    for scheduler in old:
        function = scheduler.argument("lr_lambda")
        helpers = [child.call.moment for child in scheduler.children]
        if function and isinstance(function.root, Function):
            helpers.append(function.root.moment)
        for helper in helpers:
            name = getattr(helper.statement, "name", "") or target_of(helper)
            is_private = name and mentions(program, name) == 2 and helper.scope is point.scope
            if is_private and helper.statement is not point.statement:
                editor.replace_statement(helper)
                freed = name if function else freed
    return freed


def binding(program: Program, scheduler: Scheduler) -> Moment | None:
    """The outermost statement that makes a scheduler and gives it a name."""
    for moment, value in reversed(program.trace.assignments):
        makes_it = moment.time < scheduler.call.time <= moment.end
        if makes_it and scheduler.root in value.alternatives and target_of(moment):
            return _whole_choice(moment) if program.is_editable(moment.unit) else None
    return None


def _whole_choice(moment: Moment) -> Moment:
    """The `if` around an assignment, where all that it does is pick a scheduler."""
    for frame in reversed(moment.path):
        statement = frame.moment.statement
        if not (frame.kind == "branch" and frame.moment.scope is moment.scope):
            break
        if isinstance(statement, ast.If):
            lines = list(_leaves(statement))
            names = {ast.unparse(line.targets[0]) for line in lines if isinstance(line, ast.Assign)}
            if len(names) != 1 or not all(
                isinstance(line, ast.Assign | ast.Raise) for line in lines
            ):
                break
            if statement.col_offset <= moment.statement.col_offset:
                moment = frame.moment
    return moment


def _leaves(statement: ast.stmt) -> Iterator[ast.stmt]:
    if isinstance(statement, ast.If):
        for inner in (*statement.body, *statement.orelse):
            yield from _leaves(inner)
    else:
        yield statement


def target_of(moment: Moment) -> str:
    statement = next(_leaves(moment.statement))
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    targets = [statement.target] if isinstance(statement, ast.AnnAssign) else targets
    is_simple = len(targets) == 1 and isinstance(targets[0], ast.Name | ast.Attribute)
    return moment.unit.text(targets[0]) if is_simple else ""


def mentions(program: Program, name: str) -> int:
    word = re.compile(rf"(?<![\w.]){re.escape(name)}\b")
    units = [unit for unit in program.trace.units if word.search(unit.source)]
    return sum(
        name in (getattr(node, "id", None), getattr(node, "name", None))
        for unit in units
        for node in unit.parents
    )
