"""Say whether one document learns better than another, on paired seeds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document
from nbpatch.validate.judge.errors import describe
from nbpatch.validate.trial import TrialResult
from nbpatch.validate.trial_results import Outcome, PairedComparison, Yardstick
from nbpatch.validate.trials import scores
from nbpatch.validate.trials.horizon import Horizon, plan_horizon
from nbpatch.validate.trials.lab import Lab
from nbpatch.validate.trials.paired import Difference, Pair
from nbpatch.validate.trials.yardstick import (
    PLAIN_EVALUATION_LOSS,
    Group,
    candidates,
    choose,
    of_evaluation,
    score,
)

# The numbers of seeds after which the answer is looked at.
_LOOKS = (1, 3, 5, 8)
_ENOUGH_SEEDS = 3
PLANNED_TRIALS = 8
# One pair settles a vast gap only if the training losses differ by this factor the same way.
_BACKING = 2.0
MORE_TIME = "Raise --budget, or make the run smaller with --override."


def compare(
    lab: Lab, before: Document, after: Document, first_seed: int = 0, horizon: Horizon | None = None
) -> PairedComparison:
    """Adds seeds only while the answer is open. Seed 0 is the notebook's own."""
    if before == after:
        return PairedComparison("no measurable difference", reason="Both sides are the same.")
    sides = [before, after]
    if horizon is None:
        if not all(map(_is_usable, pilots := lab.pilots(sides))):
            return _without_pairs(*pilots)
        horizon = plan_horizon(lab, sides, PLANNED_TRIALS, first_seed)
    groups: list[Group] = []
    for count in _LOOKS:
        seeds = range(first_seed + len(groups), first_seed + count)
        results = lab.run(horizon.trials(sides, seeds))
        new = list(zip(results[::2], results[1::2], strict=True))
        groups += [pair for pair in new if all(map(_is_usable, pair))]
        if not groups:
            return _without_pairs(*new[0])
        comparison, is_settled = _conclude(lab, groups)
        if is_settled or len(groups) < count:
            break
    if not horizon.is_whole and comparison.outcome in ("better", "worse"):
        comparison = _allow_for_pace(comparison, sides, first_seed, horizon)
    coverage = horizon.coverage(after, max(result.steps for _, result in groups))
    crash = next(filter(None, (_crash(*pair) for pair in groups)), None)
    doubt = crash.message if crash else _doubt(lab, comparison, groups, first_seed == 0)
    learned = all(result.learned for _, result in groups)
    return replace(comparison, coverage=coverage, doubt=doubt, crash=crash, has_learned=learned)


def _allow_for_pace(
    comparison: PairedComparison, sides: Sequence[Document], first_seed: int, horizon: Horizon
) -> PairedComparison:
    """In a short run, a side that is merely slower looks worse, though it may catch up.

    So the lead counts only if the leader is still ahead when it gets half as many steps.
    """
    leader, yardstick = int(comparison.outcome == "better"), comparison.yardstick
    pairs = comparison.pairs[:_ENOUGH_SEEDS]
    seeds = range(first_seed, first_seed + len(pairs))
    halves = horizon.lab.run(horizon.scaled(0.5).trials([sides[leader]], seeds))
    scored = [score(half, yardstick) if yardstick and _is_usable(half) else None for half in halves]
    against = [(p[1 - leader], s) for p, s in zip(pairs, scored, strict=True) if s is not None]
    own = [(p[leader], s) for p, s in zip(pairs, scored, strict=True) if s is not None]
    if not against or Difference.of(against).mean < 0:
        return comparison
    full, half = (Difference.of(own).scale.mean(side) for side in zip(*own, strict=True))
    gap = abs((comparison.after or 0.0) - (comparison.before or 0.0))
    reason = (
        f"The {'patched notebook' if leader else 'original'} is ahead, but by less than it gains "
        f"from doubling its steps, so the whole run may differ. {MORE_TIME}"
    )
    margin = max(abs(half - full), gap)
    return replace(comparison, outcome="no measurable difference", margin=margin, reason=reason)


def _crash(before: TrialResult, after: TrialResult) -> Note | None:
    error = after.record.error
    if error is None or before.record.ending not in ("finished", "budget"):
        return None
    return Note(f"Only the patched notebook stops with {describe(error)}", error.place)


def _is_usable(result: TrialResult) -> bool:
    return not (result.failure or result.is_out_of_time)


def _without_pairs(before: TrialResult, after: TrialResult) -> PairedComparison:
    if before.is_out_of_time or after.is_out_of_time:
        reason = f"No pair of trials ended in time. {MORE_TIME}"
    elif after.failure:
        reason = f"The patched notebook gave no score: {after.failure.rstrip('.')}."
    else:
        reason = f"The original gave no score: {before.failure.rstrip('.')}."
    # A notebook that crashed before cannot be harmed.
    is_harmless = before.record.ending == "error" and _is_usable(after)
    doubt, crash = "" if is_harmless else reason, _crash(before, after)
    return PairedComparison("unknown", reason=reason, doubt=doubt, crash=crash)


def _conclude(lab: Lab, groups: Sequence[Group]) -> tuple[PairedComparison, bool]:
    """The comparison so far, and whether more seeds could change it."""
    yardsticks = candidates(groups, lab.options.metric, lab.evaluations)
    yardstick = choose(groups, yardsticks)
    pairs = _pairs(groups, yardstick) if yardstick else []
    if not (yardstick and pairs):
        reason = "No measure means the same on both sides. Name one with --metric."
        return PairedComparison("unknown", reason=reason), True
    difference = Difference.of(pairs)
    before, after = (difference.scale.mean(side) for side in zip(*pairs, strict=True))
    if not (math.isfinite(before) or math.isfinite(after)):
        return PairedComparison("unknown", yardstick, reason="Both sides diverge."), True
    is_same_run = all(old.scores == new.scores for old, new in groups)
    is_vast = len(groups) == 1 and yardstick == yardsticks[0] and _is_vast(difference, *groups[0])
    outcome: Outcome = "no measurable difference"
    if is_clear := is_vast or difference.is_clear:
        outcome = "better" if difference.mean < 0 else "worse"
    margin = 0.0 if is_same_run else difference.margin(before, after)
    comparison = PairedComparison(outcome, yardstick, before, after, margin, tuple(pairs))
    if is_clear or is_same_run or len(pairs) >= _ENOUGH_SEEDS:
        return comparison, is_clear or is_same_run or difference.is_negligible
    reason = f"There was time for too few seeds to tell. {MORE_TIME}"
    return replace(comparison, outcome="unknown", reason=reason), False


def _pairs(groups: Sequence[Group], yardstick: Yardstick) -> list[Pair]:
    both = [(score(old, yardstick), score(new, yardstick)) for old, new in groups]
    return [(old, new) for old, new in both if old is not None and new is not None]


def _is_vast(difference: Difference, before: TrialResult, after: TrialResult) -> bool:
    winner, loser = (after, before) if difference.mean < 0 else (before, after)
    if abs(difference.mean) < difference.scale.vast or not winner.learned:
        return False
    if loser.record.non_finite:
        return True
    # Losses that have both all but vanished can be tenfold apart by chance.
    low, high = (result.scores.get(scores.OBJECTIVE, math.nan) for result in (winner, loser))
    first = loser.first_scores.get(scores.OBJECTIVE, math.nan)
    return high > _BACKING * low and high > first / 20


def _doubt(
    lab: Lab, comparison: PairedComparison, groups: Sequence[Group], has_own_seed: bool
) -> str:
    if comparison.outcome == "unknown":
        return comparison.reason
    if comparison.outcome == "worse" or comparison.yardstick is None:
        return "It learns worse."
    difference = Difference.of(comparison.pairs)
    if difference.mean > difference.scale.material:
        scatter = "It scored worse on average, though the seeds scatter too widely to be sure."
        return comparison.reason or scatter
    others = [of_evaluation(each) for each in lab.evaluations if not each.uses_loss]
    if groups[0][0].is_smoothed and not groups[0][1].is_smoothed:
        others.append(PLAIN_EVALUATION_LOSS)  # which should, if anything, have fallen
    for yardstick in (comparison.yardstick, *others) if has_own_seed else ():
        for pair in _pairs(groups[:1], yardstick):
            alone = Difference.of([pair])
            if alone.mean > alone.scale.material:
                old_value, new_value = map(yardstick.shown, pair)
                return (
                    f"With the notebook's own seed, {yardstick.name} went from {old_value:.4g} "
                    f"to {new_value:.4g}."
                )
    return ""
