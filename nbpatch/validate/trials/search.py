"""Search for the best rate, or through a grid of values, and confirm the winner on fresh seeds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from nbpatch.analysis.codegen import spell
from nbpatch.engine.inspect import inspect_document
from nbpatch.model.errors import NbpatchError
from nbpatch.model.settings import LR
from nbpatch.notebook.document import Document
from nbpatch.transfer.authoring import largest
from nbpatch.validate.trial import TrialResult
from nbpatch.validate.trial_results import Attempt, Search, Values
from nbpatch.validate.trials import rates
from nbpatch.validate.trials.compare import MORE_TIME, compare
from nbpatch.validate.trials.horizon import Horizon, plan_horizon
from nbpatch.validate.trials.lab import Lab
from nbpatch.validate.trials.ranking import Ranking, rank
from nbpatch.validate.trials.variants import Variant, make_variant
from nbpatch.validate.trials.yardstick import candidates, choose

MOST_COMBINATIONS = 256
_TRIALS_OF_A_SEARCH = 12
# Three pairs at twice the horizon.
_TRIALS_TO_CONFIRM = 12
_LIES_ELSEWHERE = "The fault lies elsewhere: try `nbpatch diagnose`."


@dataclass
class _Contest:
    """The documents that have been tried. The first is the one that the search began with."""

    lab: Lab
    horizon: Horizon
    variants: list[Variant]
    results: list[TrialResult] = field(default_factory=list)

    def add(self, variants: Sequence[Variant]) -> Ranking:
        self.variants += variants
        waiting = [variant.document for variant in self.variants[len(self.results) :]]
        self.results += self.lab.run(self.horizon.trials(waiting, [0]))
        usable = [[result for result in self.results if not result.is_out_of_time]]
        yardsticks = candidates(usable, self.lab.options.metric, self.lab.evaluations)
        return rank(self.results, choose(usable, yardsticks))

    @property
    def has_learned(self) -> bool:
        return any(result.learned and not result.failure for result in self.results)


def search_rate(lab: Lab, document: Document, spare_trials: int = 0) -> Search:
    """Leaves room in the budget for so many `spare_trials`."""

    def variant(index: int) -> Variant:
        return make_variant(document, {LR: rates.rate_text(index)}, lab.options.run)

    if (sample := variant(rates.usual_index("", is_trained=False))).is_refused:
        return _refused(sample)
    pilot = lab.pilot(document)
    if pilot.record.backwards and not (pilot.record.steps or pilot.record.error):
        return Search("none learned", f"No optimizer steps. {_LIES_ELSEWHERE}")
    # A crash after some steps may be the rate's own doing.
    if (pilot.failure and pilot.record.ending != "error") or not pilot.record.optimizers:
        return Search("unknown", f"The notebook cannot be tuned: {pilot.failure.rstrip('.')}.")
    rate = _current_rate(lab, document, pilot)
    positions: list[float] = [rates.position(rate) if rate else rates.LOWEST - 1]
    optimizer = pilot.record.optimizers[-1]
    usual = rates.usual_index(optimizer.name, optimizer.trained_before)
    centre = round(positions[0]) if rate and pilot.learned else usual
    indices = [index for index in rates.first_round(centre) if rates.is_apart(index, positions[0])]
    # A run that breaks down is soon over, so it cannot show alone how long a trial takes.
    timed = [document] if pilot.learned else [document, variant(usual).document]
    horizon = plan_horizon(lab, timed, _TRIALS_OF_A_SEARCH + _TRIALS_TO_CONFIRM + spare_trials)
    current = _as_it_is(sample, document, {LR: spell(rate)} if rate else {})
    tried = _Contest(lab, horizon, [current])
    while True:
        made = {index: new for index in indices if not (new := variant(index)).is_refused}
        positions += made
        ranking = tried.add([*made.values()])
        is_good = {at: ranking.is_good(n) for n, at in enumerate(positions)}
        best = positions[ranking.best] if tried.has_learned and any(is_good.values()) else None
        diverged = [at for n, at in enumerate(positions) if ranking.scores[n] == math.inf]
        indices = rates.next_round(is_good, best, diverged)
        if not (made and indices and lab.seconds_left):
            break
    if best is None:
        return _conclude(tried, ranking, ranking.best, is_kept=False)
    low, high = rates.good_span(is_good, best)
    # Of the rates that tie with the best, a lower one is further from diverging.
    ties = [n for n, at in enumerate(positions) if low <= at <= high]
    ties = sorted((n for n in ties if ranking.gaps[n] <= ranking.noise), key=positions.__getitem__)
    winner = ties[(len(ties) - 1) // 2]
    search = _conclude(tried, ranking, winner, is_kept=ranking.is_good(0))
    ends = (tried.variants[positions.index(at)].values.get(LR, "0") for at in (low, high))
    return replace(search, good_range=(float(next(ends)), float(next(ends))))


def search_grid(lab: Lab, document: Document, grid: Mapping[str, Sequence[str]]) -> Search:
    """Every combination of the values, and the document as it is."""
    if (count := math.prod(map(len, grid.values()))) > MOST_COMBINATIONS:
        raise NbpatchError(
            f"--over makes {count:,} combinations, and the limit is {MOST_COMBINATIONS}",
            advice="List fewer values.",
        )
    combinations = (dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values()))
    every = [make_variant(document, values, lab.options.run) for values in combinations]
    if not (made := [variant for variant in every if not variant.is_refused]):
        return _refused(every[0])
    current = next((v for v in made if v.document == document), _as_it_is(made[0], document, {}))
    others = [variant for variant in made if variant.document != document]
    # A notebook that cannot run as it is may run with other values, and those set the horizon.
    sides = [document, *(variant.document for variant in others[-1:])]
    horizon = plan_horizon(lab, sides, len(made) + 1 + _TRIALS_TO_CONFIRM)
    tried = _Contest(lab, horizon, [current])
    ranking = tried.add(others)
    search = _conclude(tried, ranking, ranking.best, is_kept=ranking.is_good(0))
    refused = (Attempt(v.values, None, 0, v.patch.reason) for v in every if v.is_refused)
    good = [attempt.values for attempt in search.trials if attempt.is_good]
    return replace(search, trials=(*search.trials, *refused), good_range=_range_of(good))


def _as_it_is(like: Variant, document: Document, values: Values) -> Variant:
    return Variant(values, (), replace(like.patch, status="unchanged"), document)


def _refused(variant: Variant) -> Search:
    is_bad_input = variant.patch.status == "error" or (
        variant.patch.status == "skipped" and LR not in variant.values
    )
    return Search("error" if is_bad_input else "unknown", variant.patch.reason)


def _current_rate(lab: Lab, document: Document, pilot: TrialResult) -> float:
    """The peak, as the code states it or else as the pilot saw it."""
    runs = [
        r for r in inspect_document(document).runs if lab.options.run in (None, "all", r.number)
    ]
    if runs and (stated := largest(runs[-1].settings[LR].value)):
        return stated
    played = (rate for schedule in pilot.record.schedules for _, rate in schedule.points)
    return max((*played, *(step.rate or 0.0 for step in pilot.record.steps)), default=0.0)


def _range_of(good: Sequence[Values]) -> tuple[float, float] | None:
    """Only a single name with numbers for values has one."""
    try:
        numbers = [float(text) for (text,) in (values.values() for values in good if values)]
    except ValueError:
        return None
    return (min(numbers), max(numbers)) if numbers else None


def _conclude(tried: _Contest, ranking: Ranking, winner: int, is_kept: bool) -> Search:
    current, chosen = tried.variants[0], tried.variants[winner]
    search = Search(
        "unknown",
        trials=_attempts(tried, ranking),
        yardstick=ranking.yardstick,
        coverage=tried.horizon.coverage(current.document, max(r.steps for r in tried.results)),
        current=current.values,
    )
    scored = [result for result in tried.results if not (result.failure or result.is_out_of_time)]
    is_unfinished = any(result.is_out_of_time for result in tried.results)
    if not scored and not is_unfinished:
        return replace(search, reason=f"No trial gave a score: {tried.results[0].failure}.")
    if is_unfinished and (len(scored) < 2 or not tried.has_learned):
        return replace(search, reason=f"Too few trials ended in time. {MORE_TIME}")
    if not tried.has_learned and ranking.yardstick:
        return replace(search, outcome="none learned", reason=_LIES_ELSEWHERE)
    if not ranking.is_good(winner):
        return replace(search, reason="No measure suits all the trials. Name one with --metric.")
    if is_kept:
        is_idle = len(scored) > 1 and all(result.scores == scored[0].scores for result in scored)
        reason = "Every trial gave the same result: the values have no effect." if is_idle else ""
        return replace(search, outcome="kept", best=current.values, reason=reason)
    return _confirm(tried, search, chosen)


def _confirm(tried: _Contest, search: Search, winner: Variant) -> Search:
    current, horizon = tried.variants[0], tried.horizon.scaled(2)
    found = compare(tried.lab, current.document, winner.document, 1, horizon)
    search = replace(search, comparison=found)
    # Against a notebook that crashes as it is, there is nothing to measure and nothing to lose.
    if found.outcome in ("better", "unknown") and not found.doubt:
        return replace(search, outcome="changed", best=winner.values, steps=winner.steps)
    if found.outcome == "unknown":
        reason = f"The best trial could not be confirmed. {found.reason}"
        return replace(search, best=winner.values, reason=reason)
    reason = f"The best trial's lead did not hold on fresh seeds. {found.reason}".strip()
    return replace(search, outcome="kept", best=current.values, reason=reason)


def _attempts(tried: _Contest, ranking: Ranking) -> tuple[Attempt, ...]:
    attempts = [
        Attempt(
            variant.values,
            ranking.scores[n],
            result.steps,
            result.failure or ("it ran out of time" if result.is_out_of_time else ""),
            result.learned,
            is_current=n == 0,
            is_good=ranking.is_good(n) and tried.has_learned,
        )
        for n, (variant, result) in enumerate(zip(tried.variants, tried.results, strict=True))
    ]
    return tuple(sorted(attempts, key=lambda each: (each.score is None, each.score or 0.0)))
