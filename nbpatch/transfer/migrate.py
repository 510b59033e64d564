"""Give a notebook another one's optimisation set-up, as far as that means the same in both."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from nbpatch.analysis.codegen import spell
from nbpatch.engine.patch import patch_document
from nbpatch.model.errors import NbpatchError, NoMatch, Refusal
from nbpatch.model.outcomes import FileOutcome, RunChoice, StepOutcome
from nbpatch.model.problem import Note
from nbpatch.model.settings import ADAPTER_SETTINGS, LENGTH_SETTINGS, SETTINGS
from nbpatch.model.wording import unknown
from nbpatch.notebook.document import Document
from nbpatch.recipe.model import Number
from nbpatch.recipe.settings import SETTING_TYPES
from nbpatch.steps.context import Context, list_runs
from nbpatch.training.known.optimizers import OPTIMIZERS
from nbpatch.training.run import Run
from nbpatch.transfer.authoring import (
    DECAYS,
    Outline,
    as_meant,
    largest,
    settings_outline,
    spelling,
)

RECIPE = "migrate"
MIGRATED = [name for name, kind in SETTINGS.items() if kind.migrates]
MIGRATABLE = [*MIGRATED, *(name for name, kind in SETTINGS.items() if kind.migrates_if_named)]
Scaling = Literal["linear", "sqrt"]

# Words in the name of an optimizer that shrinks the weights apart from the gradient. The others
# add an L2 penalty to the gradient, where the same number has a far stronger or weaker effect.
_DECOUPLED = ("adamw", "adamp", "adabelief", "adafactor", "lamb", "lion", "muon")
_NO_FAMILY = {"other", "unknown"}


@dataclass(frozen=True)
class OptimizerTraits:
    """What decides whether a rate or a decay means the same in two runs."""

    name: str
    families: frozenset[str]
    decoupled: frozenset[bool]

    @classmethod
    def of(cls, run: Run) -> OptimizerTraits:
        names = [name.rpartition(".")[2] for name in run.optimizer_name.split(", ")]
        calls = [each.call for each in run.optimizers]
        flags = (call.keywords.get("decoupled_weight_decay") for call in calls if call)
        is_asked = any(flag and flag.known is True for flag in flags)
        families = frozenset(names if run.families & _NO_FAMILY else run.families)
        decoupled = frozenset(is_asked or _is_decoupled(name) for name in names)
        return cls(" and ".join(names), families, decoupled)

    def shares_rate(self, other: OptimizerTraits) -> bool:
        return self.families == other.families and "unknown" not in self.families

    def shares_decay(self, other: OptimizerTraits) -> bool:
        """Decoupled decay is multiplied by the rate, so it carries only where the rate does."""
        is_seen = "unknown" not in self.families | other.families
        is_penalty = self.decoupled == {False}
        return (
            self.decoupled == other.decoupled
            and is_seen
            and (is_penalty or self.shares_rate(other))
        )

    def listed(self, setting: str) -> list[str]:
        """The known optimizers that a setting carries to, for a recipe's `when`."""
        shares = self.shares_rate if setting == "lr" else self.shares_decay
        known = (
            OptimizerTraits(name, frozenset([kind.family]), frozenset([_is_decoupled(name)]))
            for name, kind in OPTIMIZERS.items()
        )
        names = [each.name.rpartition(".")[2] for each in known if shares(each)]
        return list(dict.fromkeys([*self.name.split(" and "), *names]))

    @property
    def decay(self) -> str:
        kinds = {True: "decoupled decay", False: "L2 penalty"}
        return f"{self.name}'s {' and '.join(kinds[each] for each in sorted(self.decoupled))}"


@dataclass(frozen=True)
class Fit:
    """What one target gets. `left` says why a setting stays; the source has none of `lacking`."""

    values: Mapping[str, str]
    left: Mapping[str, str] = field(default_factory=dict)
    lacking: tuple[str, ...] = ()
    details: Mapping[str, str] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()

    def without(self, name: str, why: str) -> Fit:
        values = {key: text for key, text in self.values.items() if key != name}
        return replace(self, values=values, left={**self.left, name: why})


@dataclass(frozen=True)
class Migration:
    """A source's set-up. `given` are the values that the user named, which always apply."""

    source: Fit
    optimizers: OptimizerTraits
    given: frozenset[str] = frozenset()
    scaling: Scaling | None = None
    batch: int = 0
    spare_run: RunChoice = None  # chosen for the source, so not for a target with no choice

    def outline(self, values: Mapping[str, str]) -> Outline:
        """A recipe for any notebook: it passes over the optimizers that a value does not suit."""
        guarded = [name for name in ("lr", "weight_decay") if name in values.keys() - self.given]
        steps = (settings_outline({n: values[n]}, self.optimizers.listed(n)) for n in guarded)
        adapter = {name: text for name, text in values.items() if name in ADAPTER_SETTINGS}
        rest = {name: text for name, text in values.items() if name not in (*guarded, *adapter)}
        optional = settings_outline(adapter).as_optional()
        return sum(steps, Outline()) + optional + settings_outline(rest)

    def fit(self, document: Document, run: RunChoice) -> Fit:
        fit, runs = self.source, self._context(document, run).chosen
        for name in (name for name in fit.values if name not in self.given):
            if why := next(filter(None, (self._obstacle(name, each) for each in runs)), ""):
                fit = fit.without(name, why)
        if "label_smoothing" in fit.values.keys() - self.given:
            fit = _unless_unsmoothable(fit, self._context(document, run), runs)
        totals = [each.setting("total_steps") for each in runs]
        is_open = any(total.status == "unknown" for total in totals)
        is_counted = not fit.values.get("warmup_steps", "%").endswith("%")
        if is_counted and is_open and "total_steps" not in self.given:
            doubt = (
                f"cannot tell how long the run is, so the warmup of {fit.values['warmup_steps']} "
                "steps may outlast it. Check with `nbpatch validate`."
            )
            fit = replace(fit, doubts=(doubt,))
        return self._scaled(fit, runs) if self.scaling and "lr" in fit.values else fit

    def patch(self, document: Document, run: RunChoice) -> tuple[FileOutcome, Document]:
        try:
            fit = self.fit(document, run)
        except NoMatch as miss:
            return FileOutcome.stopped(document.path, "skipped", miss.problem), document
        outcome, context = FileOutcome(document.path, "unchanged"), self._context(document, run)
        if fit.values:
            steps = settings_outline(fit.values).bound(RECIPE)
            outcome, document = patch_document(document, steps, context.run)
        # Where no run is chosen among several, the refusal's own advice is the next step.
        if outcome.status == "refused" and outcome.problem and (run or not context.all_runs[1:]):
            advice = "To migrate the rest, name the setting at fault with --except."
            problem = replace(outcome.problem, advice=f"{outcome.problem.advice} {advice}".strip())
            outcome = FileOutcome.stopped(document.path, "refused", problem)
        if outcome.status not in ("changed", "unchanged"):
            return outcome, document
        done = [replace(s, detail=fit.details.get(s.name, s.detail)) for s in outcome.steps]
        reasons = dict.fromkeys(fit.left, "") | dict.fromkeys(fit.lacking, "the source has none")
        done += [StepOutcome(n, "skipped", detail=why, recipe=RECIPE) for n, why in reasons.items()]
        left = (f"{name} is left as it is: {why}." for name, why in fit.left.items())
        notes = (*map(Note, (*left, *fit.doubts)), *outcome.notes)
        return replace(outcome, steps=tuple(done), warnings=(), notes=()).with_notes(
            *notes
        ), document

    def _context(self, document: Document, run: RunChoice) -> Context:
        context = Context(document, run)
        if run and run == self.spare_run and len(context.all_runs) == 1:
            context.run = None
        return context

    def _obstacle(self, name: str, run: Run) -> str:
        ours, theirs = self.optimizers, OptimizerTraits.of(run)
        if name == "lr" and not ours.shares_rate(theirs):
            return f"a rate for {ours.name} does not carry to another family, here {theirs.name}"
        if name == "weight_decay" and not ours.shares_decay(theirs):
            if ours.decoupled == theirs.decoupled:
                return f"its effect goes with the rate, which does not carry to {theirs.name}"
            return f"{ours.decay} is not the same as {theirs.decay}"
        if name in ADAPTER_SETTINGS and not (adapter := run.setting(name)).values:
            return adapter.reason
        if name == "warmup_steps" and not self.source.values[name].endswith("%"):
            steps, total = int(self.source.values[name]), largest(run.setting("total_steps").value)
            if 0 < total <= steps:
                return f"a warmup of {steps:,} steps would take all of this run's {total:,}"
        return ""

    def _scaled(self, fit: Fit, runs: Iterable[Run]) -> Fit:
        batch, *others = {_effective_batch(run) for run in runs}
        if others:
            raise Refusal(
                "its runs have different batches", advice="Migrate one at a time, with --run N."
            )
        if batch == self.batch:
            return fit
        factor = batch / self.batch if self.scaling == "linear" else math.sqrt(batch / self.batch)
        rate = spell(float(f"{float(fit.values['lr']) * factor:.6g}"))
        detail = (
            f"the source's {fit.values['lr']}, scaled ({self.scaling}) from an effective batch of "
            f"{self.batch:,} to {batch:,}"
        )
        return replace(fit, values={**fit.values, "lr": rate}, details={"lr": detail})


def read_source(
    document: Document,
    run: RunChoice = None,
    names: Collection[str] = MIGRATED,
    arguments: Mapping[str, str] | None = None,
    scaling: Scaling | None = None,
    targets_run: RunChoice = None,
) -> Migration:
    """With several runs and no `run`, the targets' run stands for the source's too."""
    context = Context(document, run)
    is_shared = run is None and isinstance(targets_run, int) and len(context.all_runs) > 1
    source, *others = Context(document, targets_run).chosen if is_shared else context.chosen
    fit = _setup(source, names)
    if any(_setup(other, names).values != fit.values for other in others):
        raise Refusal(
            f"there are {len(context.all_runs)} training runs, with different set-ups",
            advice="Choose with --source-run N.",
            related=list_runs(context.all_runs),
        )
    given = _checked(arguments or {}, fit)
    fit = Fit(
        {**fit.values, **given},
        {name: why for name, why in fit.left.items() if name not in given},
        tuple(name for name in fit.lacking if name not in given),
    )
    scaling = scaling if "lr" in fit.values.keys() - given.keys() else None
    batch = _effective_batch(source) if scaling else 0
    spare_run = targets_run if is_shared else None
    return Migration(fit, OptimizerTraits.of(source), frozenset(given), scaling, batch, spare_run)


def _setup(run: Run, names: Collection[str]) -> Fit:
    values, left, lacking = {}, {}, []
    for name in (name for name in MIGRATABLE if name in names):
        setting = as_meant(run, name)
        if setting.status == "absent" or setting.value == math.inf:
            lacking += [name] * (name not in ADAPTER_SETTINGS)
        elif setting.status == "unknown":
            left[name] = f"the source's cannot be told, as {setting.reason}"
        elif name == "schedule" and setting.value not in DECAYS:
            left[name] = f"only cosine and linear carry over, and the source's is {setting.value}"
        else:
            values[name] = spelling(name, setting)
    if "schedule" in values:
        floor = run.setting("min_lr_ratio")
        if floor.status == "found":
            values["min_lr_ratio"] = spelling("min_lr_ratio", floor)
        else:
            left["min_lr_ratio"] = f"the source's cannot be told, as {floor.reason}"
    return Fit(values, left, tuple(lacking))


def _checked(arguments: Mapping[str, str], fit: Fit) -> dict[str, str]:
    """The user's values, with shorthand such as 2k spelled out."""
    taken = (*MIGRATABLE, "min_lr_ratio", *LENGTH_SETTINGS)
    given = {}
    for name, text in arguments.items():
        if name not in taken:
            raise NbpatchError(f"--set: {unknown('setting', name, taken)}")
        if (
            name in LENGTH_SETTINGS
            and arguments.get("schedule", fit.values.get("schedule")) not in DECAYS
        ):
            raise NbpatchError(f"--set {name}: no schedule is migrated, so none needs a length.")
        try:
            value = SETTING_TYPES[name].parse(text)
        except ValueError as error:
            raise NbpatchError(f"--set {name}: {error}") from None
        given[name] = value.text if isinstance(value, Number) else text.strip()
    return given


def _unless_unsmoothable(fit: Fit, context: Context, runs: Iterable[Run]) -> Fit:
    """A regression has no labels to smooth, which is no reason to hold back the rest."""
    if any(run.setting("label_smoothing").status == "found" for run in runs):
        return fit
    steps = settings_outline({"label_smoothing": fit.values["label_smoothing"]}).bound(RECIPE)
    trial, _ = patch_document(context.document, steps, context.run or "all")
    if trial.status != "refused" or not trial.problem:
        return fit
    return fit.without("label_smoothing", (trial.problem.why or trial.problem.what).rstrip("."))


def _effective_batch(run: Run) -> int:
    batch = 1
    for name in ("batch_size", "accumulation"):
        setting = run.setting(name)
        if isinstance(setting.value, int):
            batch *= setting.value
        elif name == "batch_size" or setting.status != "absent":
            raise Refusal(
                f"--scale-lr needs the effective batch, and {name} cannot be told",
                setting.place or run.place,
                setting.reason or "it is not one number",
                "Leave out --scale-lr, and give the rate with --set lr=VALUE.",
            )
    return batch


def _is_decoupled(name: str) -> bool:
    return any(word in name.lower() for word in _DECOUPLED)
