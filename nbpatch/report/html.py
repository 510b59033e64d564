"""Validations as one page that needs no other file, no network and no script."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html import escape

from nbpatch.model.outcomes import FileOutcome
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.report import reference
from nbpatch.report.curves import panels
from nbpatch.report.curves_svg import panel_svg
from nbpatch.report.diff import diff_lines
from nbpatch.report.html_style import STYLE
from nbpatch.report.safe import one_line, readable
from nbpatch.validate.results import Validation

_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def html_report(validations: Sequence[Validation]) -> str:
    subject = validations[0].path.name if len(validations) == 1 else f"{len(validations)} files"
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy"'
        " content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>nbpatch validate: {escape(one_line(subject))}</title>",
        f"<style>{STYLE}</style>\n</head>\n<body>\n<h1>nbpatch validate</h1>",
    ]
    if len(validations) > 1:
        parts.append(_index(validations))
    for number, validation in enumerate(validations, 1):
        anchor = f"file-{number}"
        parts += [f'<article id="{anchor}">', *_article(validation, anchor), "</article>"]
    return "\n".join([*parts, "</body>\n</html>\n"])


def _index(validations: Sequence[Validation]) -> str:
    rows = (
        f"<tr><td>{_badge(validation)}</td>"
        f'<td><a href="#file-{number}">{_name(validation)}</a></td>'
        f"<td>{', '.join(finding.code for finding in validation.findings)}</td></tr>"
        for number, validation in enumerate(validations, 1)
    )
    return f'<nav class="scroll"><table>{"".join(rows)}</table></nav>'


def _article(validation: Validation, anchor: str) -> Iterator[str]:
    result, before = validation.reference, validation.before
    yield f"<h2>{_badge(validation)} {_name(validation)}</h2>"
    yield from _paragraphs([validation.reason, *(reference.conclusions(result) if result else ())])
    if validation.steps:
        facts = f"{validation.steps:,} steps on {validation.device} in {validation.seconds:.0f} s."
        if before:
            facts += f" Before the patch, the verdict was {before.verdict}."
        yield from _paragraphs([facts], "quiet")

    if plots := panels(validation):
        yield '<div class="plots">'
        for panel in plots:
            svg = panel_svg(panel, f"{anchor}-{panel.name}")
            yield f"<figure><figcaption>{panel.title}</figcaption>{svg}</figure>"
        yield "</div>"

    if validation.steps or validation.findings:
        yield from _findings("Findings", validation)
    if before and before.findings:
        yield from _findings("Findings before the patch", before)
    if validation.claims:
        yield "<h3>The recipe's claims</h3>"
        rows = [[c.setting, c.expected, c.status, c.evidence] for c in validation.claims]
        yield _table([["setting", "expected", "status", "evidence"], *rows])
    if result:
        yield "<h3>Reference trainer</h3>"
        yield _table(reference.loss_table(result))
        yield _table(reference.settings_table(result))
        yield from _paragraphs([reference.describe(result), reference.LIMITS], "quiet")
    if validation.patch:
        yield from _patch(validation.patch)
    if notes := (*validation.notes, *(validation.patch.warnings if validation.patch else ())):
        yield "<h3>Notes</h3>"
        yield from _paragraphs(dict.fromkeys(notes))


def _findings(title: str, validation: Validation) -> Iterator[str]:
    yield f"<h3>{title}</h3>"
    rows = [
        [f.code, str(f.step or ""), str(f.place or ""), f.message, f.recipe]
        for f in validation.findings
    ]
    header = ["finding", "step", "place", "evidence", "recipe to try"]
    yield _table([header, *rows]) if rows else "<p>None.</p>"


def _patch(patch: FileOutcome) -> Iterator[str]:
    yield "<h3>The patch</h3>"
    if not patch.changes:
        yield "<p>The recipe changes nothing.</p>"
        return
    spans = []
    for change in patch.changes:
        if change.cell != SCRIPT_CELL:
            spans.append(f'<span class="place">cell {change.cell}</span>')
        _old_name, _new_name, *lines = diff_lines(replace(patch, changes=(change,)))
        spans += [
            f'<span class="{_DIFF_CLASSES.get(line[0], "same")}">{escape(line)}</span>'
            for line in lines
        ]
    yield f"<pre><code>{''.join(spans)}</code></pre>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. A column with nothing under its header is left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    lines = []
    for number, row in enumerate(zip(*columns, strict=True)):
        tag = "td" if number else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row) + "</tr>")
    return f'<div class="scroll"><table>{"".join(lines)}</table></div>'


def _paragraphs(texts: Iterable[str], style: str = "") -> Iterator[str]:
    opening = f'<p class="{style}">' if style else "<p>"
    return (f"{opening}{_text(text)}</p>" for text in texts if text)


def _badge(validation: Validation) -> str:
    return f'<span class="verdict {validation.verdict}">{validation.verdict}</span>'


def _name(validation: Validation) -> str:
    return escape(one_line(str(validation.path)))


def _text(text: str) -> str:
    return escape(readable(text)).replace("\n", "<br>")
