"""`diagnose` for one file: examine it, prove mends, and write or save them."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.causes import KINDS
from nbpatch.diagnose.mending import joined_patch, outline_of
from nbpatch.diagnose.observe import Observation, observe
from nbpatch.diagnose.placing import moved, placed
from nbpatch.diagnose.results import Cause, Diagnosis, Verdict
from nbpatch.diagnose.static.files import diagnose_static
from nbpatch.diagnose.symptoms import symptom
from nbpatch.diagnose.treatment import Found, Treatment
from nbpatch.engine.job import Draft, Job, write_draft
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import FileResult
from nbpatch.model.problem import Note
from nbpatch.model.wording import counted
from nbpatch.project import journal
from nbpatch.project.failures import explain
from nbpatch.transfer.authoring import check_recipe_path, save_recipe
from nbpatch.validate.cluster import Cluster
from nbpatch.validate.options import Options
from nbpatch.validate.sides import read_for_run
from nbpatch.validate.trials.compare import compare
from nbpatch.validate.trials.lab import Lab


def diagnose(
    path: Path,
    options: Options,
    *,
    fix: bool = False,
    save: Path | None = None,
    cluster: Cluster | None = None,
) -> Diagnosis:
    """Trouble with this one file comes back as the verdict `error`."""
    if save:
        check_recipe_path(save)
    started = time.monotonic()
    try:
        document = read_for_run(path, options)
        with Lab(document, options, cluster) as lab:
            first = observe(lab, document)
            treatment = Treatment(lab, first)
            treatment.carry_out()
            diagnosis = _conclude(first, treatment)
    except (NbpatchError, Refusal) as error:
        return Diagnosis(path, "error", str(explain(path, error)))
    if fix and diagnosis.patch:
        draft = Draft(Job(path, ()), FileResult(diagnosis.patch), treatment.latest.document)
        result = write_draft(draft)
        journal.prune()
        diagnosis = replace(diagnosis, patch=result.outcome, written=result.written is not None)
    if save and (mends := [found.cause.mend for found in treatment.proven if found.cause.mend]):
        save_recipe(save, outline_of(mends).text(f"Mend what keeps {path.name} from learning."))
        diagnosis = replace(diagnosis, saved=save)
    return replace(diagnosis, seconds=time.monotonic() - started)


def _conclude(first: Observation, treatment: Treatment) -> Diagnosis:
    lab, original, latest = treatment.lab, first.document, treatment.latest
    found = [*treatment.proven, *(Found(cause, latest.document) for cause in treatment.remaining)]
    causes = [placed(each.cause, each.document, original, lab.options.run) for each in found]
    causes.sort(key=lambda cause: not cause.certain)
    # Weights that are updated by hand give a trial no score, but can still be examined.
    is_by_hand = first.case.record.ending == "finished" and "scores" in first.case.evidence
    if first.failure and not (causes or is_by_hand):
        return _without_a_run(first)
    notes = [*lab.notes(), *(moved(note, latest.document, original) for note in treatment.notes)]
    notes += _limits(first.case)
    blame = None
    if not treatment.remaining and (seen := symptom(latest.case, treatment.search)):
        left = placed(seen[0], latest.document, original)
        if causes:
            notes.append(Note(f"After the mends: {left.message} {left.evidence}", left.place))
        else:
            causes, blame = [left], seen[1]
    if _is_cut_short(first.case):  # the code may show what the run did not reach
        shown = diagnose_static(original.path).causes
        known = {cause.code for cause in causes}
        causes += [cause for cause in shown if cause.code in KINDS and cause.code not in known]
    mended = [each.mended for each in treatment.proven if each.mended]
    is_leaky = any(cause.proof and cause.proof.leak for cause in causes)
    verdict, reason = _verdict(causes, first.case)
    scores = first.case.evidence.get("scores")
    return Diagnosis(
        original.path,
        verdict,
        reason,
        tuple(causes),
        tuple(notes),
        ran=True,
        blame=blame,
        patch=joined_patch(original, mended) if mended else None,
        comparison=compare(lab, original, latest.document) if mended[1:] and not is_leaky else None,
        losses=_losses(first.case),
        mended_losses=_losses(latest.case) if mended else (),
        guess=scores["guess"] if scores else None,
        search=treatment.search,
    )


def _verdict(causes: list[Cause], case: Case) -> tuple[Verdict, str]:
    if causes:
        return "mended" if all(cause.proof for cause in causes) else "cause-found", ""
    standing = case.standing
    if standing and "scores" in case.evidence and standing.loss < 0.97 * standing.guess:
        steps = counted(len(case.steps) or len(_losses(case)), "step")
        return "healthy", (
            f"In {steps} the loss fell to {standing.loss:.3g}, where guessing scores "
            f"{standing.guess:.3g}."
        )
    validation = case.validation
    return "healthy" if validation.verdict == "pass" else "inconclusive", validation.reason


def _without_a_run(first: Observation) -> Diagnosis:
    static = diagnose_static(first.document.path)
    validation = first.case.validation
    why = validation.reason or " ".join(str(Note(f.message, f.place)) for f in validation.findings)
    reason = (
        f"The training did not run through, so only its code and saved outputs were read. {why}"
    )
    verdict: Verdict = "cause-found" if static.causes else "inconclusive"
    return replace(static, verdict=verdict, reason=reason)


def _is_cut_short(case: Case) -> bool:
    return bool(case.steps) and not (case.is_whole or case.record.non_finite or case.record.error)


def _limits(case: Case) -> list[Note]:
    notes = []
    if _is_cut_short(case):
        seen = counted(len(case.steps), "step")
        notes.append(Note(f"Only the first {seen} were examined. --budget buys more."))
    if case.record.error and case.is_whole:
        error = case.record.error
        notes.append(Note(f"After the training, it stops with {error.name}.", error.place))
    for message in case.evidence.get("errors", [])[:1]:
        notes.append(Note(f"A check could not follow this model, and was left out: {message}"))
    return notes


def _losses(case: Case) -> tuple[float, ...]:
    scores = case.evidence.get("scores")
    return tuple(scores["losses"] if scores else case.losses)
