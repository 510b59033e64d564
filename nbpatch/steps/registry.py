"""Which module plans each kind of step."""

from __future__ import annotations

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple

from nbpatch.recipe import model
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan


class Planner(NamedTuple):
    """`plan` is `module:function`, which is imported only when such a step comes.

    `uses_runs` says if a step acts on training runs, so that they are checked after it.
    """

    name: str
    plan: str
    uses_runs: Callable[[Any], bool] = lambda _: True


def _names_a_role(step: model.RewriteStep) -> bool:
    from nbpatch.steps.rewrite import names_a_role

    return names_a_role(step)


PLANNERS: dict[type[model.Step], Planner] = {
    model.SetStep: Planner("set", "set:plan"),
    model.AssignStep: Planner("assign", "assign:plan", lambda _: False),
    model.RewriteStep: Planner("rewrite", "rewrite:plan", _names_a_role),
    model.InsertStep: Planner("insert", "insert:plan"),
    model.RefuseStep: Planner("refuse", "refuse:plan"),
    model.OptionStep: Planner("option", "option:plan"),
    model.GroupStep: Planner("group", "group:plan"),
    model.AutocastStep: Planner("autocast", "autocast:plan"),
    model.AccumulateStep: Planner("accumulate", "accumulate:plan"),
    model.SeedStep: Planner("seed", "seed:plan"),
    model.CheckpointStep: Planner("checkpoint", "checkpoint:plan"),
    model.UnwrapStep: Planner("unwrap", "placed:plan_unwrap", lambda _: False),
    model.WrapStep: Planner("wrap", "placed:plan_wrap", lambda _: False),
    model.ArgumentStep: Planner("argument", "placed:plan_argument", lambda _: False),
    model.MoveStep: Planner("move", "placed:plan_move", lambda _: False),
    model.MendStep: Planner("mend", "placed:plan_mend", lambda _: False),
    model.CautionStep: Planner("caution", "caution:plan"),
}


def plan_step(step: model.Step, context: Context) -> Plan:
    plan: Plan = resolve_name(f"nbpatch.steps.{PLANNERS[type(step)].plan}")(step, context)
    return plan


def step_name(step: model.Step) -> str:
    return PLANNERS[type(step)].name


def uses_runs(step: model.Step) -> bool:
    return bool(step.when or step.requires) or PLANNERS[type(step)].uses_runs(step)
