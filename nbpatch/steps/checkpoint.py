"""The `checkpoint` step: a run saves its state, in a file or folder of its own, and resumes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import PurePosixPath

from nbpatch.analysis.values import Table, Value, as_call
from nbpatch.change.checkpoint_names import CheckpointNames
from nbpatch.change.editor import Editor
from nbpatch.change.naming import nearest_name
from nbpatch.change.shared_code import check_alone
from nbpatch.edit.edits import AddEntry
from nbpatch.frameworks.registry import changer_for
from nbpatch.model.errors import Refusal
from nbpatch.recipe.model import CheckpointStep
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.habits import unrestored
from nbpatch.training.loop.resumption import loads_of
from nbpatch.training.preconditions import need_free_file
from nbpatch.training.run import Run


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
        names = CheckpointNames(run, context.runs, context.all_runs, step.path, editor)
        if "trainer" not in run.roles():
            run.own_loop()  # refuses if that is in another file
            path = _path(names)
            Checkpointer(run, editor, path, step.every.text).add()
        else:
            path = changer_for(run, editor).add_checkpoints(names, int(step.every.value))
        return run_plan(step, run, editor, "checkpoint", "none", f"in {path}")

    return context.plan_each(plan_run)


def _path(names: CheckpointNames) -> str:
    name, document = names.given or f"{names.notebook}.checkpoint.pt", names.run.program.document
    need_free_file(names.run, name)
    if names.given and document.disk.kind(document.path.parent / name):
        why, advice = "it exists, and the run would overwrite it", "Give another with --set."
        raise Refusal(f"cannot use {name}", names.run.place, why, advice)
    suffix = PurePosixPath(name).suffix
    return names.code(names.start, name.removesuffix(suffix), suffix)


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
