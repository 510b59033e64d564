"""What a patch says that the run will do."""

from __future__ import annotations

import ast
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nbpatch.model.outcomes import FileOutcome, Inspection, RunSummary, StepOutcome
from nbpatch.model.place import Place
from nbpatch.model.settings import (
    LENGTH_SETTINGS,
    LR,
    MIN_LR_RATIO,
    PRECISION,
    SCHEDULE,
    TOTAL_STEPS,
    WARMUP_STEPS,
)
from nbpatch.recipe.model import (
    Auto,
    AutocastStep,
    InsertStep,
    Number,
    OptionStep,
    Percent,
    SetStep,
    SettingValue,
    Step,
)

TF32, EMA = "tf32", "ema"
_AVERAGERS = ("get_ema_multi_avg_fn", "EMAWeightAveraging")
# The value of a warmup that the notebook works out from the length of its run.
AUTO = "auto"


@dataclass(frozen=True)
class Expectation:
    """`value` is None where only the run can tell. `settings` are all those of its run.

    A warmup between 0 and 1 is a share of the run.
    """

    setting: str
    value: Any
    text: str
    run: int = 1
    place: Place | None = None
    changed: bool = True
    # A length that the user chose need not be the run's own.
    chosen: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)


def expectations(
    recipe: Sequence[Step], patch: FileOutcome, inspection: Inspection
) -> list[Expectation]:
    """One for each setting or effect of the recipe in each run, and for each other change."""
    wishes = _wishes(recipe)
    names = set(wishes)
    if names & {SCHEDULE, MIN_LR_RATIO, *LENGTH_SETTINGS}:
        names.add(TOTAL_STEPS)
    chosen = any(isinstance(wishes.get(name), Number) for name in LENGTH_SETTINGS)
    runs = {run.number: run for run in inspection.runs}
    found: dict[object, Expectation] = {}
    for index, outcome in enumerate(patch.steps):
        if outcome.name in names and outcome.status in ("changed", "unchanged"):
            for number in [outcome.run] if outcome.run else list(runs) or [1]:
                expected = _of_setting(outcome, wishes.get(outcome.name), runs.get(number), chosen)
                found[number, outcome.name] = replace(expected, run=number)
        elif outcome.status == "changed" and (effect := _effect_of(outcome, recipe)):
            found.setdefault((effect.run, effect.setting), effect)
        elif outcome.status == "changed":
            text = outcome.new.partition("\n")[0]
            name = (
                f"{outcome.name} =" if outcome.name not in ("rewrite", "insert") else outcome.name
            )
            found[index] = Expectation(name, None, text, outcome.run or 1, outcome.place)
    return [_with_values_set(expected, list(found.values())) for expected in found.values()]


def _wishes(recipe: Sequence[Step]) -> dict[str, SettingValue | None]:
    """The last value for each setting. None where a `when` decides which one holds."""
    wishes: dict[str, SettingValue | None] = {}
    for step in recipe:
        for name, value in step.settings.items() if isinstance(step, SetStep) else ():
            contested = (step.when or step.optional) and wishes.get(name, value) != value
            wishes[name] = None if contested else value
    return wishes


def _of_setting(
    outcome: StepOutcome, wish: SettingValue | None, run: RunSummary | None, chosen: bool
) -> Expectation:
    """The value is the recipe's own where it gives one, and else what the patch made of it."""
    readings = run.settings if run else {}
    settings = {name: r.value for name, r in readings.items() if r.status != "unknown"}
    name, text = outcome.name, outcome.new
    # transformers works the length out for itself, whatever it is told.
    chosen = chosen and not (run and run.framework == "transformers")
    value: Any
    if name == TOTAL_STEPS and not chosen:
        value = settings.get(name) or outcome.value  # an override may have changed it
        text = str(value or "of the run")
    elif name == WARMUP_STEPS and isinstance(wish, Auto) and settings.get(name) is not None:
        value, text = settings[name], str(settings[name])  # it follows the length
    elif isinstance(wish, Percent):
        value, text = wish.fraction, wish.text
    elif isinstance(wish, Number):
        value, text = wish.value, wish.text
    elif isinstance(wish, tuple):
        value = tuple(number.value for number in wish)
    elif isinstance(wish, str):
        value = text = wish
    elif outcome.value == math.inf:  # no limit, so there is no clip to look for
        value = None
    elif (value := outcome.value) is None:
        value = settings.get(name)
        if value is None and name == WARMUP_STEPS and isinstance(wish, Auto):
            value = text = AUTO
    if name == LR and isinstance(value, list):
        value = max(value)
    changed = outcome.status == "changed"
    return Expectation(name, value, text, 1, outcome.place, changed, chosen, settings)


def _with_values_set(expected: Expectation, every: Sequence[Expectation]) -> Expectation:
    """What the recipe set outranks what is read back, which a later edit could have spoiled."""
    ours = {e.setting: e.value for e in every if e.run == expected.run and e.value is not None}
    return replace(expected, settings={**expected.settings, **ours})


def _effect_of(outcome: StepOutcome, recipe: Sequence[Step]) -> Expectation | None:
    """What an edit is for, where a run can show that."""
    name = "mixed-precision" if outcome.name == PRECISION else outcome.recipe
    if name not in _EFFECTS:
        return None
    setting, read = _EFFECTS[name]
    values = (read(step) for step in recipe if step.recipe == outcome.recipe)
    value = next((value for value in values if value is not None), None)
    if value is None:
        return None
    text = "on" if value is True else str(value)
    return Expectation(setting, value, text, outcome.run or 1, outcome.place)


def _precision(step: Step) -> str | None:
    return step.precision if isinstance(step, AutocastStep) else None


def _decay(step: Step) -> float | None:
    """The number that the step's code gives to an averager."""
    codes = [part.code for part in step.parts] if isinstance(step, InsertStep) else []
    for code in [step.callback] if isinstance(step, OptionStep) else codes:
        # Roles still stand as `$name` in it.
        for node in ast.walk(ast.parse(textwrap.dedent(code).replace("$", ""))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in _AVERAGERS:
                for given in (*node.args, *(keyword.value for keyword in node.keywords)):
                    if isinstance(given, ast.Constant) and isinstance(given.value, float):
                        return given.value
    return None


# By built-in recipe: the name of its claim, and how to read the value from one of its steps.
_EFFECTS: dict[str, tuple[str, Callable[[Step], object]]] = {
    "mixed-precision": (PRECISION, _precision),
    "tf32": (TF32, lambda step: True),
    "ema": (EMA, _decay),
}
