"""The `autocast` step: mixed precision, by a framework's option or by hand."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping

from nbpatch.analysis.numeric import sources, walk
from nbpatch.analysis.values import UNKNOWN, NewLiteral, Value
from nbpatch.change.autocast import Caster
from nbpatch.change.editor import Editor
from nbpatch.change.shared_code import check_alone
from nbpatch.frameworks.registry import changer_for
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import PRECISION
from nbpatch.recipe.model import AutocastStep, OptionStep
from nbpatch.steps.context import Context
from nbpatch.steps.option import set_options
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.run import Run

_HARDWARE = re.compile(r"cuda|mps|xpu|accelerator|is_\w*(bf16|bfloat16|available|supported)")
_OFF = (None, False, "no", 32, "32", "32-true", 64)


def plan(step: AutocastStep, context: Context) -> Plan:
    def plan_run(run: Run) -> Plan:
        result, environment = _plan(step, run, context), run.program.environment
        if result.edits and step.precision == "bf16" and not environment.has_bf16:
            why = f"it last ran on a {environment.gpu}, and bf16 needs Ampere or later"
            advice = "Use --set precision=fp16."
            raise Refusal("the notebook's GPU has no bf16", run.place, why, advice)
        return result

    return context.plan_each(plan_run)


def _plan(step: AutocastStep, run: Run, context: Context) -> Plan:
    editor = context.editor(run)
    changer, detail = changer_for(run, editor), ""
    if options := changer.precision_options(step.precision):
        values = {keyword: changer.option(keyword) for keyword in options}
        switches = [v for v in values.values() if v.known is UNKNOWN and _asks_the_machine(v)]
        if not switches:
            return set_options(OptionStep(recipe=step.recipe, options=options), run, editor)
        _keep_switch(values, options, editor)
        detail = "the notebook's own switch for the hardware stays"
    else:
        Caster(step.precision, run, editor).change()
        if editor.edits:
            edited = [call.moment for call in run.own_loop().backwards]
            check_alone(context.runs, context.all_runs, edited)
    setting = run.setting(PRECISION)
    shown = str(setting.value or "as the machine allows")
    return run_plan(step, run, editor, PRECISION, shown, detail, setting.place)


def _asks_the_machine(value: Value) -> bool:
    parts = (part for each in walk([value]) for part in sources(each))
    return any(_HARDWARE.search(getattr(part, "name", "")) for part in parts)


def _keep_switch(values: Mapping[str, Value], options: Mapping[str, str], editor: Editor) -> None:
    """Half precision stays off where the notebook has it off, and is of the new type elsewhere."""
    (keyword, value), *others = values.items()
    if not others:
        for arm in value.alternatives:
            wanted = NewLiteral(ast.literal_eval(options[keyword]), options[keyword])
            if arm.known is not UNKNOWN and arm.known not in (*_OFF, wanted.known):
                editor.replace(arm, wanted.text)
    elif value.known in _OFF and (other := others[0][1]).text:
        # The switch of the other type moves over to this one.
        editor.set(value, NewLiteral(UNKNOWN, other.text))
        editor.replace(other, "False")
