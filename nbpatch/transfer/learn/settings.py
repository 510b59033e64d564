"""The training settings that an edit changed, as the values of one `set` step."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from nbpatch.engine.patch import patch_document
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import Plain, RunChoice
from nbpatch.model.settings import BETAS, CURVE_SETTINGS, LORA_TARGETS, SETTINGS
from nbpatch.notebook.document import Document
from nbpatch.steps.context import Context, list_runs
from nbpatch.training.run import Run
from nbpatch.training.setting import Setting
from nbpatch.transfer.authoring import (
    DECAYS,
    Outline,
    as_meant,
    largest,
    settings_outline,
    spelling,
)

APART = [name for name, kind in SETTINGS.items() if kind.group in ("structural", "adapter")]
RECIPE = "learned"
LEARNED = [name for name, kind in SETTINGS.items() if kind.accepts and kind.group != "length"]
_STAND_IN_STEPS = 1000
# The value that takes a setting away, where `set` accepts one.
_REMOVED = {
    n: str(kind.neutral) for n, kind in SETTINGS.items() if kind.neutral not in (None, math.inf)
}


@dataclass(frozen=True)
class LearnedSettings:
    """`run` and `arguments` are what the old version needs for the step to apply to it.

    `replayed` is the old version with the step applied. For a setting in `uneven`, the edit also
    changed the groups' shares, which the step does not do.
    """

    values: Mapping[str, str]
    run: RunChoice
    replayed: Document
    arguments: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    uneven: frozenset[str] = frozenset()

    @property
    def whole(self) -> list[str]:
        """The settings whose edits the step accounts for in full."""
        return [name for name in self.values if name not in self.uneven]

    def outline(self, is_alone: bool = False) -> Outline:
        """Not every run has epochs, a loader or an adapter, so those have steps of their own."""
        rest = settings_outline({n: text for n, text in self.values.items() if n not in APART})
        apart = (settings_outline({n: text}) for n, text in self.values.items() if n in APART)
        first = sum(apart, Outline())
        is_single = is_alone and len(first.steps) + len(rest.steps) == 1
        return (first if is_single else first.as_optional()) + rest


def learn_settings(before: Context, after: Context) -> LearnedSettings:
    pairs = run_pairs(before, after)
    edited = {old.number: values for old, new in pairs if (values := _edited(old, new))}
    if not edited:
        return LearnedSettings({}, before.run, before.document)
    number, values = next(iter(edited.items()))
    if any(others != values for others in edited.values()) or 1 < len(edited) < len(pairs):
        raise Refusal(
            "the edit changes several runs' settings, and not all alike",
            advice="Learn one at a time, with --run N.",
            related=list_runs(after.all_runs),
        )
    is_alone = len(before.all_runs) == 1
    run: RunChoice = None if is_alone else number if len(edited) == 1 else "all"
    old, new = before.all_runs[number - 1], after.all_runs[number - 1]
    grouped = (name for name in ("lr", "weight_decay") if isinstance(new.setting(name).value, list))
    uneven = (n for n in grouped if _shares(old.setting(n).value) != _shares(new.setting(n).value))
    settings = LearnedSettings(values, run, before.document, uneven=frozenset(uneven))
    if replayed := _replayed(settings, new):
        return replayed
    # What `set` cannot do even here, such as adding accumulation, is left to the other steps.
    # A decay is not: its code would match no other notebook, and the replay says what is wrong.
    has_decay = values.get("schedule") in DECAYS
    kept = {
        name: text
        for name, text in values.items()
        if (has_decay and name in CURVE_SETTINGS)
        or _replayed(replace(settings, values={name: text}), new)
    }
    settings = replace(settings, values=kept)
    return (_replayed(settings, new) if kept else None) or settings


def run_pairs(before: Context, after: Context) -> list[tuple[Run, Run]]:
    """Each chosen run as it was and as it is. Runs that were added or removed pair with none."""
    if not before.all_runs:
        return []
    chosen = before.chosen
    if len(before.all_runs) != len(after.all_runs) and not isinstance(before.run, int):
        return []
    return [
        (run, after.all_runs[run.number - 1]) for run in chosen if after.all_runs[run.number - 1 :]
    ]


def _edited(old: Run, new: Run) -> dict[str, str]:
    values = {}
    for name in LEARNED:
        was, now = as_meant(old, name), as_meant(new, name)
        if now.status == "unknown" or _standing(name, was) == _standing(name, now):
            continue
        if now.status == "absent":
            if name in _REMOVED and was.status == "found":
                values[name] = _REMOVED[name]
        elif not _is_consequence(name, old, new) and _fits_a_step(name, was, now):
            values[name] = spelling(name, now)
    shape = new.setting("schedule").value
    if shape in DECAYS and (values.keys() & {"schedule", "min_lr_ratio"} or _spans_now(old, new)):
        values["schedule"] = str(shape)
        if (floor := new.setting("min_lr_ratio")).status == "found":
            values["min_lr_ratio"] = spelling("min_lr_ratio", floor)
        ramps = [as_meant(run, "warmup_steps") for run in (old, new)]
        if ramps[1].status == "unknown" and _formula(ramps[0]) != _formula(ramps[1]) != []:
            values["warmup_steps"] = "auto"
    elif shape and _standing("schedule", old.setting("schedule")) != shape:
        values.pop("warmup_steps", None)  # it is part of a schedule that `set` cannot write
    return {name: values[name] for name in LEARNED if name in values}


def _standing(name: str, setting: Setting) -> Plain:
    if name == "min_lr_ratio" and setting.status == "found":
        return round(largest(setting.value), 4)
    if setting.status == "found":
        return setting.value
    return 1 if (name, setting.status) == ("accumulation", "absent") else setting.status


def _is_consequence(name: str, old: Run, new: Run) -> bool:
    """Whether it only follows from another edit, and so was not meant to carry over."""
    was, now = old.setting(name), new.setting(name)
    if name == "min_lr_ratio":
        lowest = [
            largest(r.setting("lr").value) * largest(r.setting(name).value) for r in (old, new)
        ]
        return was.status == "found" and math.isclose(*lowest, rel_tol=1e-3)
    if name == "warmup_steps":
        is_longer = old.setting("total_steps").value != new.setting("total_steps").value
        return bool(now.values) and _formula(was) == _formula(now) and is_longer
    is_default = all(value.root.node is None for value in now.values)
    return is_default and old.optimizer_name != new.optimizer_name


def _formula(setting: Setting) -> list[str]:
    return [value.root.text for value in setting.values]


def _fits_a_step(name: str, was: Setting, now: Setting) -> bool:
    """`set` gives groups their largest value, so a change to the others is not for it."""
    if name == "schedule":
        return now.value in DECAYS
    if name in (BETAS, LORA_TARGETS) or not isinstance(now.value, list):
        return now.value != math.inf
    return largest(was.value) != largest(now.value)


def _shares(value: Plain) -> list[float]:
    listed, top = value if isinstance(value, list) else [value], largest(value) or 1
    return sorted(round(largest(each) / top, 6) for each in listed)


def _spans_now(old: Run, new: Run) -> bool:
    """Whether the decay was given the run's own length, which it did not have."""
    was, now = ((r.schedule_length().value, r.setting("total_steps").value) for r in (old, new))
    return now[0] is not None and now[0] == now[1] and was[0] != was[1]


def _replayed(settings: LearnedSettings, new: Run) -> LearnedSettings | None:
    """With the fewest arguments that let the step apply to the old version; None if none do."""
    length, total = new.schedule_length().value, new.setting("total_steps").value
    needs: dict[str, tuple[str, str]] = {}
    spelled = settings.values.get("warmup_steps", "0").replace("_", "")
    warmup, steps = int(spelled) if spelled.isdecimal() else 0, largest(total or length)
    if settings.values.get("schedule") in DECAYS and not total:
        stand_in = _STAND_IN_STEPS + 10 * warmup
        why = f"total_steps={length}, as its length cannot be told"
        if not length:
            why = f"total_steps=N, as its length cannot be told; the replay took {stand_in:,}"
        needs["total_steps"] = str(length or stand_in), why
    if 0 < steps <= warmup:
        why = f"warmup_steps=auto, as a warmup of {warmup:,} outlasts its {steps:,} steps"
        needs["warmup_steps"] = "auto", why
    for given in ({}, needs) if needs else ({},):
        arguments = {name: text for name, (text, _) in given.items()}
        try:
            bound = settings_outline(settings.values).bound(RECIPE, arguments)
        except NbpatchError:  # a value that `set` does not take, such as a rate of 0
            return None
        outcome, replayed = patch_document(settings.replayed, bound, settings.run)
        if outcome.status in ("changed", "unchanged"):
            warnings = tuple(
                f"on this notebook the recipe needs --set {why}." for _, why in given.values()
            )
            if settings.uneven & settings.values.keys():
                values = {name: settings.values[name] for name in settings.whole}
                rest = _replayed(replace(settings, values=values), new) if values else None
                replayed = (rest or settings).replayed
            return replace(settings, replayed=replayed, arguments=arguments, warnings=warnings)
    return None
