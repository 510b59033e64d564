"""`lr: auto` under validation: where the original does not learn, the rate is measured."""

from __future__ import annotations

from dataclasses import replace

from nbpatch.model.settings import LR
from nbpatch.recipe.model import Auto, SetStep, Step
from nbpatch.recipe.numbers import parse_number
from nbpatch.validate.sides import Sides, patched
from nbpatch.validate.trial_results import Search
from nbpatch.validate.trials.compare import PLANNED_TRIALS
from nbpatch.validate.trials.horizon import plan_horizon
from nbpatch.validate.trials.lab import DEFAULT_BUDGET, Lab
from nbpatch.validate.trials.search import search_rate


def with_measured_rate(lab: Lab, sides: Sides) -> tuple[Sides, Search | None]:
    """The search runs under the recipe's other settings, since they move the best rate."""
    if not any(map(asks_for_auto, sides.recipe)) or _learns_or_crashes(lab, sides):
        return sides, None
    lab.make_room(DEFAULT_BUDGET)
    search = search_rate(lab, sides.after, spare_trials=PLANNED_TRIALS)
    if search.outcome != "changed" or not search.best:
        return sides, search
    rate = parse_number(search.best[LR], whole=False)
    recipe = tuple(
        replace(step, settings={**step.settings, LR: rate})
        if isinstance(step, SetStep) and asks_for_auto(step)
        else step
        for step in sides.recipe
    )
    measured = patched(sides.before, recipe, lab.options)
    return (measured if measured.after != sides.before else sides), search


def asks_for_auto(step: Step) -> bool:
    return isinstance(step, SetStep) and isinstance(step.settings.get(LR), Auto)


def _learns_or_crashes(lab: Lab, sides: Sides) -> bool:
    """A run may start slowly, or blow up late, so its first steps alone do not decide."""
    if lab.pilot(sides.before).failure:
        return True
    both = [sides.before, sides.after]
    original, _ = lab.run(plan_horizon(lab, both, PLANNED_TRIALS).trials(both, [0]))
    return original.learned or bool(original.failure)
