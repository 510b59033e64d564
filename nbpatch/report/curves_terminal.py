"""Loss and rate curves in braille dots. Before and after stand side by side, on one scale."""

from __future__ import annotations

import importlib.util
import math
import shutil
import sys
from collections.abc import Sequence
from itertools import pairwise

from nbpatch.report.curves import Panel, panels
from nbpatch.report.safe import one_line
from nbpatch.validate.results import Validation

_HEIGHTS = {"loss": 6, "rate": 3, "score": 6}
_PLOT_WIDTH = 60
_LABEL_WIDTH = 9
_WIDEST = 100


def terminal_curves(validation: Validation) -> list[str]:
    return terminal_panels([panel for panel in panels(validation) if panel.name in _HEIGHTS])


def terminal_panels(shown: Sequence[Panel]) -> list[str]:
    """No lines where there is nothing to draw, no plotille, or no way to show braille."""
    if not _can_draw():
        return []
    last_step = max((line.points[-1][0] for panel in shown for line in panel.lines), default=0)
    if last_step < 2:
        return []
    is_paired = any(line.side for panel in shown for line in panel.lines)
    sides = ("before", "after") if is_paired else ("",)
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    columns = max(12, (width - _LABEL_WIDTH) // len(sides) - 2)

    def across(label: str, parts: list[str], rule: str = " ") -> str:
        return (label.rjust(_LABEL_WIDTH) + "".join(f" {rule}{part}" for part in parts)).rstrip()

    lines = []
    for panel in shown:
        low, high = _limits(panel)
        name = f"{panel.name}, log scale" if panel.logarithmic else panel.name
        lines.append(across("", [f"{side} {name}".strip().ljust(columns) for side in sides]))
        charts = [_chart(panel, side, columns, (1, last_step)) for side in sides]
        labels = [f"{high:.3g}", *[""] * (_HEIGHTS[panel.name] - 2), f"{low:.3g}"]
        lines += [across(label, row, "│") for label, *row in zip(labels, *charts, strict=True)]
    lines.append(across("step", ["1" + str(last_step).rjust(columns - 1)] * len(sides)))
    return lines


def terminal_plot(panel: Panel) -> list[str]:
    """One panel of one line, with its marks under the axis."""
    if not _can_draw():
        return []
    columns = max(12, min(shutil.get_terminal_size().columns - _LABEL_WIDTH - 2, _PLOT_WIDTH))
    xs = [x for x, _ in panel.lines[0].points]
    span = (min(xs), max(xs))
    low, high = _limits(panel)
    labels = [f"{high:.3g}", *[""] * (_HEIGHTS[panel.name] - 2), f"{low:.3g}"]
    rows = zip(labels, _chart(panel, "", columns, span), strict=True)
    axis = ["─"] * columns
    if panel.band:
        start, end = (round(_share(x, span, panel) * (columns - 1)) for x in panel.band)
        axis[start : end + 1] = "━" * (end + 1 - start)
    first, last = (f"{x:.3g}" for x in span)
    between = f"{panel.x_label}{', ━ good' if panel.band else ''}"
    margin = " " * _LABEL_WIDTH
    return [
        f"{margin}  {one_line(panel.title)}{', log scale' if panel.logarithmic else ''}",
        *(f"{label.rjust(_LABEL_WIDTH)} │{row}".rstrip() for label, row in rows),
        f"{margin} └{''.join(axis)}",
        f"{margin}  {first}{between.center(columns - len(first) - len(last))}{last}",
    ]


def _can_draw() -> bool:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return encoding.lower().startswith("utf") and importlib.util.find_spec("plotille") is not None


def _share(x: float, span: tuple[float, float], panel: Panel) -> float:
    at, first, last = map(math.log if panel.x_logarithmic else float, (x, *span))
    return min(1.0, max(0.0, (at - first) / (last - first)))


def _limits(panel: Panel) -> tuple[float, float]:
    values = [value for line in panel.lines for _, value in line.points]
    from_zero = panel.name == "rate" and not panel.logarithmic
    return min(0, *values) if from_zero else min(values), max(values)


def _chart(panel: Panel, side: str, columns: int, span: tuple[float, float]) -> list[str]:
    from plotille import Canvas  # type: ignore[import-untyped]

    scale = math.log if panel.logarithmic else float
    low, high = map(scale, _limits(panel))
    rows = _HEIGHTS[panel.name]
    # One unit is one dot, and a character has two across and four down.
    canvas = Canvas(columns, rows, xmax=2 * columns, ymax=4 * rows)
    for line in panel.lines:
        if line.side == side:
            dots = [
                (
                    _share(x, span, panel) * (2 * columns - 1),
                    ((scale(value) - low) / (high - low) if high > low else 0) * (4 * rows - 1),
                )
                for x, value in line.points
            ]
            for start, end in pairwise([dots[0], *dots]):
                canvas.line(*start, *end)
    picture: str = canvas.plot(linesep="\n")
    return picture.replace("\u2800", " ").split("\n")
