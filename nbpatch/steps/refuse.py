"""The `refuse` step: a recipe's own reason not to patch the runs that its `when` picks."""

from __future__ import annotations

from nbpatch.model.errors import Refusal
from nbpatch.recipe.model import RefuseStep
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan


def plan(step: RefuseStep, context: Context) -> Plan:
    run = context.runs[0]
    reason, _, advice = step.words.partition("\n")
    which = f"run {run.number}" if context.all_runs[1:] else "the run"
    raise Refusal(reason, run.place, f"{which} starts here", advice.rstrip())
