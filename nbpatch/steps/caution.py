"""The `caution` step: warn of the causes of a stuck loss that a recipe will not mend."""

from __future__ import annotations

from nbpatch.model.problem import Note
from nbpatch.recipe.model import CautionStep
from nbpatch.steps.context import Context
from nbpatch.steps.placed import flow_of
from nbpatch.steps.plan import Plan


def plan(step: CautionStep, context: Context) -> Plan:
    from nbpatch.faults.find import faults_in_code, to_report

    faults = faults_in_code(flow_of(context)) if context.runs else []
    advice = "This recipe does not mend that; `nbpatch diagnose` shows what does."
    warnings = [
        Note(f"{fault.message}. {advice}", fault.place, fault.recipe)
        for fault in to_report(context.document, faults)
        if not fault.minor and fault.code not in step.mended
    ]
    return Plan(warnings=warnings)
