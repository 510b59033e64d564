"""The `accumulate` step: one optimizer step for every so many batches."""

from __future__ import annotations

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import NewLiteral
from nbpatch.change.accumulation import Accumulator
from nbpatch.change.editor import Editor
from nbpatch.change.schedule.shorten import lengths_of
from nbpatch.change.shared_code import check_alone
from nbpatch.frameworks.registry import changer_for
from nbpatch.model.settings import ACCUMULATION
from nbpatch.recipe.model import AccumulateStep
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.run import Run


def plan(step: AccumulateStep, context: Context) -> Plan:
    def plan_run(run: Run) -> Plan:
        editor, setting = context.editor(run), run.setting(ACCUMULATION)
        size = NewLiteral(step.batches.value, step.batches.text, "grad_accum")
        if run.loop and setting.status == "absent" and size.number != 1:
            check_alone(context.runs, context.all_runs, [run.loop.uses[0].main.moment])
            Accumulator(run.loop, editor).add(size)
        else:
            changer_for(run, editor).set(ACCUMULATION, size)
            _warn_of_fixed_length(run, editor)
        shown = "unknown" if setting.status == "unknown" else str(setting.value or 1)
        return run_plan(step, run, editor, ACCUMULATION, shown, place=setting.place)

    return context.plan_each(plan_run)


def _warn_of_fixed_length(run: Run, editor: Editor) -> None:
    """Where the window's size is a setting, the schedule's length should be made from it."""
    sizes = {value.root for value in run.setting(ACCUMULATION).values}
    use = run.loop.uses[0] if run.loop else None
    if not editor.edits or (use and not use.window(use.main.moment)):
        return
    for length in (value for schedule in run.schedules for value in lengths_of(schedule)[:1]):
        if sizes.isdisjoint(walk([length])) and "estimated_stepping" not in length.root.text:
            editor.warn(
                length.root.place or run.place,
                "the schedule's length does not follow the accumulation. Apply cosine-decay or "
                "linear-decay to fit it to the run.",
            )
