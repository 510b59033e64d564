"""The report of `tune` as part of a page."""

from __future__ import annotations

from collections.abc import Iterator

from nbpatch.report import html_parts as parts
from nbpatch.report import tuning as words
from nbpatch.report.curves_svg import figure
from nbpatch.validate.trial_results import Search, Tuning

_STYLES = {"changed": "pass", "kept": "pass", "unknown": "inconclusive"}


def article(tuning: Tuning, anchor: str) -> str:
    search = tuning.search
    badge = parts.badge(words.answer(search), _STYLES.get(search.outcome, "fail"))
    pieces = [f"<h2>{badge} {parts.text(str(tuning.path))}</h2>", *search_parts(search, anchor)]
    if search.trials:
        took = f"{words.method(tuning)} All took {tuning.seconds:.0f} s."
        pieces += parts.paragraphs([took], "quiet")
    if tuning.patch:
        pieces.append(f"<h3>The patch{'' if tuning.written else ', not written'}</h3>")
        pieces += parts.paragraphs([tuning.patch.reason, *map(str, tuning.patch.warnings)])
        pieces.append(parts.diff(tuning.patch))
    if tuning.saved:
        pieces += parts.paragraphs([f"Saved the recipe as {tuning.saved}."])
    return f'<article id="{anchor}">{"".join(pieces)}</article>'


def search_parts(search: Search, anchor: str) -> Iterator[str]:
    yield from parts.paragraphs([*words.conclusions(search), *map(str, search.notes)])
    if search.trials:
        panel = words.score_panel(search)
        plot = figure(panel, anchor) if panel else ""
        yield f'<div class="plots">{plot}{parts.table(words.ranked_table(search))}</div>'
