"""What there is to plot in a validation, whatever draws it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nbpatch.validate.results import StepRecord, Validation

# Values further apart than this are only readable on a logarithmic axis.
LOGARITHMIC_RATIO = 30
STEP_LABEL = "optimizer step"


@dataclass(frozen=True)
class Line:
    """`side` is "before" or "after", or empty without a recipe. Points are (x, y)."""

    side: str
    optimizer: int
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Panel:
    """`band` is a stretch of x to shade, and `marks` are labelled values of x."""

    name: str
    title: str
    lines: tuple[Line, ...]
    logarithmic: bool
    x_label: str = STEP_LABEL
    x_logarithmic: bool = False
    band: tuple[float, float] | None = None
    marks: tuple[tuple[str, float], ...] = ()


def panels(validation: Validation) -> list[Panel]:
    """Loss, rate, gradient norm and whole schedule, or those of them that have any point."""
    sides = [("", validation)]
    if validation.before:
        sides = [("before", validation.before), ("after", validation)]

    def lines(value: Callable[[StepRecord], float | None]) -> list[Line]:
        return [line for side, run in sides for line in _lines(side, run, value)]

    loss_title = "Training loss, unsmoothed" if validation.reference else "Training loss"
    schedules = [Line(side, 1, _finite(run.schedule)) for side, run in sides]
    found = [
        _panel("loss", loss_title, lines(lambda record: record.loss)),
        _panel("rate", "Learning rate", lines(lambda record: max(record.rates, default=None))),
        _panel("norm", "Gradient norm, before clipping", lines(lambda record: record.grad_norm)),
        _panel("schedule", "Learning rate, whole run", schedules),
    ]
    return [panel for panel in found if panel.lines]


def _lines(
    side: str, run: Validation, value: Callable[[StepRecord], float | None]
) -> Iterator[Line]:
    for optimizer in sorted({record.optimizer for record in run.curves}):
        records = (record for record in run.curves if record.optimizer == optimizer)
        yield Line(side, optimizer, _finite(tuple((r.step, value(r)) for r in records)))


def _finite(points: tuple[tuple[int, float | None], ...]) -> tuple[tuple[int, float], ...]:
    return tuple((x, y) for x, y in points if y is not None and math.isfinite(y))


def _panel(name: str, title: str, lines: list[Line]) -> Panel:
    lines = [line for line in lines if line.points]
    values = [[value for _, value in line.points] for line in lines]
    if name in ("rate", "schedule"):
        # A rate's own climb from zero is best seen on a linear axis, so only the peaks count.
        extremes = [max(line) for line in values]
    else:
        extremes = [value for line in values for value in line]
    low, high = min(extremes, default=0), max(extremes, default=0)
    if logarithmic := low > 0 and high > LOGARITHMIC_RATIO * low:
        lines = [
            Line(line.side, line.optimizer, tuple(point for point in line.points if point[1] > 0))
            for line in lines
        ]
    return Panel(name, title, tuple(lines), logarithmic)
