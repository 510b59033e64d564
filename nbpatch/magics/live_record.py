"""The record of a watched run, kept within a fixed size however long the run is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from nbpatch.validate.record import Record
from nbpatch.validate.results import StepRecord

# The causes are judged on this many first steps, and on about as many latest ones.
KEPT_STEPS = 500
MOST_POINTS = 400
_MOST_PLOTTED_OPTIMIZERS = 4
_MOST_OPTIMIZERS = 100
_MOST_PROBE_ERRORS = 5


class LiveRecord:
    def __init__(self) -> None:
        self.record = Record()
        self._curves: dict[int, Curve] = {}

    def add(self, event: dict[str, Any]) -> None:
        record = self.record
        record.add(event)
        del record.optimizers[_MOST_OPTIMIZERS:], record.probe_errors[_MOST_PROBE_ERRORS:]
        if event["event"] != "step" or not record.steps:
            return
        step = record.steps[-1]
        if step.optimizer in self._curves or len(self._curves) < _MOST_PLOTTED_OPTIMIZERS:
            point = StepRecord(
                step.step, step.loss, tuple(step.rates), step.grad_norm, optimizer=step.optimizer
            )
            self._curves.setdefault(step.optimizer, Curve()).add(point)
        if len(record.steps) >= 3 * KEPT_STEPS:
            del record.steps[KEPT_STEPS:-KEPT_STEPS]

    def curves(self) -> tuple[StepRecord, ...]:
        return tuple(point for curve in self._curves.values() for point in curve.points)


class Curve:
    """Means over equal stretches of steps. The stretches double whenever there are too many."""

    def __init__(self) -> None:
        self.points: list[StepRecord] = []
        self._stretch = 1
        # Partial means of the unfinished stretch, over 2**k steps each, like the digits of a count.
        self._partial: list[tuple[int, StepRecord]] = []

    def add(self, point: StepRecord) -> None:
        size = 1
        while self._partial and self._partial[-1][0] == size:
            size, point = 2 * size, _merged(self._partial.pop()[1], point)
        if size < self._stretch:
            self._partial.append((size, point))
            return
        self.points.append(point)
        if len(self.points) == MOST_POINTS:
            self.points = list(map(_merged, self.points[::2], self.points[1::2]))
            self._stretch *= 2


def _merged(first: StepRecord, second: StepRecord) -> StepRecord:
    loss, norm = _mean((first.loss, second.loss)), _mean((first.grad_norm, second.grad_norm))
    return StepRecord(second.step, loss, second.rates, norm, optimizer=second.optimizer)


def _mean(values: Sequence[float | None]) -> float | None:
    finite = [value for value in values if value is not None and math.isfinite(value)]
    return sum(finite) / len(finite) if finite else None
