"""The `set` step: training settings, found by their role."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from nbpatch.analysis.codegen import CodeWriter, spell
from nbpatch.analysis.values import Const, NewLiteral
from nbpatch.change.auto_rate import auto_rate
from nbpatch.change.editor import Editor
from nbpatch.change.resuming import SAVED_SETTINGS
from nbpatch.change.schedule.auto_warmup import KEPT
from nbpatch.change.schedule.goal import Goal, Request, Share
from nbpatch.frameworks.registry import changer_for
from nbpatch.model.errors import NoMatch, Refusal
from nbpatch.model.outcomes import Plain, StepOutcome
from nbpatch.model.problem import Note
from nbpatch.model.settings import LENGTH_SETTINGS, LORA_TARGETS, SCHEDULE_SETTINGS, SEED, SETTINGS
from nbpatch.recipe.model import Auto, Bound, Names, Number, Percent, SetStep, SettingValue
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.seed import set_seed
from nbpatch.training.notes import logged_copies, skipped_if_saved
from nbpatch.training.run import Run
from nbpatch.training.setting import Setting

LARGE_CHANGE = 5
LABELS = {"total_tokens": "tokens_per_epoch"}


def plan(step: SetStep, context: Context) -> Plan:
    return context.plan_each(
        lambda run: _Setter(step, run, context.all_runs, context.editor(run)).plan()
    )


@dataclass
class _Setter:
    step: SetStep
    run: Run
    all_runs: list[Run]
    editor: Editor
    details: dict[str, str] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)

    def plan(self) -> Plan:
        settled = {name: self._settle(name, value) for name, value in self.step.settings.items()}
        wanted = {name: value for name, value in settled.items() if value is not None}
        request, blocked = _request(wanted), None
        replaces_schedule = "lr" in wanted and request.shape and request.warmup
        if replaces_schedule and self.run.peak_is_derived:
            request = replace(request, sets_peak=True)
        for name, value in wanted.items():
            try:
                if name not in SCHEDULE_SETTINGS and not (name == "lr" and request.sets_peak):
                    self._change(name, _spelled(name, value))
            except Refusal as refusal:
                # What keeps the rate from being set may be the schedule that is about to go.
                if not (name == "lr" and replaces_schedule):
                    raise
                request, blocked = replace(request, sets_peak=True), refusal
        goal = None
        # The schedule builds on the peak and the length, so it waits until those are in place.
        if not self.editor.edits and (request.changes_decay or request.warmup):
            goal = changer_for(self.run, self.editor).reschedule(request)
            self.details |= goal.details
            if self.editor.edits:
                warmup = self.run.setting("warmup_steps").value or 0
                steps = self.run.program.sizes.number(goal.warmup)
                is_kept = goal.details.get("warmup_steps") == KEPT
                ramps_anew = request.warmup and goal.warmup and steps != warmup and not is_kept
                self.changed.add("warmup_steps" if ramps_anew else "schedule")
        if not self.editor.edits:
            if blocked:
                raise blocked
            self._read_back(wanted)
        saved = self.changed & SAVED_SETTINGS
        changer_for(self.run, self.editor).keep_resuming(saved, bool(request.shape))
        if self.editor.edits:
            self.editor.warnings += skipped_if_saved(self.run)
        for name in sorted(self.changed):
            self.editor.warnings += logged_copies(self.run, name, self.all_runs)
        names = [name for name in self.step.settings if name not in LENGTH_SETTINGS]
        outcomes = [self._outcome(name, goal) for name in names]
        if request.changes_decay and request.shape != "constant":
            outcomes.append(self._length_outcome(goal))
        return Plan(self.editor.edits, outcomes, self.editor.warnings)

    def _settle(self, name: str, value: SettingValue) -> SettingValue | None:
        """The value to set, or None to leave the setting alone."""
        if isinstance(value, Bound):
            ends = {"at least": value.at_least, "at most": value.at_most}
            limits = [f"{words} {end.text}" for words, end in ends.items() if end]
            self.details[name] = f"must be {' and '.join(limits)}"
            if self._is_within(name, value):
                return None
            value = value.otherwise
        if name != "lr" or not isinstance(value, Auto):
            return value
        rate, self.details[name] = auto_rate(self.run)
        return None if rate is None else Number(rate, spell(rate))

    def _is_within(self, name: str, bound: Bound) -> bool:
        setting = self.run.setting(name)
        low = bound.at_least.value if bound.at_least else -math.inf
        high = bound.at_most.value if bound.at_most else math.inf
        if setting.status == "unknown":
            if name == "warmup_steps" and setting.values and low <= 1 and high == math.inf:
                return True
            raise Refusal(
                f"cannot tell whether {name} is within its bound",
                setting.place or self.run.place,
                setting.reason,
                "Write it as a number.",
            )
        is_unseeded = name == SEED and setting.status == "absent"
        return not is_unseeded and low <= _largest(name, setting) <= high

    def _change(self, name: str, new: NewLiteral) -> None:
        may_lack = SETTINGS[name].group in ("structural", "adapter")
        if self.step.optional and may_lack and not self.run.setting(name).values:
            raise NoMatch(f"the run has no {name} to set")
        count = len(self.editor.edits)
        if name == SEED:
            set_seed(self.run, self.all_runs, new, self.editor)
            if not self.editor.edits[count:] and (own := self.run.own_seed()):
                self.editor.ensure(own, new)
        elif not (name == LORA_TARGETS and _same_names(self.run.setting(name).value, new.known)):
            changer_for(self.run, self.editor).set(name, new)
        setting = self.run.setting(name)
        if len(self.editor.edits) == count:
            if setting.status != "found" and setting.reason:
                self.details.setdefault(name, f"nothing to change: {setting.reason}")
            return
        self.changed.add(name)
        old = max(_numbers(setting.value), default=0)
        if name != "lr" or not (old and new.number):
            return
        if (factor := max(new.number / old, old / new.number)) > LARGE_CHANGE:
            message = (
                f"the rate changes by a factor of {round(factor, 1):,g}, from {spell(old)} to "
                f"{new.text}. Check it with `nbpatch validate`."
            )
            self.editor.warnings.append(Note(message, setting.place, asks_for_run=True))

    def _read_back(self, wanted: Mapping[str, SettingValue]) -> None:
        """With no edits left to make, each setting has to read as asked."""
        for name, value in wanted.items():
            setting = self.run.setting(name) if name not in LENGTH_SETTINGS else None
            if setting and isinstance(value, Number | str) and not _reads_as(name, setting, value):
                raise Refusal(
                    f"{name} would not come out as asked, so the patch was not made",
                    setting.place or self.run.place,
                    "it would be "
                    f"{_show(setting, name)}{f', as {setting.reason}' if setting.reason else ''}",
                    "Change it there by hand.",
                )

    def _outcome(self, name: str, goal: Goal | None) -> StepOutcome:
        setting = self.run.setting(name)
        text = _show(setting, name)
        share = self.run.warmup_share() if name == "warmup_steps" else None
        if share and setting.status != "absent":
            text = f"{100 * share:g}% of the run"
        elif name == "warmup_steps" and setting.status == "unknown" and setting.values:
            text = setting.values[0].root.text or text
        return self._report(name, text, setting, self.details.get(name, ""))

    def _length_outcome(self, goal: Goal | None) -> StepOutcome:
        setting = self.run.schedule_length()
        text = setting.reason if setting.status == "unknown" else _show(setting, "total_steps")
        detail = self.details.get("total_steps") or (self._explain(goal) if goal else "")
        return self._report("total_steps", text, setting, detail)

    def _explain(self, goal: Goal) -> str:
        length, number = goal.length, self.run.program.sizes.number
        if not length:
            return ""
        formula = CodeWriter(self.run.moment, literals=True).code(length.steps)
        # Where there is no number to show, the formula is the value.
        adds_formula = formula and number(length.steps) and not isinstance(length.steps, Const)
        lines = [f"{formula}, from {length.source}" if adds_formula else length.source]
        if length.inputs and (each := number(length.per_epoch)) and (total := number(length.steps)):
            lines.append(f"{each:,} steps an epoch, {total:,} in all")
        return "\n".join([*lines, *length.inputs])

    def _report(self, name: str, text: str, setting: Setting, detail: str) -> StepOutcome:
        """How a setting stands now. The engine sets its first standing against its last."""
        return StepOutcome(
            name,
            "changed" if name in self.changed else "unchanged",
            text,
            text,
            detail,
            setting.place,
            run=self.run.number,
            recipe=self.step.recipes.get(name, self.step.recipe),
            value=SETTINGS[name].neutral if setting.status == "absent" else setting.value,
        )


def _spelled(name: str, value: SettingValue) -> NewLiteral:
    if isinstance(value, str):
        return NewLiteral(value, json.dumps(value))
    if isinstance(value, Names):
        return NewLiteral(value.names, json.dumps(value.names))
    if isinstance(value, tuple):
        text = f"({', '.join(number.text for number in value)})"
        return NewLiteral(tuple(number.value for number in value), text)
    assert isinstance(value, Number)
    return NewLiteral(value.value, value.text, LABELS.get(name, name))


def _request(wanted: Mapping[str, SettingValue]) -> Request:
    numbers = {
        name: _spelled(name, value) for name, value in wanted.items() if isinstance(value, Number)
    }
    shape, warmup = wanted.get("schedule"), wanted.get("warmup_steps")
    ramp = Share(warmup.fraction, warmup.text) if isinstance(warmup, Percent) else None
    return Request(
        shape if isinstance(shape, str) else None,
        "auto" if isinstance(warmup, Auto) else ramp or numbers.get("warmup_steps"),
        numbers.get("min_lr_ratio"),
        numbers.get("total_steps"),
        numbers.get("total_tokens"),
        numbers.get("seq_len"),
    )


def _reads_as(name: str, setting: Setting, wanted: Number | str) -> bool:
    if isinstance(wanted, str):
        return setting.status != "unknown" and (setting.value or "constant") == wanted
    if setting.status == "unknown":
        return (
            wanted.value == 0 or name in SCHEDULE_SETTINGS
        )  # a schedule is checked as a whole curve
    if setting.status == "absent" and name == "min_lr_ratio":
        return True  # a constant rate has no floor
    largest = _largest(name, setting)
    slack = {"min_lr_ratio": 0.005, "warmup_steps": 1}.get(name, 0)
    return math.isclose(largest, wanted.value, rel_tol=1e-4, abs_tol=slack)


def _same_names(present: Plain, wanted: object) -> bool:
    return isinstance(present, list) and isinstance(wanted, tuple) and {*present} == {*wanted}


def _largest(name: str, setting: Setting) -> float:
    return max(_numbers(setting.value) or _numbers(SETTINGS[name].neutral), default=0)


def _numbers(value: Plain) -> list[float]:
    listed = value if isinstance(value, list) else [value]
    return [each for each in listed if isinstance(each, int | float)]


def _show(setting: Setting, name: str) -> str:
    literal = setting.values[0].root if setting.values else None
    if isinstance(literal, Const) and literal.number == (setting.value or 0) and literal.text:
        return literal.text
    if setting.status != "found":
        absent = "constant" if name == "schedule" else "none"
        return absent if setting.status == "absent" else "unknown"
    if isinstance(setting.value, list):
        return f"[{', '.join(map(spell, setting.value))}]"
    return spell(setting.value) if isinstance(setting.value, float) else str(setting.value)
