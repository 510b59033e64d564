"""What `%%nbpatch watch` shows: the latest figures, the causes found so far, and three plots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from nbpatch.diagnose.results import Cause
from nbpatch.magics.live_record import LiveRecord
from nbpatch.model.place import Place
from nbpatch.report.curves import panels
from nbpatch.report.curves_live import live_svg
from nbpatch.report.html_parts import badge, paragraphs, text
from nbpatch.report.safe import readable
from nbpatch.validate.record import Record
from nbpatch.validate.results import Validation

_NEXT = "Next: %nbpatch diagnose --fix tries a mend, and writes it if it helps."


def watch_view(live: LiveRecord, causes: Sequence[Cause], count: int) -> tuple[str, str]:
    """As HTML and as text. `count` is the watched cell's `In [N]`."""
    status = _status(live.record)
    html, lines = [f"<p>{text(status)}</p>"], [status]
    for cause in causes:
        sentence = f"{_where(cause.place, count)}{cause.message}"
        html.append(f"<p>{badge(cause.code, 'fail')} <b>{text(sentence)}</b></p>")
        html += paragraphs([cause.evidence, *cause.choices])
        lines += filter(None, [f"{cause.code}: {sentence}", cause.evidence, *cause.choices])
    remarks = list(_remarks(live.record, causes))
    html += paragraphs(remarks, "quiet")
    plots = panels(Validation(Path(), "inconclusive", curves=live.curves()))
    figures = (f"<figure><figcaption>{p.title}</figcaption>{live_svg(p)}</figure>" for p in plots)
    html.append(f'<div class="plots">{"".join(figures)}</div>')
    return "".join(html), readable("\n".join([*lines, *remarks]))


def _status(record: Record) -> str:
    if not record.steps:
        return "This cell took no optimizer step." if record.ending else "No step yet."
    last = record.steps[-1]
    figures = (("loss", last.loss), ("rate", last.rate), ("gradient norm", last.grad_norm))
    shown = ", ".join(f"{name} {value:.4g}" for name, value in figures if value is not None)
    return f"Step {last.step:,}: {shown}."


def _remarks(record: Record, causes: Sequence[Cause]) -> Iterator[str]:
    if causes:
        yield _NEXT
    elif record.steps and record.ending:
        yield "No cause showed in this run."
    for error in record.probe_errors:
        yield f"Some of the run could not be watched ({error}). It trained as usual."


def _where(place: Place | None, count: int) -> str:
    """Places count cells as they ran, which is how the user sees them numbered."""
    if place is None:
        return ""
    if place.module:
        return f"{place}: "
    return (
        f"Line {place.line}: " if place.cell == count else f"In [{place.cell}], line {place.line}: "
    )
