"""Fast-forward the notebook's own schedule, to see the rates that lie beyond the budget.

The schedule is wound back to step 1 and played without training. The result counts only if it
repeats the rates that the real steps had.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
import statistics
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .length import run_length
from .optimizers import Watched, rates_of
from .replay import CannotReplay, Counter, Replay, find_counters, read_counters
from .schedulers import Followed
from .source import UserCode

STEPS_IF_UNKNOWN = 100_000
PAST_THE_END = 1.2
POINTS = 500
# Whether the loop's counters lag or lead by a step, for code before and after the optimizer's step.
COUNTER_SHIFTS = ((0, 0), (-1, 0), (0, 1), (-1, 1))


class Forward:
    def __init__(self, watched: Watched, code: UserCode) -> None:
        self._watched, self._code = watched, code
        self._rates: list[list[float]] = []
        self._counters: list[dict[Counter, int]] = []
        self._backwards: list[int] = []

    def note_step(self, frames: list[FrameType], backwards: int) -> None:
        seen = self._counters
        seen.append(read_counters(frames, seen[0]) if seen else find_counters(frames, self._code))
        self._backwards.append(backwards)

    def note_rates(self, rates: list[float]) -> None:
        """Those of the next step, which may come from the device some steps late."""
        self._rates.append(rates)

    def length(self) -> tuple[int | None, int]:
        length, slack = run_length(self._code, self._watched.site, statistics.mode(self._backwards))
        return (length, slack) if length and length + slack >= len(self._rates) else (None, 0)

    def curve(self, schedulers: list[Followed], horizon: int, seconds: float) -> dict[str, Any]:
        """The points up to a little past `horizon`, and the reason if they stop short of it."""
        steps = math.ceil(PAST_THE_END * horizon) + 2 if horizon else STEPS_IF_UNKNOWN
        try:
            replay = Replay(self._code, self._counters)
            played = self._wind_back(schedulers, replay)
        except CannotReplay as reason:
            return {"points": [], "reason": str(reason)}
        rates, gap = [max(seen) for seen in self._rates], ""
        if not schedulers and replay.is_empty:
            return {
                "points": [(step, rates[0]) for step in sorted({1, horizon or 1, steps})],
                "reason": "",
            }
        deadline = time.thread_time() + seconds  # so that a busy machine gets as far
        try:
            while len(rates) < steps and time.thread_time() < deadline:
                rates.append(next(played))
            if len(rates) < min(steps, horizon + 2):
                gap = f"only {len(rates):,} steps could be fast-forwarded in {seconds:g} s"
        except Exception as error:  # OneCycleLR, for one, refuses to pass its end
            if len(rates) < horizon:
                gap = f"the schedule raises {type(error).__name__} after step {len(rates):,}"
        return {"points": _thin(rates), "reason": gap}

    def _wind_back(self, schedulers: list[Followed], replay: Replay) -> Iterator[float]:
        """The rates that follow the steps that ran."""
        if not all(self._rates) or len(self._rates) < 3:
            raise CannotReplay("too few rates were seen to follow the schedule")
        cadences = [(followed, _cadence(followed, len(self._rates))) for followed in schedulers]
        for shifts in COUNTER_SHIFTS:
            played = self._play(cadences, replay, shifts)
            with contextlib.suppress(Exception):
                if all(math.isclose(max(seen), next(played)) for seen in self._rates):
                    return played
        raise CannotReplay("the rate is set in a way that cannot be played without training")

    def _play(
        self,
        cadences: list[tuple[Followed, tuple[list[int], list[int]]]],
        replay: Replay,
        shifts: tuple[int, int],
    ) -> Iterator[float]:
        """The largest group's rate at each step, from the first."""
        optimizer: Any = self._watched.reference()
        calls = []
        for followed, (seen, cycle) in cadences:
            scheduler: Any = followed.reference()
            scheduler.load_state_dict(copy.deepcopy(followed.first_state))
            calls.append((scheduler, itertools.chain(seen, itertools.cycle(cycle))))
        for group, rate in zip(optimizer.param_groups, self._rates[0], strict=True):
            group["lr"] = rate
        yield max(self._rates[0])
        for index in itertools.count(1):
            for scheduler, counts in calls:
                for _ in range(next(counts)):
                    scheduler.step()
            replay.after_step(index - 1 + shifts[1])
            replay.before_step(index + shifts[0])
            yield max(rates_of(optimizer))


def _cadence(followed: Followed, steps: int) -> tuple[list[int], list[int]]:
    """The scheduler's calls between each two steps so far, and the cycle that they go on in."""
    if followed.follows_metric:
        raise CannotReplay(f"{followed.name} follows a metric, so its rates depend on the training")
    if len(followed.calls_at_step) != steps or followed.first_state is None:
        raise CannotReplay(f"{followed.name} cannot be wound back to the first step")
    seen = [after - before for before, after in itertools.pairwise(followed.calls_at_step)]
    turns = [index + 1 for index, calls in enumerate(seen) if calls]
    if not turns:
        raise CannotReplay(f"{followed.name} was not stepped within the budget")
    period = statistics.mode(b - a for a, b in itertools.pairwise([0, *turns][-8:]))
    waited = len(seen) - turns[-1]
    if waited >= 2 * period + 2:
        raise CannotReplay(f"{followed.name} is not stepped at a regular interval")
    cycle = [0] * period
    cycle[(period - waited - 1) % period] = statistics.mode(filter(None, seen))
    return seen, cycle


def _thin(rates: list[float]) -> list[tuple[int, float]]:
    """About POINTS of the curve, with its start, its peak and the place where it levels out."""
    last = len(rates) - 1
    level = next((i + 1 for i in range(last, -1, -1) if rates[i] != rates[last]), 0)
    landmarks = (0, rates.index(max(rates)), rates.index(min(rates)), level, last)
    kept = {index + near for index in landmarks for near in (-1, 0, 1)}
    kept.update(range(0, last, max(1, last // POINTS)))
    kept.update(range(0, landmarks[1], max(1, landmarks[1] // 50)))
    return [(index + 1, rates[index]) for index in sorted(kept) if 0 <= index <= last]
