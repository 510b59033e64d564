"""Results as HTML for a notebook's output area, in the colours of whatever theme is around it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from html import escape

import click

from nbpatch.model.outcomes import NOT_FOR_THIS_RUN, FileOutcome, FileResult, Inspection
from nbpatch.report import comparison as comparing
from nbpatch.report import inspection as inspecting
from nbpatch.report.formats.text import file_lines
from nbpatch.report.html_parts import badge, diff, paragraphs, table, text
from nbpatch.report.inline_style import STYLE
from nbpatch.report.view import View, step_label, step_values
from nbpatch.transfer.compare import SettingsComparison

_MOST_STEPS = 12  # of more, only those that changed something are listed
_STATUS_STYLES = {"changed": "pass", "unchanged": "pass", "error": "fail"}
_ESCAPE_CODE = re.compile(r"\x1b\[([\d;?]*)[a-zA-Z]")
_CODE_CLASSES = {"1": "bold", "2": "quiet", "31": "bad", "32": "good", "33": "unsure", "36": "hunk"}


def styled(html: str) -> str:
    """The last two classes keep MathJax from typesetting what stands between dollar signs."""
    return f'<style>{STYLE}</style><div class="nbpatch tex2jax_ignore mathjax_ignore">{html}</div>'


def terminal_text(report: str) -> str:
    """Text for a terminal, with its colours."""
    first, *rest = _ESCAPE_CODE.split(report.rstrip("\n"))
    parts = [escape(first)]
    classes: list[str] = []
    for code, words in zip(rest[::2], rest[1::2], strict=True):
        classes = [*classes, _CODE_CLASSES[code]] if code in _CODE_CLASSES else []
        parts.append(f'<i class="{" ".join(classes)}">{escape(words)}</i>' if words else "")
    return f'<pre class="terminal">{"".join(parts)}</pre>'


def render(results: Sequence[object]) -> str:
    """What a command hands to `show`, or one result of the API. Empty if it has no HTML form."""
    match results:
        case [View() as view, *files]:
            parts = _patches([each.outcome for each in files if isinstance(each, FileResult)], view)
        case [FileOutcome() as outcome]:
            parts = _patch(outcome, View())
        case [Inspection() as inspection] | [[Inspection() as inspection]]:
            parts = _inspection(inspection)
        case [[Inspection(), *_] as inspections]:
            parts = _overview([each for each in inspections if isinstance(each, Inspection)])
        case [SettingsComparison() as comparison]:
            parts = _comparison(comparison)
        case _:
            from nbpatch.report.inline_runs import articles

            parts = articles(results)
    return "".join(parts)


def plain(result: object) -> str:
    """One result of the API as the terminal shows it, for where HTML cannot be shown."""
    match result:
        case FileOutcome():
            report = "\n".join(file_lines(FileResult(result), View(diff=True)))
        case Inspection():
            report = inspecting.render_text([result], overview=False)
        case _:
            from nbpatch.report.inline_runs import text_of

            report = text_of(result)
    return click.unstyle(report).rstrip("\n")


def patches_in(results: Sequence[object]) -> Iterator[FileOutcome]:
    for result in results:
        patch = result.outcome if isinstance(result, FileResult) else getattr(result, "patch", None)
        if isinstance(patch, FileOutcome) and patch.changes:
            yield patch


def _patches(outcomes: Sequence[FileOutcome], view: View) -> Iterator[str]:
    quiet = ("skipped", "unchanged") if view.brief else ("skipped",)
    for outcome in outcomes:
        if len(outcomes) == 1 or outcome.status not in quiet or outcome.place or view.show_skipped:
            yield from _patch(outcome, view)
    if len(outcomes) != 1 or view.remedy:
        yield from paragraphs([view.summary(outcome.status for outcome in outcomes)])


def _patch(outcome: FileOutcome, view: View) -> Iterator[str]:
    mark = badge(view.word(outcome.status), _STATUS_STYLES.get(outcome.status, "unsure"))
    yield f"<h2>{mark} {text(str(outcome.path))}</h2>"
    yield from paragraphs([outcome.reason])
    steps = [step for step in outcome.steps if step.detail != NOT_FOR_THIS_RUN]
    if view.brief or len(steps) > _MOST_STEPS:
        steps = [step for step in steps if step.status == "changed"]
    if outcome.status in ("changed", "unchanged") and steps:
        rows = [
            [
                step_label(step, outcome),
                step_values(step),
                str(view.place_of(step) or ""),
                step.detail,
            ]
            for step in steps
        ]
        yield table([["step", "change", "place", ""], *rows])
    yield from paragraphs((f"Warning: {warning}" for warning in outcome.warnings), "unsure")
    if outcome.status == "changed" and outcome.changes:
        yield diff(outcome)


def _inspection(inspection: Inspection) -> Iterator[str]:
    mark = badge("error") if inspection.error else ""
    yield f"<h2>{mark} {text(str(inspection.path))}</h2>"
    yield from paragraphs([inspection.error or ("" if inspection.runs else "No training runs.")])
    for run in inspection.runs:
        yield f"<h3>{text(inspecting.run_title(run))}</h3>"
        rows = [
            [
                name,
                inspecting.shown(each),
                str(each.place or ""),
                "\n".join(inspecting.origin_lines(each)),
            ]
            for name, each in run.settings.items()
        ]
        yield table([["setting", "value", "place", "origin"], *rows])
        yield from paragraphs(f"Note: {inspecting.note_text(note)}" for note in run.notes)
    yield from paragraphs((f"Warning: {warning}" for warning in inspection.warnings), "unsure")


def _overview(inspections: Sequence[Inspection]) -> Iterator[str]:
    yield table(inspecting.overview_rows(inspections))
    for each in inspections:
        yield from paragraphs(
            [f"{each.path}: {words}" for words in (each.error, *each.warnings) if words]
        )
    yield from paragraphs(["- is absent, and ? is unknown."], "quiet")


def _comparison(comparison: SettingsComparison) -> Iterator[str]:
    yield from paragraphs(comparing.troubles_of(comparison), "unsure")
    for pair in comparison.pairs:
        yield table(comparing.pair_table(comparison, pair))
        yield from paragraphs([comparing.pair_summary(pair)])
