"""Which module plans each kind of step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from nbpatch.recipe import model
from nbpatch.steps import (
    accumulate,
    assign,
    autocast,
    caution,
    checkpoint,
    group,
    insert,
    option,
    placed,
    refuse,
    rewrite,
    seed,
)
from nbpatch.steps import set as set_step
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan


class Planner(NamedTuple):
    """`uses_runs` says if a step acts on training runs, so that they are checked after it."""

    name: str
    plan: Callable[[Any, Context], Plan]
    uses_runs: Callable[[Any], bool] = lambda _: True


PLANNERS: dict[type[model.Step], Planner] = {
    model.SetStep: Planner("set", set_step.plan),
    model.AssignStep: Planner("assign", assign.plan, lambda _: False),
    model.RewriteStep: Planner("rewrite", rewrite.plan, rewrite.names_a_role),
    model.InsertStep: Planner("insert", insert.plan),
    model.RefuseStep: Planner("refuse", refuse.plan),
    model.OptionStep: Planner("option", option.plan),
    model.GroupStep: Planner("group", group.plan),
    model.AutocastStep: Planner("autocast", autocast.plan),
    model.AccumulateStep: Planner("accumulate", accumulate.plan),
    model.SeedStep: Planner("seed", seed.plan),
    model.CheckpointStep: Planner("checkpoint", checkpoint.plan),
    model.UnwrapStep: Planner("unwrap", placed.plan_unwrap, lambda _: False),
    model.WrapStep: Planner("wrap", placed.plan_wrap, lambda _: False),
    model.ArgumentStep: Planner("argument", placed.plan_argument, lambda _: False),
    model.MoveStep: Planner("move", placed.plan_move, lambda _: False),
    model.MendStep: Planner("mend", placed.plan_mend, lambda _: False),
    model.CautionStep: Planner("caution", caution.plan),
}


def plan_step(step: model.Step, context: Context) -> Plan:
    return PLANNERS[type(step)].plan(step, context)


def step_name(step: model.Step) -> str:
    return PLANNERS[type(step)].name


def uses_runs(step: model.Step) -> bool:
    return bool(step.when or step.requires) or PLANNERS[type(step)].uses_runs(step)
