"""Decide how long trials train: to the run's end if the budget allows, or else squeezed."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from nbpatch.engine.inspect import inspect_document
from nbpatch.model.outcomes import RunSummary
from nbpatch.model.settings import AUTO_WARMUP_SHARE, LR, TOTAL_STEPS
from nbpatch.notebook.document import Document
from nbpatch.validate.observations import PlayedSchedule
from nbpatch.validate.overrides import apply_overrides
from nbpatch.validate.record import Record
from nbpatch.validate.trial import Curve, Squeeze, Trial, TrialResult
from nbpatch.validate.trial_results import Coverage
from nbpatch.validate.trials.lab import Lab

_FEWEST_STEPS = 20
# Of a trial's share of the budget, this much is planned for training; the rest is for evaluating.
_FOR_TRAINING = 0.6
# A whole run is tried if it should take at most this many shares. Most answers need few trials.
_SHARES_FOR_WHOLE = 1.5


@dataclass(frozen=True)
class _Run:
    """What a pilot shows of the whole run."""

    length: int | None
    curves: tuple[Curve, ...]
    samples_a_step: int


@dataclass(frozen=True)
class Horizon:
    """Every document trains for the same `share` of its own run, or on as many `samples`.

    With neither, it runs to its end. A trial that takes over `seconds` is cut.
    """

    lab: Lab
    seconds: float | None = None
    share: float | None = None
    samples: int | None = None

    @property
    def is_whole(self) -> bool:
        return not (self.share or self.samples)

    def scaled(self, factor: float) -> Horizon:
        if self.is_whole or factor * (self.share or 0) >= 1:
            return Horizon(self.lab)
        seconds = self.seconds and max(1, factor) * self.seconds
        samples = self.samples and max(1, round(factor * self.samples))
        return Horizon(self.lab, seconds, self.share and factor * self.share, samples)

    def trials(self, documents: Sequence[Document], seeds: Sequence[int]) -> list[Trial]:
        """Seed by seed, so that a budget that runs out leaves whole groups."""
        if not self.is_whole:
            self.lab.pilots(documents)
        sides = [(document, self._squeeze(document)) for document in documents]
        return [
            Trial(document, seed, squeeze=squeeze, seconds=self.seconds)
            for seed in seeds
            for document, squeeze in sides
        ]

    def coverage(self, document: Document, steps: int) -> Coverage:
        if self.is_whole:
            return Coverage(steps, steps)
        run = _describe(self.lab, document)
        return Coverage(steps, run.length, "squeezed" if any(run.curves) else "start")

    def _squeeze(self, document: Document) -> Squeeze | None:
        if self.is_whole:
            return None
        run = _describe(self.lab, document)
        if self.share and run.length:
            return Squeeze(max(1, round(self.share * run.length)), run.curves)
        return Squeeze(max(1, (self.samples or 0) // run.samples_a_step), run.curves)


def plan_horizon(lab: Lab, documents: Sequence[Document], trials: int, seed: int = 0) -> Horizon:
    """A horizon at which about so many `trials` of these documents fit in what is left."""
    pilots = lab.pilots(documents)
    rounds = math.ceil(trials / lab.width)
    shortest = max(_seconds(pilot, 2 * _FEWEST_STEPS) for pilot in pilots) / _FOR_TRAINING
    lab.make_room(rounds * shortest)
    allowance = lab.seconds_left / rounds
    runs = [_describe(lab, document) for document in documents]
    timed: Sequence[TrialResult] = pilots
    longest = _SHARES_FOR_WHOLE * max(allowance, shortest)
    if all(_seconds(p, run.length or 0) <= longest for p, run in zip(pilots, runs, strict=True)):
        timed = lab.run(Horizon(lab, longest).trials(documents, [seed]))
        if not any(result.is_out_of_time for result in timed):
            return Horizon(lab)
        timed = [new if new.step_seconds else old for new, old in zip(timed, pilots, strict=True)]
        allowance = lab.seconds_left / rounds
    fitting = [(run, _steps_within(r, allowance)) for r, run in zip(timed, runs, strict=True)]
    samples = min(_power_of_two(steps) * run.samples_a_step for run, steps in fitting)
    shares = [min(0.5, _power_of_two(steps / run.length)) for run, steps in fitting if run.length]
    share = min(shares) if len(shares) == len(runs) else None
    return Horizon(lab, 2 * max(allowance, shortest), share, samples)


def _seconds(result: TrialResult, steps: int) -> float:
    return result.setup_seconds + steps * result.step_seconds


def _steps_within(result: TrialResult, seconds: float) -> float:
    if not result.step_seconds:  # it broke down at once, and sets no limit
        return 2.0**40
    spare = _FOR_TRAINING * seconds - result.setup_seconds
    return max(2 * _FEWEST_STEPS, spare / result.step_seconds)


def _power_of_two(value: float) -> int:
    """Rounded down coarsely, so that a busier machine mostly plans the same trials."""
    power: int = 2 ** math.floor(math.log2(value))
    return power


def _describe(lab: Lab, document: Document) -> _Run:
    """From the pilot's fast-forwarded schedule, and failing that from the code."""
    record = lab.pilot(document).record
    read = _read_run(lab, document)
    lengths = [len(record.steps)] if record.ending == "finished" else []
    lengths += [schedule.length for schedule in record.schedules if schedule.length]
    stated = read.settings[TOTAL_STEPS].value if read else None
    length = next(iter(lengths), stated if isinstance(stated, int) else None)
    curves = [_played(record.schedule_of(optimizer), length) for optimizer in record.optimizers]
    if len(curves) <= 1 and not any(curves):
        curves = [_stated(read)]
    return _Run(length, tuple(curves), _samples_a_step(record))


def _read_run(lab: Lab, document: Document) -> RunSummary | None:
    runs = inspect_document(apply_overrides(document, lab.options.overrides), curves=True).runs
    chosen = [run for run in runs if lab.options.run in (None, "all", run.number)]
    return chosen[0] if len(chosen) == 1 else None


def _played(schedule: PlayedSchedule | None, length: int | None) -> Curve:
    if not schedule or not schedule.points or schedule.reason:
        return ()
    points = schedule.points
    # A run of unknown length is taken to end where its rate levels out, if it does.
    moving = [step for step, rate in points if rate != points[-1][1]]
    end = length or max(moving, default=1) + 1
    if not length and points[-1][1] == max(rate for _, rate in points):
        end *= AUTO_WARMUP_SHARE  # what levelled out was only a warmup
    if not length and len(moving) == len(points) - 1:
        return ()
    return tuple(((step - 1) / max(1, end - 1), rate) for step, rate in points)


def _stated(run: RunSummary | None) -> Curve:
    value = run.settings[LR].value if run else None
    rates = [
        r for r in (value if isinstance(value, list) else [value]) if isinstance(r, int | float)
    ]
    if not (run and rates and len(run.rate_curve) > 1):
        return ()
    last = len(run.rate_curve) - 1
    return tuple((n / last, max(rates) * factor) for n, factor in enumerate(run.rate_curve))


def _samples_a_step(record: Record) -> int:
    sizes = [(step.batch_size or 1) * max(1, step.backwards) for step in record.steps]
    return statistics.mode(sizes) if sizes else 1
