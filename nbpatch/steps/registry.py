"""Which module plans each kind of step. It is imported when a recipe has such a step."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import NamedTuple

from nbpatch.recipe import model
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan


class Planner(NamedTuple):
    """`plan` is a `module:function` of this package.

    `uses_runs` says if a step acts on training runs, so that they are checked after it.
    """

    name: str
    plan: str
    uses_runs: bool = True


PLANNERS: dict[type[model.Step], Planner] = {
    model.SetStep: Planner("set", "set:plan"),
    model.AssignStep: Planner("assign", "assign:plan", uses_runs=False),
    model.RewriteStep: Planner("rewrite", "rewrite:plan", uses_runs=False),
    model.InsertStep: Planner("insert", "insert:plan"),
    model.RefuseStep: Planner("refuse", "refuse:plan"),
    model.OptionStep: Planner("option", "option:plan"),
    model.GroupStep: Planner("group", "group:plan"),
    model.AutocastStep: Planner("autocast", "autocast:plan"),
    model.AccumulateStep: Planner("accumulate", "accumulate:plan"),
    model.SeedStep: Planner("seed", "seed:plan"),
    model.CheckpointStep: Planner("checkpoint", "checkpoint:plan"),
    model.UnwrapStep: Planner("unwrap", "placed:plan_unwrap", uses_runs=False),
    model.WrapStep: Planner("wrap", "placed:plan_wrap", uses_runs=False),
    model.ArgumentStep: Planner("argument", "placed:plan_argument", uses_runs=False),
    model.MoveStep: Planner("move", "placed:plan_move", uses_runs=False),
    model.MendStep: Planner("mend", "placed:plan_mend", uses_runs=False),
    model.CautionStep: Planner("caution", "caution:plan"),
}


def plan_step(step: model.Step, context: Context) -> Plan:
    plan: Plan = resolve_name(f"{__package__}.{PLANNERS[type(step)].plan}")(step, context)
    return plan


def step_name(step: model.Step) -> str:
    return PLANNERS[type(step)].name


def uses_runs(step: model.Step) -> bool:
    if step.when or step.requires:
        return True
    if isinstance(step, model.RewriteStep):
        from nbpatch.steps.rewrite import names_a_role

        return names_a_role(step)
    return PLANNERS[type(step)].uses_runs
