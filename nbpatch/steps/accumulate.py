"""The `accumulate` step: one optimizer step for every so many batches."""

from __future__ import annotations

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import NewLiteral
from nbpatch.recipe.model import AccumulateStep
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.accumulation import Accumulator
from nbpatch.training.editor import Editor
from nbpatch.training.frameworks.torch_loop import LoopRun
from nbpatch.training.optimized import OptimizedRun
from nbpatch.training.rate.shorten import lengths_of
from nbpatch.training.run import Run
from nbpatch.training.traits import check_alone


def plan(step: AccumulateStep, context: Context) -> Plan:
    def plan_run(run: Run) -> Plan:
        editor, setting = context.editor(run), run.setting("accumulation")
        size = NewLiteral(step.batches.value, step.batches.text, "grad_accum")
        if isinstance(run, LoopRun) and setting.status == "absent" and size.number != 1:
            check_alone(context.runs, context.all_runs, [run.tracks[0].main.moment])
            Accumulator(run, editor).add(size)
        else:
            run.change("accumulation", size, editor)
            _warn_of_fixed_length(run, editor)
        shown = "unknown" if setting.status == "unknown" else str(setting.value or 1)
        return run_plan(step, run, editor, "accumulation", shown, place=setting.place)

    return context.plan_each(plan_run)


def _warn_of_fixed_length(run: Run, editor: Editor) -> None:
    """Where the window's size is a setting, the schedule's length should be made from it."""
    sizes = {value.root for value in run.setting("accumulation").values}
    counts_steps = isinstance(run, LoopRun) and not run.tracks[0].window(run.tracks[0].main.moment)
    if not editor.edits or counts_steps or not isinstance(run, OptimizedRun):
        return
    for length in (value for schedule in run.schedules for value in lengths_of(schedule)[:1]):
        if sizes.isdisjoint(walk([length])) and "estimated_stepping" not in length.root.text:
            editor.warnings.append(
                f"{length.root.place or run.place}: the schedule's length does not follow the "
                "accumulation. Apply cosine-decay or linear-decay to fit it to the run."
            )
