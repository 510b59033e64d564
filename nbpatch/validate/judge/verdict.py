"""From a record, and the claims that were checked against it, to a verdict."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nbpatch.model.settings import LR
from nbpatch.model.wording import counted
from nbpatch.validate.judge import errors, gradients, numbers, rates, replicas
from nbpatch.validate.judge.learning import Learning, impossible_loss, judge_learning, loss_stuck
from nbpatch.validate.judge.phrases import listed
from nbpatch.validate.record import Record
from nbpatch.validate.results import Claim, Finding, StepRecord, Validation, Verdict

_MOST_OF_A_KIND = 8
_PROTECTIONS = {
    "overlay": "File protection: overlay. The system kept every write in a scratch area.",
    "landlock": (
        "File protection: Landlock. Python's writes went to a scratch area, and the system refused "
        "any other."
    ),
    "mirror": (
        "File protection: mirror only. Python's writes went to a scratch area, but native code "
        "that nbpatch does not know could have changed real files."
    ),
}
_DETECTORS = (
    errors.cell_error,
    numbers.non_finite,
    impossible_loss,
    gradients.clip_before_unscale,
    gradients.no_gradient,
    gradients.not_in_optimizer,
    gradients.gradients_not_cleared,
    rates.scheduler_not_stepped,
    rates.lr_zero,
    replicas.replicas_differ,
)


def judge(
    path: Path,
    record: Record,
    claims: Sequence[Claim] = (),
    *,
    original_learned: bool | None = None,
) -> Validation:
    """For a patched run, `original_learned` says whether the unpatched one did, if known."""
    learning = judge_learning(record)
    findings = [finding for detect in _DETECTORS for finding in detect(record)]
    findings += _on_other_ranks(record, {finding.code for finding in findings})
    if not record.non_finite:
        findings += loss_stuck(
            record,
            learning,
            is_explained=any(finding.code != "cell-error" for finding in findings),
            data_is_cleared=bool(claims) if original_learned is None else original_learned,
        )
    if any(claim.setting.split()[-1] == LR for claim in claims):  # it has just been tried
        findings = [replace(f, recipe="") if f.recipe == "fix-stuck-loss" else f for f in findings]
    findings += [_failed(claim) for claim in claims if claim.status == "failed"]
    verdict, reason = _decide(record, findings, learning, claims)
    notes = list(_notes(record, path))
    if verdict == "pass":
        notes += _of_the_others(learning)
    if findings and (cut_short := _cut_short(record)):
        notes.insert(0, cut_short)
    return Validation(
        path,
        verdict,
        reason,
        steps=len(record.steps),
        device=", ".join(dict.fromkeys(optimizer.device for optimizer in record.optimizers)),
        findings=tuple(findings),
        curves=tuple(_curves(record)),
        schedule=_schedule(record),
        notes=tuple(notes),
        claims=tuple(claims),
        protection=record.protection,
    )


def _on_other_ranks(record: Record, known: set[str]) -> Iterator[Finding]:
    """What rank 0 did not show, such as a scheduler that only it steps."""
    for rank, replica in sorted(record.replicas.items()):
        ended = replace(replica, ending=record.ending, non_finite=None)
        for finding in (finding for detect in _DETECTORS for finding in detect(ended)):
            if finding.code not in known:
                known.add(finding.code)
                yield replace(finding, message=f"On rank {rank}: {finding.message}")


def _of_the_others(learning: Sequence[Learning]) -> list[str]:
    """A pass rests on one optimizer, and must not hide that another showed no learning."""
    others = [found for found in learning if found.state != "fell"]
    if len(others) == len(learning):
        return []
    return [
        f"{o.optimizer.name} at {o.optimizer.place}: {o.evidence}" for o in others[:_MOST_OF_A_KIND]
    ]


def _failed(claim: Claim) -> Finding:
    message = f"{claim.setting} should be {claim.expected}, but {claim.evidence}."
    return Finding("claim-failed", message, place=claim.place)


def _decide(
    record: Record, findings: list[Finding], learning: list[Learning], claims: Sequence[Claim]
) -> tuple[Verdict, str]:
    if findings:
        return "fail", ""
    if cut_short := _cut_short(record):
        return "inconclusive", cut_short
    if record.probe_errors:
        return "inconclusive", f"The probe could not follow this run: {record.probe_errors[0]}"
    if not learning:
        return "inconclusive", _no_steps(record)
    if fell := [found for found in learning if found.state == "fell"]:
        return "pass", fell[-1].evidence
    confirmed = claims and all(claim.status == "confirmed" for claim in claims)
    if confirmed and all(found.state == "warming" for found in learning):
        return "pass", f"Every claim holds, but learning was not shown. {learning[-1].evidence}"
    return "inconclusive", learning[-1].evidence


def _cut_short(record: Record) -> str:
    where = f" in cell {record.last_cell}" if record.last_cell else ""
    after = f"{where}, after {counted(len(record.steps), 'step')}"
    if record.ending == "timeout":
        return (
            f"Time ran out{after}. Raise --timeout, lower --steps, or shrink the model or the "
            "data with --override NAME=VALUE."
        )
    if record.ending == "interrupted":
        return f"Interrupted{after}."
    if record.ending == "died":
        return (
            f"The kernel died{after} ({record.last_words}). If memory ran out, shrink the batch "
            "or the model with --override NAME=VALUE."
        )
    if record.error and (remedy := errors.remedy(record)):
        return f"Stopped at {record.error.place} by {errors.describe(record.error)}\n{remedy}"
    return ""


def _no_steps(record: Record) -> str:
    if any(skipped.kind != "upload" and "python" in skipped.text for skipped in record.skipped):
        return "No optimizer stepped in the kernel. If a script does the training, validate that."
    if record.backwards:
        return "Gradients were computed, but no torch optimizer stepped, so there is none to judge."
    return (
        "No optimizer stepped, so there is nothing to judge. If a flag or a checkpoint turns the "
        "training off, --override it. With --run, check the number against `nbpatch inspect`."
    )


def _curves(record: Record) -> Iterator[StepRecord]:
    for step in record.steps:
        clipped = step.final_norm if step.clips else None
        yield StepRecord(
            step.step,
            step.loss,
            tuple(step.rates),
            step.grad_norm,
            clipped,
            step.skipped,
            step.optimizer,
        )


def _schedule(record: Record) -> tuple[tuple[int, float], ...]:
    """The first one that could be fast-forwarded, up to the end of the run."""
    for schedule in record.schedules:
        points = schedule.points
        # With no known end, it is shown up to where it levels out.
        moving = [step for step, rate in points if rate != points[-1][1]]
        end = schedule.length or max(len(record.steps), *moving[-1:], 0) + 1
        if points:
            return tuple(point for point in points if point[0] <= end)
    return ()


def _notes(record: Record, path: Path) -> Iterator[str]:
    for warning in record.warnings[:_MOST_OF_A_KIND]:
        yield f"torch warns at {warning.place}: {warning.message}"
    for skipped in record.skipped:
        first, more, _ = skipped.text.partition("\n")
        at = f" at {skipped.place}" if skipped.place else ""
        yield f"Skipped{at}: {first}{' ...' if more else ''}"
    if record.diverted:
        folder = Path(os.path.realpath(path.absolute().parent))
        files = [Path(name) for name in dict.fromkeys(record.diverted)]
        names = [str(f.relative_to(folder) if f.is_relative_to(folder) else f) for f in files]
        yield f"Changed only in the scratch area: {listed(names)}."
    for schedule in record.schedules:
        if schedule.points and schedule.reason:
            yield f"The schedule is not known to its end: {schedule.reason}."
    yield from gradients.gradient_notes(record)
    yield from replicas.rank_notes(record)
    if record.protection:
        yield _PROTECTIONS[record.protection]
