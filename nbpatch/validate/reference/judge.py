"""Pure judgements over the traces: whether a side is healthy, and which side is better."""

from __future__ import annotations

import math
import statistics

from nbpatch.validate.reference.options import Size
from nbpatch.validate.reference_results import (
    Outcome,
    ReferenceComparison,
    ReferenceSide,
    SeedResult,
    mean,
)
from nbpatch.validate.results import Finding

# Fewer steps than this cannot tell a stuck run from a slow one.
MIN_STEPS = 20
# A smaller fall is no learning. It is in nats, since the first fall is as steep for any vocabulary,
# and for each step of the size's own budget, since a rate gets further in more steps.
_LEAST_FALL_PER_STEP = 0.07 / 300
# A smaller share of the loss is no difference.
_LEAST_DIFFERENCE = 0.005
# A gap this wide in every seed counts however much the seeds differ, as diverged ones do.
_WIDE_GAP = 0.25
# A run diverges if its loss climbs to this many times its start, and it then learns little.
_SPIKE = 1.5
_RECOVERED = 0.9
# Student's t for a two-sided 95% interval, by degrees of freedom.
_T_95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 9: 2.26, 19: 2.09}


def find_faults(side: ReferenceSide, frequency_loss: float, size: Size) -> tuple[Finding, ...]:
    """One seed that blows up is a fault. Being stuck is judged on the mean of the seeds."""
    for trace in side.traces:
        if finding := _non_finite(trace) or _divergence(trace, frequency_loss):
            return (finding,)
    start = mean([trace.initial_loss for trace in side.traces])
    least_fall = _LEAST_FALL_PER_STEP * size.steps
    if len(side.traces[0].losses) < MIN_STEPS or start - side.heldout_loss > least_fall:
        return ()
    message = (
        f"Under these settings the reference model's held-out loss went from {start:.3f} to "
        f"{side.heldout_loss:.3f}. Guessing by frequency scores {frequency_loss:.3f}."
    )
    return (Finding("loss-stuck", message, recipe="fix-stuck-loss"),)


def _non_finite(trace: SeedResult) -> Finding | None:
    # The held-out loss shows weights that the very last step spoiled.
    for index, loss in enumerate((*trace.losses, trace.heldout_loss)):
        if not math.isfinite(loss):
            message = f"The reference model diverged: its loss became {loss} (seed {trace.seed})."
            step = min(index + 1, len(trace.losses))
            return Finding("non-finite", message, step, recipe="fix-stuck-loss")
    return None


def _divergence(trace: SeedResult, frequency_loss: float) -> Finding | None:
    limit = _SPIKE * trace.initial_loss
    losses = (*trace.plain_losses, trace.heldout_loss)
    step = next((step for step, loss in enumerate(losses, 1) if loss > limit), None)
    if step is None or trace.heldout_loss < _RECOVERED * frequency_loss:
        return None
    message = (
        f"The reference model's loss climbed from {trace.initial_loss:.2f} to {max(losses):.4g}, "
        f"and its held-out loss was {trace.heldout_loss:.4g} after {len(trace.losses)} steps "
        f"(seed {trace.seed})."
    )
    return Finding("diverged", message, min(step, len(trace.losses)), recipe="fix-stuck-loss")


def compare(before: ReferenceSide, after: ReferenceSide) -> ReferenceComparison:
    """Seed by seed, since a pair shares its first weights and its data order."""
    pairs = [
        (_ranked(old.heldout_loss), _ranked(new.heldout_loss))
        for old, new in zip(before.traces, after.traces, strict=True)
    ]
    differences = [new - old for old, new in pairs]
    difference, margin = mean(differences), math.nan
    if math.isfinite(difference):
        t = _T_95[max(degrees for degrees in _T_95 if degrees < len(pairs))]
        margin = t * statistics.stdev(differences) / math.sqrt(len(pairs))

    outcome: Outcome = "no measurable difference"
    if abs(difference) > max(margin, _LEAST_DIFFERENCE * before.heldout_loss):
        outcome = "better" if difference < 0 else "worse"
    elif all(new < (1 - _WIDE_GAP) * old for old, new in pairs) or difference == -math.inf:
        outcome = "better"
    elif all(old < (1 - _WIDE_GAP) * new for old, new in pairs) or difference == math.inf:
        outcome = "worse"

    training_change = after.training_loss - before.training_loss
    return ReferenceComparison(
        outcome=outcome,
        difference=difference,
        margin=margin,
        training_change=training_change,
        from_smoothing=training_change - (after.plain_training_loss - before.plain_training_loss),
        unequal=_unequal(before, after),
    )


def _unequal(before: ReferenceSide, after: ReferenceSide) -> tuple[str, ...]:
    old, new = (
        {entry.setting for entry in side.settings if entry.status == "not taken"}
        for side in (before, after)
    )
    return tuple(sorted(old ^ new))


def _ranked(loss: float) -> float:
    return math.inf if math.isnan(loss) else loss


def smoothing_floor(smoothing: float, vocab_size: int) -> float:
    """The lowest loss that smoothing allows on a certain token: the entropy of its target."""
    if not smoothing:
        return 0.0
    other = smoothing / vocab_size
    right = 1 - smoothing + other
    return -right * math.log(right) - (vocab_size - 1) * other * math.log(other)
