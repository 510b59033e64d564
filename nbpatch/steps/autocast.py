"""The `autocast` step: mixed precision, by a framework's option or by hand."""

from __future__ import annotations

from nbpatch.change.autocast import Caster
from nbpatch.change.shared_code import check_alone
from nbpatch.frameworks.registry import changer_for
from nbpatch.model.settings import PRECISION
from nbpatch.recipe.model import AutocastStep, OptionStep
from nbpatch.steps.context import Context
from nbpatch.steps.option import set_options
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.run import Run


def plan(step: AutocastStep, context: Context) -> Plan:
    def plan_run(run: Run) -> Plan:
        editor = context.editor(run)
        if options := changer_for(run, editor).precision_options(step.precision):
            return set_options(OptionStep(recipe=step.recipe, options=options), run, editor)
        Caster(step.precision, run, editor).change()
        if editor.edits:
            edited = [call.moment for call in run.own_loop().backwards]
            check_alone(context.runs, context.all_runs, edited)
        setting = run.setting(PRECISION)
        shown = str(setting.value or "as the machine allows")
        return run_plan(step, run, editor, PRECISION, shown, place=setting.place)

    return context.plan_each(plan_run)
