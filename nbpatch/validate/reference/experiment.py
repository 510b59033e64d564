"""Train under a run's settings, before and after a patch if there is one, and give a verdict."""

from __future__ import annotations

import sys
import time
from dataclasses import replace
from pathlib import Path

import click
import torch

from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import RunSummary
from nbpatch.model.settings import BATCH_SIZE, EPOCHS
from nbpatch.validate.options import Options
from nbpatch.validate.reference import judge
from nbpatch.validate.reference.device import choose_device, describe, is_out_of_memory
from nbpatch.validate.reference.loop import TrainerJob
from nbpatch.validate.reference.model import GPT
from nbpatch.validate.reference.options import RECALL_SHARES, SIZES, ReferenceOptions
from nbpatch.validate.reference.runs import Trained, train_all
from nbpatch.validate.reference.takeover import take_over
from nbpatch.validate.reference.tasks import Task, build_task
from nbpatch.validate.reference_results import Reference, ReferenceSide, mean
from nbpatch.validate.results import Finding, StepRecord, Validation, Verdict
from nbpatch.validate.training_text import read_text

# Past this many passes over its text, a model starts to learn it by heart.
_MAX_PASSES = 4
# A recipe may set these, but the reference model keeps its own.
_UNSEEN = (BATCH_SIZE, EPOCHS)
_PRETRAINED = (
    "The notebook starts from pretrained weights, and a model trained from scratch cannot judge "
    "its rate. Validate without --reference, or search the rate with `nbpatch tune`."
)


def run_experiment(
    path: Path,
    after: RunSummary,
    before: RunSummary | None,
    options: Options,
    reference: ReferenceOptions,
) -> Validation:
    """Raises Refusal where the trainer cannot tell, and NbpatchError for bad options or data."""
    try:
        return _run(path, after, before, options, reference)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    smaller = list(SIZES)[: list(SIZES).index(reference.size)]
    remedy = f"Try --size {smaller[-1]}, or free" if smaller else "Free"
    raise Refusal(
        f"the {reference.size} reference model ran out of memory on "
        f"{describe(choose_device(options.device))}",
        advice=f"{remedy} some memory there.",
    )


def _run(
    path: Path,
    after: RunSummary,
    before: RunSummary | None,
    options: Options,
    reference: ReferenceOptions,
) -> Validation:
    size, device = SIZES[reference.size], choose_device(options.device)
    if size.for_gpu and device.type == "cpu":
        raise NbpatchError(
            f"--size {reference.size} needs a GPU", advice="On a CPU, use --size small."
        )
    steps = reference.steps or size.steps
    taken = [take_over(after, size, device, before)]
    notes = []
    if before:
        try:
            taken.append(take_over(before, size, device, after))
        except Refusal:
            notes.append("Nothing to compare with: the original's learning rate is unknown.")
        notes += _unseen_changes(before, after)
    if len(taken) == 2 and taken[0][0] == taken[1][0]:
        notes.append("The trainer's settings are the same on both sides, so they share their runs.")

    text = read_text(reference.data) if reference.data else None
    task = build_task(size, text, RECALL_SHARES[reference.task], device)
    passes = steps * size.batch * size.seq_len * (1 - task.recall_share) / len(task.training_text)
    if passes > _MAX_PASSES:
        notes.append(f"A run passes over the text {passes:.0f} times, and may learn it by heart.")
    seeds = [(options.seed + offset) % 2**32 for offset in range(reference.seeds)]
    jobs = [[TrainerJob(settings, seed, steps) for seed in seeds] for settings, _ in taken]
    trained = _train(task, list(dict.fromkeys(job for side in jobs for job in side)), options)
    notes += trained.slowdowns

    sides = [
        ReferenceSide(
            traces=tuple(trained.traces[job] for job in side_jobs),
            settings=account,
            smoothing_floor=judge.smoothing_floor(settings.label_smoothing, task.vocab_size),
        )
        for (settings, account), side_jobs in zip(taken, jobs, strict=True)
    ]
    pretrained = any(run and run.pretrained for run in (after, before))
    comparison = judge.compare(sides[1], sides[0]) if sides[1:] else None
    if comparison and pretrained:
        comparison = replace(comparison, outcome="unknown")
    with torch.device("meta"):
        parameters = sum(p.numel() for p in GPT(size, task.vocab_size).parameters())
    result = Reference(
        after=sides[0],
        before=sides[1] if sides[1:] else None,
        comparison=comparison,
        size=reference.size,
        task=reference.task,
        parameters=parameters,
        steps=steps,
        frequency_loss=task.frequency_loss(),
        tokens_per_second=trained.tokens_per_second,
        peak_memory=trained.peak_memory,
        pretrained=pretrained,
    )
    blank = Validation(path, "inconclusive", device=describe(device))
    original = _judged(blank, sides[1], taken[1][0].rates, result) if sides[1:] else None
    patched = _judged(blank, sides[0], taken[0][0].rates, result)
    return replace(patched, before=original, reference=result, notes=tuple(notes))


def _unseen_changes(before: RunSummary, after: RunSummary) -> list[str]:
    return [
        f"The recipe changes {name}, which the reference trainer does not take over."
        for name in _UNSEEN
        if name in before.settings and before.settings[name].value != after.settings[name].value
    ]


def _train(task: Task, jobs: list[TrainerJob], options: Options) -> Trained:
    deadline = time.monotonic() + options.timeout
    with click.progressbar(
        length=sum(job.steps for job in jobs),
        label="Reference trainer",
        file=sys.stderr,
        hidden=not (options.progress and sys.stderr.isatty()),
    ) as bar:

        def on_steps(steps: int, loss: float) -> None:
            bar.label = f"Reference trainer, loss {loss:6.3f}"
            bar.update(steps)
            if time.monotonic() > deadline:
                raise Refusal(
                    f"the reference runs took more than {options.timeout:g} s",
                    advice="Raise --timeout, or lower --size, --steps or --seeds.",
                )

        return train_all(task, jobs, on_steps)


def _judged(
    blank: Validation, side: ReferenceSide, rates: tuple[float, ...], reference: Reference
) -> Validation:
    findings = judge.find_faults(side, reference.frequency_loss, SIZES[reference.size])
    if reference.pretrained:
        findings = tuple(finding for finding in findings if finding.code != "loss-stuck")
    is_short = reference.steps < judge.MIN_STEPS
    comparison = reference.comparison if side is reference.after else None
    if not any(rates):
        findings = (Finding("lr-zero", "The learning rate is 0.", recipe="set-lr"),)
    is_worse = comparison is not None and comparison.outcome == "worse"
    is_unfair = comparison is not None and bool(comparison.unequal)
    if reference.before and is_worse and not (is_short or is_unfair):
        message = (
            f"The recipe raises the reference model's held-out loss from "
            f"{reference.before.heldout_loss:.3f} to {side.heldout_loss:.3f}."
        )
        findings += (Finding("heldout-worse", message),)

    verdict: Verdict = "pass"
    start = mean([trace.initial_loss for trace in side.traces])
    reason = (
        f"The reference model's held-out loss fell from {start:.3f} to {side.heldout_loss:.3f}."
    )
    if findings:
        verdict, reason = "fail", ""
    elif reference.pretrained:
        verdict, reason = "inconclusive", _PRETRAINED
    elif is_short:
        verdict = "inconclusive"
        reason = f"Too few steps to tell. Give --steps {judge.MIN_STEPS} or more."
    elif is_worse and is_unfair:
        verdict = "inconclusive"
        reason = "The sides cannot be compared fairly. Validate without --reference to settle it."
    curves = _mean_curves(side, rates)
    return replace(
        blank, verdict=verdict, reason=reason, steps=len(curves), findings=findings, curves=curves
    )


def _mean_curves(side: ReferenceSide, rates: tuple[float, ...]) -> tuple[StepRecord, ...]:
    """The seeds' mean, as far as all of them ran. The loss is unsmoothed, so that sides compare."""
    losses = zip(*(trace.plain_losses for trace in side.traces), strict=False)
    norms = zip(*(trace.grad_norms for trace in side.traces), strict=False)
    rows = zip(losses, norms, side.traces[0].factors, strict=False)
    return tuple(
        StepRecord(step, mean(loss), tuple(rate * factor for rate in rates), mean(norm))
        for step, (loss, norm, factor) in enumerate(rows, 1)
    )
