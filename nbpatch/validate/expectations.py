"""What a patch says that the run will do."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nbpatch.model.outcomes import FileOutcome, Inspection, RunSummary, StepOutcome
from nbpatch.model.place import Place
from nbpatch.recipe.model import Auto, Number, SetStep, SettingValue, Step

# They go into total_steps, and that is what a run can show.
_INPUTS = ("total_tokens", "seq_len")
_IF_ABSENT = {"label_smoothing": 0.0, "warmup_steps": 0, "weight_decay": 0.0, "accumulation": 1}
# The value of a warmup that the notebook works out from the length of its run.
AUTO = "auto"


@dataclass(frozen=True)
class Expectation:
    """`value` is None where only the run can tell. `settings` are all those of its run."""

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
    """One for each setting that the recipe set in each run, and for each other change."""
    wishes = _wishes(recipe)
    names = set(wishes)
    if names & {"schedule", "min_lr_ratio", *_INPUTS}:
        names.add("total_steps")
    chosen = any(isinstance(wishes.get(name), Number) for name in ("total_steps", *_INPUTS))
    runs = {run.number: run for run in inspection.runs}
    found: dict[object, Expectation] = {}
    for index, outcome in enumerate(patch.steps):
        if outcome.name in names and outcome.status in ("changed", "unchanged"):
            for number in [outcome.run] if outcome.run else list(runs) or [1]:
                expected = _of_setting(outcome, wishes.get(outcome.name), runs.get(number), chosen)
                found[number, outcome.name] = replace(expected, run=number)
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
    if name == "total_steps" and not chosen:
        value = settings.get(name) or _literal(text)  # an override may have changed it
        text = str(value or "of the run")
    elif isinstance(wish, Number):
        value, text = wish.value, wish.text
    elif isinstance(wish, tuple):
        value = tuple(number.value for number in wish)
    elif isinstance(wish, str):
        value = text = wish
    elif text == "none":
        value = _IF_ABSENT.get(name)
    elif (value := _literal(text)) is None:
        value = settings.get(name)
        if value is None and name == "warmup_steps" and isinstance(wish, Auto):
            value = text = AUTO
    if name == "lr" and isinstance(value, list):
        value = max(value)
    changed = outcome.status == "changed"
    return Expectation(name, value, text, 1, outcome.place, changed, chosen, settings)


def _with_values_set(expected: Expectation, every: Sequence[Expectation]) -> Expectation:
    """What the recipe set outranks what is read back, which a later edit could have spoiled."""
    ours = {e.setting: e.value for e in every if e.run == expected.run and e.value is not None}
    return replace(expected, settings={**expected.settings, **ours})


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text if text[:1] in "([" else text.replace(",", ""))
    except (SyntaxError, ValueError):
        return None
    return value if isinstance(value, int | float | list | tuple) else None
