"""Run a document under the examination."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nbpatch.diagnose.case import Case
from nbpatch.notebook.document import Document
from nbpatch.validate.trial import Plugin, Trial, TrialResult
from nbpatch.validate.trials import scores
from nbpatch.validate.trials.lab import Lab

EXAMINATION = "diagnose.examination.plugin"
_SHARE_OF_BUDGET = 0.1
_PILOTS_OF_ROOM = 20  # a notebook that is slow to start needs this many times its start


@dataclass(frozen=True)
class Observation:
    document: Document
    case: Case
    failure: str


def observe(lab: Lab, document: Document) -> Observation:
    """With the notebook's own seed, to its end if that takes a small share of the budget."""
    pilot = lab.pilot(document)
    if pilot.record.ending in ("timeout", "died"):
        return Observation(document, Case(pilot.record, {}), pilot.failure)
    lab.make_room(_PILOTS_OF_ROOM * pilot.seconds)
    plugins = (Plugin(EXAMINATION, {"passive": False}),)
    seconds = max(_SHARE_OF_BUDGET * lab.budget, 2 * pilot.seconds)
    (result,) = lab.run([Trial(document, plugins=plugins, seconds=seconds, synchronous=True)])
    if EXAMINATION not in result.reports:  # the budget is spent, and a short trial is exempt
        (result,) = lab.run([Trial(document, steps=lab.options.steps, plugins=plugins)])
    record = result.record
    is_whole = record.ending in ("finished", "error") and not result.is_out_of_time
    if not (is_whole or record.schedules):
        record = replace(record, schedules=pilot.record.schedules)
    evidence = result.reports.get(EXAMINATION, {})
    case = Case(record, evidence, is_whole and not result.failure, _evaluated(lab, result))
    return Observation(document, case, result.failure)


def _evaluated(lab: Lab, result: TrialResult) -> float | None:
    keys = [scores.own(each) for each in lab.evaluations if each.higher_is_better]
    shown = [-result.scores[k] for k in (*keys, scores.EVALUATION_ACCURACY) if k in result.scores]
    return max(filter(None, map(as_share, shown)), default=None)


def as_share(score: float) -> float | None:
    """A score that looks like an accuracy, as a share or in percent."""
    if not 0 <= score <= 100:
        return None
    return score / 100 if score > 1 else score
