"""Choose the one measure by which a set of trials is judged."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.trial import TrialResult
from nbpatch.validate.trial_results import Yardstick
from nbpatch.validate.trials import scores
from nbpatch.validate.trials.evaluation import Evaluation

# Trials with one seed and different edits.
Group = Sequence[TrialResult]

# Every untrained model has much the same loss, so only rounding is allowed for.
_SAME_LOSS = 1e-6
# First losses further apart than this factor are in different units.
_SAME_UNITS = 1.5
_STEPS_TO_TELL_TURNS = 12
_LONGEST_NAME = 30

PLAIN_EVALUATION_LOSS = Yardstick(scores.EVALUATION_LOSS, "loss in the notebook's evaluation")
_TRAINING_LOSS = Yardstick(scores.TRAINING_LOSS, "unsmoothed training loss")
_OBJECTIVE = Yardstick(scores.OBJECTIVE, "training loss")
_ACCURACIES = (
    Yardstick(scores.EVALUATION_ACCURACY, "accuracy in the notebook's evaluation", True),
    Yardstick(scores.TRAINING_ACCURACY, "training accuracy", True),
)


def score(result: TrialResult, yardstick: Yardstick) -> float | None:
    return math.inf if result.record.non_finite else result.scores.get(yardstick.key)


def candidates(
    groups: Sequence[Group], metric: str | None, evaluations: Sequence[Evaluation]
) -> list[Yardstick]:
    """The measures that every trial has and that mean the same in all, the best first."""
    finite = [r for group in groups for r in group if not (r.failure or r.record.non_finite)]
    if metric:
        failures = [result.unmeasured.get(scores.METRIC) for result in finite]
        if failures and all(failures):
            raise NbpatchError(
                f"--metric {metric}: {failures[0]}. It must be one number, in the names that the "
                "notebook has after its last cell."
            )
        return [Yardstick(scores.METRIC, metric)]
    ordered = _in_order(groups[0], evaluations)
    return [each for each in ordered if all(each.key in result.scores for result in finite)]


def choose(groups: Sequence[Group], yardsticks: Sequence[Yardstick]) -> Yardstick | None:
    """Passes over an evaluation that no edit moves, such as that of a loaded checkpoint."""

    def moves(yardstick: Yardstick) -> bool:
        if yardstick.key in (scores.TRAINING_ACCURACY, scores.TRAINING_LOSS, scores.OBJECTIVE):
            return True
        usable = [[result for result in group if not result.failure] for group in groups]
        return any(len({score(result, yardstick) for result in group}) > 1 for group in usable)

    return next(filter(moves, yardsticks), yardsticks[0] if yardsticks else None)


def of_evaluation(evaluation: Evaluation) -> Yardstick:
    text = evaluation.expression
    if len(text) > _LONGEST_NAME:
        function, bracket, _ = text[:_LONGEST_NAME].partition("(")
        text = f"{function}(...)" if function and bracket else f"{text[:_LONGEST_NAME]}..."
    name = f"the notebook's `{text}`"
    return Yardstick(scores.own(evaluation), name, evaluation.higher_is_better)


def _in_order(group: Group, evaluations: Sequence[Evaluation]) -> Iterator[Yardstick]:
    """With the same weights and batch, the first loss differs only if its meaning does."""
    keeps_objective = _first_agree(group, scores.OBJECTIVE, 1 + _SAME_LOSS)
    # Smoothing holds the plain loss up by design, so that is no fair judge of it.
    is_smoothed = any(result.is_smoothed for result in group)
    keeps_loss = not is_smoothed and _first_agree(group, scores.TRAINING_LOSS, 1 + _SAME_LOSS)
    yield from (of_evaluation(e) for e in evaluations if keeps_objective or not e.uses_loss)
    if any(_is_adversarial(result) for result in group):
        return
    if not (keeps_objective or keeps_loss):
        yield from _ACCURACIES
    yield PLAIN_EVALUATION_LOSS
    if keeps_objective and not is_smoothed:
        yield _OBJECTIVE
    yield _TRAINING_LOSS
    if _first_agree(group, scores.OBJECTIVE, _SAME_UNITS):
        yield _OBJECTIVE


def _first_agree(group: Group, key: str, factor: float) -> bool:
    firsts = [result.first_scores[key] for result in group if key in result.first_scores]
    sizes = [abs(value) for value in firsts if math.isfinite(value)]
    return bool(sizes) and max(sizes) <= factor * min(sizes)


def _is_adversarial(result: TrialResult) -> bool:
    """Optimizers that take turns on different losses, as in a GAN: no loss is meant to fall."""
    last = result.record.steps[-_STEPS_TO_TELL_TURNS:]
    changes = sum(a.optimizer != b.optimizer for a, b in pairwise(last))
    return changes > 1 and len({step.window for step in last}) == len(last)
