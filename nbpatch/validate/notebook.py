"""Validate one file: run it, before and after a recipe if there is one, and judge the runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nbpatch.engine.inspect import inspect_document
from nbpatch.notebook.document import Document
from nbpatch.validate import stand_in
from nbpatch.validate.execute import record_run
from nbpatch.validate.expectations import Expectation, expectations
from nbpatch.validate.judge.claims import check_claims
from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.options import Options
from nbpatch.validate.overrides import apply_overrides
from nbpatch.validate.results import Finding, Validation, Verdict
from nbpatch.validate.sides import Sides, as_measured, with_sides
from nbpatch.validate.trial import Plugin, Trial, TrialResult
from nbpatch.validate.trial_results import Outcome, PairedComparison
from nbpatch.validate.trials.auto_rate import with_measured_rate
from nbpatch.validate.trials.compare import compare
from nbpatch.validate.trials.lab import Lab, TrialsInterrupted

COMPARISON_BUDGET = 120.0
_WORST_LAST: tuple[Verdict, ...] = ("pass", "inconclusive", "fail", "error")
_OUTCOMES_WORST_LAST: tuple[Outcome, ...] = (
    "no measurable difference",
    "better",
    "unknown",
    "worse",
)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the verdict on as much as had run."""

    def __init__(self, partial: Validation) -> None:
        super().__init__()
        self.partial = partial


@dataclass(frozen=True)
class Examiner:
    """A plug-in for the judged runs, and a function that adds what it saw to their verdicts."""

    plugin: Plugin
    amend: Callable[[Validation, TrialResult], Validation]


def validate_notebook(path: Path, options: Options, examiner: Examiner | None = None) -> Validation:
    """Trouble with this one file comes back as the verdict `error`. Ctrl-C raises Interrupted."""
    return with_sides(path, options, partial(_validate_runs, options, examiner))


def _validate_runs(options: Options, examiner: Examiner | None, sides: Sides) -> Validation:
    runs = inspect_document(sides.after).runs if options.run == "all" else ()
    if len(runs) < 2:
        return _Validator(options, examiner).validate(sides)
    budget = options.budget and options.budget / len(runs)
    results: list[Validation] = []
    for run in runs:
        validator = _Validator(replace(options, run=run.number, budget=budget), examiner, True)
        try:
            results.append(replace(validator.validate(sides), run=run.number))
        except Interrupted as interrupt:
            raise Interrupted(
                _joined([*results, replace(interrupt.partial, run=run.number)])
            ) from None
    return _joined(results)


def _joined(results: Sequence[Validation]) -> Validation:
    """The worst run speaks for the file."""
    worst = max(results, key=lambda result: _WORST_LAST.index(result.verdict))
    comparisons = [result.comparison for result in results if result.comparison]
    return replace(
        worst,
        run=None,
        runs=tuple(results),
        steps=sum(result.steps for result in results),
        curves=tuple(step for result in results for step in result.curves),
        findings=tuple(dict.fromkeys(f for result in results for f in result.findings)),
        claims=tuple(claim for result in results for claim in result.claims),
        comparison=max(
            comparisons,
            key=lambda found: (bool(found.doubt), _OUTCOMES_WORST_LAST.index(found.outcome)),
            default=None,
        ),
    )


@dataclass(frozen=True)
class _Validator:
    """For one training run, or for a file's first steps whichever run they belong to."""

    options: Options
    examiner: Examiner | None
    is_one_of_several: bool = False

    def validate(self, sides: Sides) -> Validation:
        if sides.patch:
            with Lab(sides.before, self.options, default_budget=COMPARISON_BUDGET) as lab:
                return self._before_and_after(lab, sides)
        trial = self._trial(apply_overrides(sides.after, self.options.overrides))
        ran = record_run(trial, self.options)
        if ran.record.needs_synchronous_run:
            ran = record_run(replace(trial, synchronous=True), self.options)
        result = self._judge(trial, ran)
        if ran.record.ending == "interrupted":
            raise Interrupted(result)
        return result

    def _before_and_after(self, lab: Lab, sides: Sides) -> Validation:
        result = self._judge_both(lab, sides)
        try:
            if not self.is_one_of_several:  # they share one recipe, and so one rate
                sides, search = with_measured_rate(lab, sides)
                if search:
                    result = replace(self._judge_both(lab, sides), rate_search=search)
            if sides.after == sides.before:
                note = "The recipe changes nothing here, so the notebook was run once."
                result = replace(result, notes=(note, *result.notes))
            comparison = compare(lab, sides.before, sides.after)
            result = _with_longer_run(result, lab.whole_run(sides.after), comparison)
            return _with_comparison(result, comparison)
        except KeyboardInterrupt:
            unknown = PairedComparison("unknown", reason="Interrupted.", doubt="Interrupted.")
            raise Interrupted(replace(result, comparison=unknown)) from None

    def _judge_both(self, lab: Lab, sides: Sides) -> Validation:
        trials = [self._trial(sides.after, self._expected(sides)), self._trial(sides.before)]
        trials = trials[: 1 if sides.after == sides.before else 2]
        try:
            ran, is_interrupted = lab.run(trials), False
        except TrialsInterrupted as interrupt:
            ran, is_interrupted = interrupt.results, True
        before = self._judge(replace(trials[-1], expected=()), ran[-1])
        after = self._judge(trials[0], ran[0], original_learned=ran[-1].learned)
        result = replace(after, before=before, patch=sides.patch, recipe=sides.recipe)
        if is_interrupted:
            raise Interrupted(result)
        return result

    def _expected(self, sides: Sides) -> list[Expectation]:
        assert sides.patch
        # Overrides come after the patch, so that the patch that is run is the one that is written.
        inspection = inspect_document(apply_overrides(sides.after, self.options.overrides))
        every = expectations(sides.recipe, sides.patch, inspection)
        return [
            each for each in every if not self.is_one_of_several or each.run == self.options.run
        ]

    def _trial(self, document: Document, expected: Sequence[Expectation] = ()) -> Trial:
        plugins = (self.examiner.plugin,) if self.examiner else ()
        return Trial(
            document, 0, self.options.steps, tuple(expected), plugins, keeps_bad_batch=True
        )

    def _judge(
        self, trial: Trial, ran: TrialResult, original_learned: bool | None = None
    ) -> Validation:
        claims = check_claims(ran.record, trial.expected)
        result = judge(trial.document.path, ran.record, claims, original_learned=original_learned)
        if self.options.stand_in or self.options.data:
            notes = map(str, stand_in.notes(ran.record, self.options.data))
            result = replace(result, notes=(*notes, *result.notes))
        return self.examiner.amend(result, ran) if self.examiner else result


def _with_comparison(result: Validation, comparison: PairedComparison) -> Validation:
    findings = []
    if comparison.outcome == "worse":
        message = "The patched notebook learns worse than the original, on the same seeds and data."
        findings.append(Finding("learns-worse", message))
    if (crash := comparison.crash) and not any(f.code == "cell-error" for f in result.findings):
        findings.append(Finding("cell-error", crash.message, place=crash.place))
    result = replace(result, comparison=comparison)
    if result.patch and comparison.outcome != "unknown":
        result = replace(result, patch=as_measured(result.patch))
    if (findings and result.verdict != "inconclusive") or comparison.outcome == "worse":
        return replace(result, verdict="fail", reason="", findings=(*findings, *result.findings))
    return result


def _with_longer_run(
    result: Validation, whole: TrialResult | None, comparison: PairedComparison
) -> Validation:
    """The first steps may lie within a warmup, or be noisy or slow, where a longer run is plain."""
    is_open = result.verdict != "pass" and all(f.code == "loss-stuck" for f in result.findings)
    if not is_open or comparison.crash:
        return result
    if comparison.has_learned:
        reason = "These steps could not show that it learns, but the longer trials did."
        return replace(result, verdict="pass", reason=reason, findings=())
    if whole is None or whole.record.ending != "finished" or whole.learned:
        return result
    original_learned = result.before is not None and result.before.verdict == "pass"
    longer = judge(result.path, whole.record, original_learned=original_learned)
    return replace(result, verdict=longer.verdict, reason=longer.reason, findings=longer.findings)
