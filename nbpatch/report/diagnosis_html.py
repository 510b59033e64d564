"""The report of `diagnose` as part of a page."""

from __future__ import annotations

from collections.abc import Iterator

from nbpatch.diagnose.results import Cause, Diagnosis
from nbpatch.report import diagnosis as words
from nbpatch.report import html_parts as parts
from nbpatch.report import tuning
from nbpatch.report.curves_svg import figure

_STYLES = {"healthy": "pass", "mended": "pass", "inconclusive": "inconclusive"}


def article(diagnosis: Diagnosis, anchor: str) -> str:
    badge = parts.badge(words.answer(diagnosis), _STYLES.get(diagnosis.verdict, "fail"))
    pieces = [f"<h2>{badge} {parts.text(str(diagnosis.path))}</h2>"]
    pieces += parts.paragraphs([diagnosis.reason])
    pieces += (piece for cause in diagnosis.causes for piece in cause_parts(cause))
    panels = (
        words.loss_panel(diagnosis),
        diagnosis.search and tuning.score_panel(diagnosis.search),
    )
    if plots := "".join(figure(panel, anchor) for panel in panels if panel):
        pieces.append(f'<div class="plots">{plots}</div>')
    pieces += parts.paragraphs(words.closing(diagnosis))
    if diagnosis.notes:
        pieces += ["<h3>Notes</h3>", *parts.paragraphs(map(str, diagnosis.notes))]
    return "\n".join([f'<article id="{anchor}">', *pieces, "</article>"])


def cause_parts(cause: Cause) -> Iterator[str]:
    place = f' <span class="quiet">{parts.text(str(cause.place))}</span>' if cause.place else ""
    yield f"<h3>{parts.text(cause.code)}{place}</h3>"
    yield from parts.paragraphs([cause.message], "answer")
    yield from (_labelled(label, text) for label, text in words.details(cause))
    if cause.choices:
        items = "".join(f"<li>{parts.text(choice)}</li>" for choice in cause.choices)
        yield f"<p><b>Your choice:</b></p><ul>{items}</ul>"
    if cause.patch:
        yield parts.diff(cause.patch)
    if cause.proof:
        yield from (_labelled("Proof", text) for text in words.proof_lines(cause.proof))


def _labelled(label: str, text: str) -> str:
    return f"<p><b>{label}:</b> {parts.text(text)}</p>"
