"""From a trial's record and the scoring plug-in's report to its scores. Lower is always better."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nbpatch.validate.judge.errors import describe
from nbpatch.validate.options import Options
from nbpatch.validate.record import Record
from nbpatch.validate.trial import Plugin, Trial, TrialResult
from nbpatch.validate.trials.evaluation import Evaluation

# The keys of `TrialResult.scores`. The notebook's own evaluations are there under `own(...)`.
METRIC = "metric"
EVALUATION_LOSS, EVALUATION_ACCURACY = "evaluation loss", "evaluation accuracy"
TRAINING_LOSS, TRAINING_ACCURACY = "training loss", "training accuracy"
OBJECTIVE = "objective"  # what is backpropagated, with its smoothing and penalties

# Training batches are scored over this last share of the run.
TAIL = 0.2
# A launched process that ends the record has no plug-in, so its losses are all there is.
_FROM_ANOTHER_PROCESS: dict[str, Any] = {
    **dict.fromkeys(("first", "training", "evaluation", "is_out_of_time")),
    **dict.fromkeys(("steps", "last_cell", "setup_seconds", "step_seconds"), 0),
    "values": {},
}
_PLUGIN = "validate.trials.inside.scoring"


def own(evaluation: Evaluation) -> str:
    return f"`{evaluation.expression}`"


def scoring_plugin(trial: Trial, options: Options, evaluations: Sequence[Evaluation]) -> Plugin:
    expressions = [options.metric] if options.metric else [e.expression for e in evaluations]
    is_pilot = trial.steps == options.steps
    arguments = {
        "expressions": [] if is_pilot else expressions,
        "run": options.run if isinstance(options.run, int) else None,
        "steps": trial.squeeze and trial.squeeze.steps,
        "curves": trial.squeeze.curves if trial.squeeze else (),
        "seconds": trial.seconds,
        "tail": TAIL,
    }
    return Plugin(_PLUGIN, arguments)


def scored(
    result: TrialResult, metric: str | None, evaluations: Sequence[Evaluation]
) -> TrialResult:
    record, reports = result.record, dict(result.reports)
    report = reports.pop(_PLUGIN, None)
    result = replace(result, reports=reports, is_out_of_time=record.ending == "timeout")
    if report is None and record.ending in ("budget", "non-finite"):
        report = _FROM_ANOTHER_PROCESS
    if report is None:
        return replace(result, failure=_failure(record), steps=len(record.steps))
    signs = {metric: (METRIC, 1)} if metric else {}
    signs = signs or {e.expression: (own(e), -1 if e.higher_is_better else 1) for e in evaluations}
    values = {signs[text][0]: (value, signs[text][1]) for text, value in report["values"].items()}
    objective = _objective(record)
    scores = {
        **{key: sign * value for key, (value, sign) in values.items() if isinstance(value, float)},
        **_measured(report["evaluation"], EVALUATION_LOSS, EVALUATION_ACCURACY),
        **_measured(report["training"], TRAINING_LOSS, TRAINING_ACCURACY),
    }
    first = _measured(report["first"], TRAINING_LOSS, TRAINING_ACCURACY)
    if objective:
        first[OBJECTIVE] = objective[0]
        scores[OBJECTIVE] = statistics.fmean(objective[-max(1, round(TAIL * len(objective))) :])
    # An error in a later cell, such as one that uploads the model, leaves the training whole.
    crashed = record.error and (record.last_cell or 0) <= (report["last_cell"] or math.inf)
    failure = _failure(record) if crashed or not (record.steps or record.non_finite) else ""
    return replace(
        result,
        scores={} if failure else {k: math.inf if math.isnan(v) else v for k, v in scores.items()},
        first_scores=first,
        failure=failure,
        unmeasured={key: value for key, (value, _) in values.items() if isinstance(value, str)},
        steps=report["steps"] or len(record.steps),  # other processes may have taken them
        setup_seconds=report["setup_seconds"],
        step_seconds=report["step_seconds"],
        is_smoothed=bool(report["first"] and report["first"]["is_smoothed"]),
        is_out_of_time=bool(report["is_out_of_time"]),
    )


def _measured(measure: Mapping[str, Any] | None, loss: str, accuracy: str) -> dict[str, float]:
    if measure is None:
        return {}
    hits = {} if measure["accuracy"] is None else {accuracy: -measure["accuracy"]}
    return {loss: measure["loss"], **hits}


def _objective(record: Record) -> list[float]:
    """The losses of the last optimizer to step, without the windows that an epoch cut short."""
    last = record.steps[-1].optimizer if record.steps else 0
    steps = [step for step in record.steps if step.optimizer == last and not step.skipped]
    usual = statistics.mode(step.backwards for step in steps) if steps else 0
    losses = [step.loss for step in steps if step.backwards == usual and step.loss is not None]
    maximizes = any(o.maximize for o in record.optimizers if o.number == last)
    return [-loss if maximizes else loss for loss in losses]


def _failure(record: Record) -> str:
    if record.error:
        return f"it stopped with {describe(record.error)}"
    if record.ending == "died":
        return f"its process died ({record.last_words})"
    if record.ending in ("timeout", "interrupted"):
        return "it ran out of time" if record.ending == "timeout" else "it was interrupted"
    return (
        f"it could not be followed ({record.probe_errors[0]})"
        if record.probe_errors
        else ("no optimizer stepped")
    )
