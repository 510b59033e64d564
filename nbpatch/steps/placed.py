"""The steps that act at a place: `unwrap`, `wrap`, `argument`, `move` and `mend`.

The code that they need is imported when one is planned, since most recipes have none.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from nbpatch.model.errors import NoMatch
from nbpatch.model.outcomes import StepOutcome
from nbpatch.model.site import place_of
from nbpatch.recipe.model import ArgumentStep, MendStep, MoveStep, PlacedStep, UnwrapStep, WrapStep
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan

if TYPE_CHECKING:
    from nbpatch.faults.flow import Flow
    from nbpatch.mend.table import Mend


def plan_unwrap(step: UnwrapStep, context: Context) -> Plan:
    from nbpatch.mend import table

    return _plan(step, context, "unwrap", table.unwrapping(step.of))


def plan_wrap(step: WrapStep, context: Context) -> Plan:
    from nbpatch.mend import table

    return _plan(step, context, "wrap", table.wrapping_in(step.of, step.code, step.layer))


def plan_argument(step: ArgumentStep, context: Context) -> Plan:
    from nbpatch.mend import table

    return _plan(step, context, "argument", table.setting(step.of, step.arguments))


def plan_move(step: MoveStep, context: Context) -> Plan:
    from nbpatch.mend import table

    return _plan(step, context, "move", table.moving(step.of, step.to))


def plan_mend(step: MendStep, context: Context) -> Plan:
    from nbpatch.mend.table import MENDS

    return _plan(step, context, "mend", MENDS[step.name])


def flow_of(context: Context) -> Flow:
    """A loop that never steps, or that no optimizer drives, is no run, and may still be mended."""
    from nbpatch.faults.code import Code
    from nbpatch.faults.flow import Flow
    from nbpatch.frameworks.discovery import why_no_run

    program, runs = context.analysis
    if not program or (
        not runs and not program.library.optimizers and not program.calls("backward")
    ):
        raise why_no_run(context.document, program)
    chosen = context.runs if runs else []
    return Flow(Code(program, chosen, [run for run in runs if run not in chosen]))


def _plan(step: PlacedStep, context: Context, name: str, mend: Mend) -> Plan:
    from nbpatch.mend.options import Options
    from nbpatch.mend.patch import Patch
    from nbpatch.mend.places import places_to_mend

    flow = flow_of(context)
    patch = Patch(flow, mend.goal)
    places = places_to_mend(patch, mend, step.at, step.causes)
    if step.at and not places:
        raise NoMatch(
            f"cannot {mend.goal}",
            place_of(step.at[0]),
            "nothing here needs it",
            "Check the place, or leave it out.",
        )
    if places:
        mend.apply(
            patch, places, Options(flow.code, step.options if isinstance(step, MendStep) else {})
        )
    outcome = StepOutcome(
        name,
        "changed" if patch.edits else "unchanged",
        detail=f"{mend.goal}: {places[0].text[:60]}" if patch.edits else f"no need to {mend.goal}",
        place=places[0].place if places else None,
        recipe=step.recipe,
    )
    return Plan(patch.edits, [outcome], patch.warnings)
