"""The `checkpoint` step: a hand-written loop saves its state, in a file of its own, and resumes."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from pathlib import PurePosixPath

from nbpatch.analysis.moments import Frame
from nbpatch.analysis.values import Table, Value, as_call
from nbpatch.change.editor import Editor
from nbpatch.change.naming import nearest_name
from nbpatch.change.shared_code import check_alone
from nbpatch.edit.edits import AddEntry
from nbpatch.model.errors import Refusal
from nbpatch.recipe.model import CheckpointStep
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.habits import unrestored
from nbpatch.training.loop.resumption import loads_of
from nbpatch.training.loop.structure import index_of, loops_of
from nbpatch.training.preconditions import need_free_file
from nbpatch.training.run import Run

_SEARCHES = ("suggest_float", "suggest_int", "suggest_categorical", "suggest_loguniform", "agent")


def plan(step: CheckpointStep, context: Context) -> Plan:
    from nbpatch.change.checkpoint import RESUME_ADVICE, Checkpointer  # only this step needs it

    def plan_run(run: Run) -> Plan:
        editor = context.editor(run)
        if place := run.resumes():
            # A checkpoint that the author wrote stays as it is.
            is_ours = RESUME_ADVICE in run.moment.unit.source
            for role, value in unrestored(run).items() if is_ours else ():
                _add_to_checkpoint(run, role, value, editor)
            standing = "incomplete" if editor.edits else "present"
            return run_plan(step, run, editor, "checkpoint", standing, place=place)
        check_alone(context.runs, context.all_runs, [run.moment])
        path = _path(step, run, context.all_runs)
        Checkpointer(run, editor, path, step.every.text).add()
        return run_plan(step, run, editor, "checkpoint", "none", f"in {path}")

    return context.plan_each(plan_run)


def _path(step: CheckpointStep, run: Run, all_runs: list[Run]) -> str:
    """Code for a name that no other notebook, run or fold has."""
    top = loops_of(run.own_loop())[0].moment
    twins = [each for each in all_runs if each.moment.statement is run.moment.statement]
    tags = [_tag(frame, run) for frame in top.path if frame.kind in ("loop", "turn")]
    starts = {_calls_to(each) for each in twins}
    searches = run.program.calls(*_SEARCHES)
    if searches or len(starts) > 1:
        raise Refusal(
            "cannot give each run a checkpoint of its own",
            searches[0].place if searches else twins[1].moment.at_depth(0).place,
            "this trains again with the same code, and would take another run's file",
            "Start the runs from one loop over a list, and try again.",
        )
    if step.path:
        need_free_file(run, step.path)
    name = PurePosixPath(step.path or f"{run.program.document.path.stem}.checkpoint.pt")
    stem = str(name).removesuffix(name.suffix)
    stem += f"-run{twins[0].number}" * (len(twins) < len(all_runs))
    if not tags:
        return json.dumps(stem + name.suffix, ensure_ascii=False)
    head, tail = (text.replace("{", "{{").replace("}", "}}") for text in (stem, name.suffix))
    return "f" + json.dumps(
        head + "".join(f"-{{{tag}}}" for tag in tags) + tail, ensure_ascii=False
    )


def _calls_to(run: Run) -> tuple[ast.AST | None, ...]:
    return tuple(frame.node or frame.moment.statement for frame in run.moment.path)


def _tag(frame: Frame, run: Run) -> str:
    """The variable that tells one turn of a loop around the run from another."""
    top, target = run.moment, getattr(frame.moment.statement, "target", None)
    counted = index_of(frame)
    names = [node.id for node in ast.walk(target) if isinstance(node, ast.Name)] if target else []
    for name in [counted[0]] if counted else names[:1]:
        value = frame.moment.scope.lookup(name, top.time)
        is_simple = (
            value and isinstance(value.known, int | float | str) and "/" not in str(value.known)
        )
        if value and (counted or is_simple):
            seen = top.scope.lookup(name, top.time)
            here = name if seen and seen.root is value.root else nearest_name(value, top)
            if here and here.isidentifier():
                return here
    raise Refusal(
        "cannot give each run a checkpoint of its own",
        frame.moment.place,
        "no variable that the training code sees counts this loop's turns",
        "Count them with enumerate, pass the count in, and try again.",
    )


def _add_to_checkpoint(run: Run, role: str, value: Value, editor: Editor) -> None:
    """Saves and loads one more object beside the optimizer. An older file may lack it."""
    optimizer, start = run.optimizers[0].root, run.moment
    load = loads_of(run.program, optimizer)[0] if loads_of(run.program, optimizer) else None
    nodes = ast.walk(load.node.args[0]) if load and isinstance(load.node, ast.Call) else ()
    saved = min(
        (node for node in nodes if isinstance(node, ast.Subscript)),
        key=lambda node: (node.lineno, node.col_offset),
        default=None,
    )
    tables = {table: nearest_name(value, table.moment) for table in _saves(run) if table.moment}
    name = nearest_name(value, start)
    is_near = load and load.moment.scope is start.scope and load.time < start.time
    if not (load and is_near and saved and name and tables and all(tables.values())):
        words = f"the checkpoint does not hold the {role}, so a resumed run starts that afresh."
        return editor.warn(run.resumes(), f"{words} Add it by hand.")
    for table, known in tables.items():
        assert table.moment and isinstance(table.node, ast.Dict)
        span = table.moment.unit.span(table.node)
        editor.add(table.moment, AddEntry(span, role, f"{known}.state_dict()"))
    state = editor.fresh_name(f"{role}_state")
    outermost = load.moment.at_depth(load.moment.shared_depth(start))
    if outermost is not load.moment:
        editor.before(outermost, f"{state} = None")
    editor.after(load.moment, f'{state} = {ast.unparse(saved.value)}.get("{role}")')
    return editor.before(start, f"if {state}:\n    {name}.load_state_dict({state})")


def _saves(run: Run) -> Iterator[Table]:
    """The dicts in which the run saves its optimizer's state."""
    for call in run.program.calls("save"):
        table = call.args[0].root if call.args else None
        if isinstance(table, Table) and isinstance(table.node, ast.Dict):
            made = filter(None, map(as_call, table.values()))
            owners = (each.receiver for each in made if each.short_name == "state_dict")
            if any(owner and run.optimizers[0].root in owner.alternatives for owner in owners):
                yield table
