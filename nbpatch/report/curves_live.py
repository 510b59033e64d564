"""A panel as a small SVG, drawn in a millisecond, for redrawing while a run goes on.

matplotlib would take a hundred times as long, and has settings that the user's own plots share.
"""

from __future__ import annotations

import math
from html import escape

from nbpatch.report.curves import Panel

_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 290, 10, 130
_DASHES = ("none", "6 3", "2 2", "6 2 2 2")


def live_svg(panel: Panel) -> str:
    points = [point for line in panel.lines for point in line.points]
    steps, values = zip(*points, strict=True)
    first, last = min(steps), max(steps)
    from_zero = panel.name != "loss" and not panel.logarithmic
    low, high = min(0, *values) if from_zero else min(values), max(values)
    scale = math.log if panel.logarithmic else float

    def position(step: float, value: float) -> str:
        across = (step - first) / (last - first or 1)
        up = (scale(value) - scale(low)) / (scale(high) - scale(low) or 1)
        return f"{_LEFT + across * (_RIGHT - _LEFT):.1f},{_BOTTOM - up * (_BOTTOM - _TOP):.1f}"

    lines = "".join(
        f'<polyline points="{" ".join(position(*point) for point in line.points)}" fill="none"'
        f' stroke="#1688c9" stroke-width="1.4" stroke-dasharray="{_DASHES[index % len(_DASHES)]}"/>'
        for index, line in enumerate(panel.lines)
    )
    labels = (
        (_LEFT - 5, _TOP + 4, "end", f"{high:.3g}"),
        (_LEFT - 5, (_TOP + _BOTTOM) // 2, "end", "log" if panel.logarithmic else ""),
        (_LEFT - 5, _BOTTOM, "end", f"{low:.3g}"),
        (_LEFT, _BOTTOM + 15, "start", f"step {first:,}"),
        (_RIGHT, _BOTTOM + 15, "end", f"{last:,}"),
    )
    texts = "".join(
        f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'
        for x, y, anchor, words in labels
    )
    return (
        f'<svg viewBox="0 0 300 150" role="img" aria-label="{escape(panel.title)}">'
        f'<path d="M{_LEFT},{_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="currentColor"/>'
        f'{lines}<g fill="currentColor" font-size="11">{texts}</g></svg>'
    )
