"""A panel as SVG that can stand inside a page, and takes the page's text colour."""

from __future__ import annotations

import io
import re
from html import escape

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nbpatch.report.curves import STEP_LABEL, Panel

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = {"before": "#d55e00", "after": "#1688c9", "": "#1688c9"}
_GOOD = "#009e73"
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_INK = "#010203"  # stands for the page's text colour, which matplotlib cannot name
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nbpatch",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 6),
    "axes.grid": True,
    "grid.alpha": 0.12,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "grid.color"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _INK),
}


def figure(panel: Panel, anchor: str) -> str:
    svg = panel_svg(panel, f"{anchor}-{panel.name}")
    return f"<figure><figcaption>{escape(panel.title)}</figcaption>{svg}</figure>"


def panel_svg(panel: Panel, id_prefix: str) -> str:
    """`id_prefix` keeps this picture's ids apart from those of the others on the page."""
    picture = io.StringIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        _figure(panel).savefig(picture, format="svg", transparent=True, metadata=metadata)
    svg = picture.getvalue()
    view_box = re.findall(r'viewBox="[^"]*"', svg)[0]
    body = svg[svg.index(">", svg.index("<svg")) + 1 :]
    body = re.sub(r"<style.*?</style>", "", body, flags=re.DOTALL)
    body = re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{id_prefix}-", body)
    body = body.replace(_INK, "currentColor")
    return f'<svg {view_box} role="img" aria-label="{escape(panel.title)}">{body}'


def _figure(panel: Panel) -> Figure:
    figure = Figure(
        figsize=(4, 2.7) if panel.x_label == STEP_LABEL else (5.6, 3.4), layout="constrained"
    )
    axes = figure.subplots()
    has_several = len({line.optimizer for line in panel.lines}) > 1
    for line in panel.lines:
        steps, values = zip(*line.points, strict=True)
        label = f"{line.side} optimizer {line.optimizer}".strip() if has_several else line.side
        axes.plot(
            steps,
            values,
            label=label,
            gid=f"{line.side or 'run'}-{line.optimizer}",
            color=_COLOURS[line.side],
            linestyle=_DASHES[(line.optimizer - 1) % len(_DASHES)],
            # Where the two sides agree, the wider line still shows from behind.
            linewidth=2 if line.side == "before" else 1.2,
            markersize=4,
            marker="o" if len(steps) == 1 or panel.x_label != STEP_LABEL else "",
        )
    if panel.logarithmic:
        axes.set_yscale("log")
    elif panel.name not in ("loss", "score"):
        axes.set_ylim(bottom=0)
    axes.set_xlabel(panel.x_label, parse_math=False)
    if panel.x_logarithmic:
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=panel.x_label == STEP_LABEL))
    if panel.band:
        axes.axvspan(*panel.band, color=_GOOD, alpha=0.15, linewidth=6, label="good")
    for (label, x), colour in zip(panel.marks, (_COLOURS["before"], _GOOD), strict=False):
        axes.axvline(x, color=colour, linestyle="dashed", linewidth=1.2, label=label)
    if has_several or panel.lines[0].side or panel.marks or panel.band:
        columns = 2 if has_several else 3
        figure.legend(loc="outside upper center", ncols=columns, borderpad=0, borderaxespad=0)
    return figure
