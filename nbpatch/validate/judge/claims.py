"""Check what a patch set against what the run did."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence

from nbpatch.model import settings
from nbpatch.model.wording import counted
from nbpatch.validate.expectations import EMA, TF32, Expectation
from nbpatch.validate.judge import curve, effects
from nbpatch.validate.judge.curve import Answer, RateCurve, curve_of
from nbpatch.validate.judge.gradients import clips_scaled
from nbpatch.validate.observations import ObservedOptimizer, ObservedStep
from nbpatch.validate.record import Record
from nbpatch.validate.results import Claim

# Half-precision gradients are clipped to three digits or so.
NORM_TOLERANCE = 0.01
_WORST_FIRST = ("failed", "unchecked", "confirmed")


def check_claims(record: Record, expectations: Sequence[Expectation]) -> list[Claim]:
    several_runs = len({expected.run for expected in expectations}) > 1
    claims = []
    for expected in expectations:
        if answer := _answer(record, expected):
            name = f"run {expected.run}: {expected.setting}" if several_runs else expected.setting
            claims.append(Claim(name, expected.text, *answer, expected.place))
    return claims


def _answer(record: Record, expected: Expectation) -> Answer | None:
    """None where the patch neither changed the setting nor could read it, and so claims nothing."""
    if expected.setting not in (*_ON_THE_CURVE, *_ON_THE_STEPS):
        return "unchecked", "a short run cannot show it"
    if expected.value is None and (expected.setting != settings.TOTAL_STEPS or expected.chosen):
        return ("unchecked", "its value is not known beforehand") if expected.changed else None
    optimizers = [o for o in record.optimizers if o.run == expected.run and record.steps_of(o)]
    if not optimizers:
        hint = f" (try --run {expected.run})" if record.steps else ""
        return "unchecked", f"the run took no step{hint}"
    if expected.setting in _ON_THE_STEPS:
        check = _ON_THE_STEPS[expected.setting]
        answers = [check(record, optimizer, expected) for optimizer in optimizers]
    else:
        curves = [found for optimizer in optimizers if (found := curve_of(record, optimizer))]
        if expected.setting == settings.LR:  # the largest rate is the one that was set
            curves = sorted(curves, key=lambda found: found.peak)[-1:]
        answers = [_ON_THE_CURVE[expected.setting](found, expected) for found in curves]
        answers = answers or [("unchecked", "the optimizer has no rate")]
    given = [answer for answer in answers if answer]
    return min(given, key=lambda answer: _WORST_FIRST.index(answer[0]), default=None)


def _check_clip(record: Record, optimizer: ObservedOptimizer, expected: Expectation) -> Answer:
    steps = [step for step in record.steps_of(optimizer) if not step.skipped]
    if not steps:
        return "unchecked", "the scaler skipped every step"
    alone = sum(other.run == optimizer.run for other in record.optimizers) == 1
    for step in steps:
        if fault := _clip_fault(step, expected.value, alone):
            return "failed", f"at step {step.step} {fault}"
    over = sum(step.grad_norm > expected.value for step in steps)
    largest = max(step.grad_norm for step in steps)
    return "confirmed", (
        f"clipped at each of {counted(len(steps), 'step')}; "
        f"{over} had a norm above the limit (largest {largest:.3g})"
    )


def _clip_fault(step: ObservedStep, limit: float, alone: bool) -> str:
    if not step.clips:
        return f"nothing clipped the gradients, whose norm was {step.grad_norm:.4g}"
    if any(map(clips_scaled, step.clips)):
        return "the gradients were clipped while scaled"
    # Beside another optimizer, the backward that follows a clip may be that one's.
    if alone and any(clip.early for clip in step.clips):
        return "the gradients were clipped before the last backward()"
    limits = [clip.limit for clip in step.clips if clip.kind != "value"]
    if not limits or not math.isclose(min(limits), limit, rel_tol=NORM_TOLERANCE):
        return (
            f"the gradients were clipped to {min(limits):g}"
            if limits
            else "only values were clipped"
        )
    # Parts of a model that are clipped one by one may each reach the limit.
    bound = limit * math.sqrt(len(limits)) * (1 + NORM_TOLERANCE)
    if step.final_norm > bound and all(clip.kind in ("norm", "value") for clip in step.clips):
        return f"the optimizer got gradients with a norm of {step.final_norm:.4g}"
    return ""


def _check_smoothing(
    record: Record, optimizer: ObservedOptimizer, expected: Expectation
) -> Answer | None:
    seen = sorted({amount for step in record.steps_of(optimizer) for amount in step.smoothing})
    if not seen:
        return ("unchecked", "no call of cross_entropy was seen") if expected.changed else None
    # A library's model computes its own plain loss, beside the smoothed one that is trained on.
    holds = math.isclose(seen[-1], expected.value) and set(seen) <= {0.0, seen[-1]}
    amounts = " and ".join(f"{amount:g}" for amount in seen)
    return "confirmed" if holds else "failed", f"the cross-entropy was smoothed by {amounts}"


def _check_groups(record: Record, optimizer: ObservedOptimizer, expected: Expectation) -> Answer:
    values = [group[expected.setting] for group in optimizer.groups if expected.setting in group]
    if not values:
        return "unchecked", f"{optimizer.name} has no such setting"
    # Groups that are exempt from weight decay stay so.
    if expected.setting == settings.WEIGHT_DECAY:
        wanted = max(expected.value) if isinstance(expected.value, list) else expected.value
        holds = math.isclose(max(values), wanted)
    else:
        holds = all(value == list(expected.value) for value in values)
    shown = ", ".join(dict.fromkeys(map(str, values)))
    return "confirmed" if holds else "failed", f"{optimizer.name} has {shown}"


def _check_accumulation(
    record: Record, optimizer: ObservedOptimizer, expected: Expectation
) -> Answer:
    usual = statistics.mode(step.backwards for step in record.steps_of(optimizer))
    evidence = f"a step follows {counted(usual, 'backward call')}"
    return "confirmed" if usual == expected.value else "failed", evidence


def _check_batch_size(
    record: Record, optimizer: ObservedOptimizer, expected: Expectation
) -> Answer:
    size = record.steps_of(optimizer)[-1].batch_size
    if size is None:
        return "unchecked", "the batches do not come from a DataLoader"
    return "confirmed" if size == expected.value else "failed", f"the loader's batches hold {size}"


_ON_THE_CURVE: dict[str, Callable[[RateCurve, Expectation], Answer]] = {
    settings.LR: curve.check_peak,
    settings.WARMUP_STEPS: curve.check_warmup,
    settings.SCHEDULE: curve.check_shape,
    settings.MIN_LR_RATIO: curve.check_floor,
    settings.TOTAL_STEPS: curve.check_length,
}
_ON_THE_STEPS: dict[str, Callable[[Record, ObservedOptimizer, Expectation], Answer | None]] = {
    settings.MAX_GRAD_NORM: _check_clip,
    settings.LABEL_SMOOTHING: _check_smoothing,
    settings.WEIGHT_DECAY: _check_groups,
    settings.BETAS: _check_groups,
    settings.ACCUMULATION: _check_accumulation,
    settings.BATCH_SIZE: _check_batch_size,
    settings.PRECISION: effects.check_precision,
    TF32: effects.check_tf32,
    EMA: effects.check_average,
}
