"""Mends for a scheduler that is never stepped, or not as often as it was sized for."""

from __future__ import annotations

import ast

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import Table, as_op
from nbpatch.edit.edits import AddEntry
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.optimizer_steps import optimizer_steps
from nbpatch.faults.rates import scheduler_steps
from nbpatch.mend.loops import after_step, complete_call, move_statement, name_at
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch
from nbpatch.training.run import Run
from nbpatch.training.schedule.scheduler import Scheduler

_BY_EPOCH = ("ExponentialLR", "MultiplicativeLR", "CosineAnnealingWarmRestarts")


def scheduler_at(flow: Flow, at: Fragment) -> Scheduler | None:
    made = flow.code.program.library.schedulers.values()
    return next((each for each in made if each.call.node is at.node), None)


def is_scheduler(flow: Flow, at: Fragment) -> bool:
    return scheduler_at(flow, at) is not None


def _counts_steps(run: Run, scheduler: Scheduler) -> bool:
    """Whether any of its sizes is larger than the number of epochs, or made from a length."""
    if scheduler.kind.peak or scheduler.name.startswith("get_"):
        return True
    if scheduler.name in _BY_EPOCH:
        return False
    epochs = run.setting("epochs").value
    given = [*scheduler.call.arguments, *filter(None, [scheduler.factor])]
    given += [item for each in given if isinstance(each.root, Table) for item in each.root.values()]
    parts = list(walk(given))
    is_long = any(
        (each.number or 0) > (epochs if isinstance(epochs, int) else 100) for each in parts
    )
    return is_long or any(as_op(each, "len") for each in parts)


def step_scheduler(patch: Patch, at: Fragment, options: Options) -> None:
    scheduler = scheduler_at(patch.flow, at)
    if not scheduler or not patch.code.runs:
        patch.refuse(at, "this scheduler, or the run that it belongs to, is unresolved")
    if scheduler.kind.shape == "plateau":
        patch.refuse(
            at, "this scheduler follows a metric", "Call its step(validation_loss) each epoch."
        )
    run = next(
        (each for each in patch.code.runs if each.moment.end >= scheduler.call.time),
        patch.code.runs[0],
    )
    steps = [
        each
        for each in optimizer_steps(patch.code)
        if each.optimizer in scheduler.optimizers and each.loops
    ]
    by_step = _counts_steps(run, scheduler)
    if not steps:
        return _set_interval(patch, at, "step" if by_step else "epoch")
    for call in (stepped := scheduler_steps(run, scheduler)):
        if by_step and len(steps[0].loops_at(call.moment)) < len(steps[0].loops):
            move_statement(patch, Fragment.of(call) or at, "after-step")
    if stepped or complete_call(patch, Fragment.run_at(steps[0].loops[0].moment), "step"):
        return None
    for step in steps:
        moment = step.call.moment if by_step or not step.loops[1:] else step.loops[-1].moment
        beside = after_step(step) if moment is step.call.moment else Fragment.run_at(moment)
        patch.insert(
            "after", beside, f"{name_at(patch, scheduler.root, moment, 'scheduler')}.step()"
        )
    return None


def step_each_epoch(patch: Patch, at: Fragment, options: Options) -> None:
    _set_interval(patch, at, "epoch")


def _set_interval(patch: Patch, made: Fragment, interval: str) -> None:
    """In what a Lightning module's `configure_optimizers` returns."""
    function = made.function
    if not function:
        patch.refuse(made, "no loop or framework steps this scheduler's optimizer")
    uses = patch.code.reads(made.target) if made.target else [made]
    returns = [each for each in function.walk() if isinstance(each.node, ast.Return)]
    entry = f'{{"scheduler": {(made.target or made).text}, "interval": "{interval}"}}'
    if not uses:
        value = (
            returns[0].node.value
            if len(returns) == 1 and isinstance(returns[0].node, ast.Return)
            else None
        )
        if not isinstance(value, ast.Name):
            patch.refuse(made, "the function does not simply return its optimizer")
        return patch.replace(made.beside(value), f"[{value.id}], [{entry}]")
    for use in uses:
        config = use.parent
        assert config
        if config.called_name == "dict" and config.argument("scheduler") == use:
            patch.set_argument(config, "interval", None, f'"{interval}"')
        elif isinstance(config.node, ast.Dict) and _entry(config, "scheduler") == use:
            given = _entry(config, "interval")
            if given and given.literal != interval:
                patch.replace(given, f'"{interval}"')
            elif not given and interval != "epoch":
                patch.add(config, AddEntry(config.span, "interval", f'"{interval}"'))
        elif isinstance(config.node, ast.Dict | ast.List) and interval != "epoch":
            patch.replace(use, entry)
    return None


def _entry(table: Fragment, key: str) -> Fragment | None:
    assert isinstance(table.node, ast.Dict)
    pairs = zip(table.node.keys, table.node.values, strict=True)
    return next((table.beside(v) for k, v in pairs if getattr(k, "value", None) == key), None)
