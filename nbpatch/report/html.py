"""Validations as one page that needs no other file, no network and no script."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from nbpatch.report import html_parts as parts
from nbpatch.report import reference
from nbpatch.report.comparison_line import caveat, sentence, shown
from nbpatch.report.curves import panels
from nbpatch.report.curves_svg import figure
from nbpatch.report.html_style import STYLE
from nbpatch.report.safe import one_line
from nbpatch.report.tuning import answer
from nbpatch.report.tuning_html import search_parts
from nbpatch.validate.results import Validation


def page(command: str, subject: str, articles: Iterable[str]) -> str:
    pieces = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy"'
        " content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>nbpatch {command}: {escape(one_line(subject))}</title>",
        f"<style>{STYLE}</style>\n</head>\n<body>\n<h1>nbpatch {command}</h1>",
    ]
    return "\n".join([*pieces, *articles, "</body>\n</html>\n"])


def html_report(validations: Sequence[Validation]) -> str:
    subject = validations[0].path.name if len(validations) == 1 else f"{len(validations)} files"
    index = [_index(validations)] if len(validations) > 1 else []
    articles = (article(each, f"file-{number}") for number, each in enumerate(validations, 1))
    return page("validate", subject, [*index, *articles])


def article(validation: Validation, anchor: str) -> str:
    pieces = [f"<h2>{parts.badge(validation.verdict)} {_name(validation)}</h2>"]
    for run in validation.runs:
        pieces.append(f"<h3>{parts.badge(run.verdict)} Run {run.run}</h3>")
        pieces += _evidence(run, f"{anchor}-run-{run.run}")
    if not validation.runs:
        pieces += _evidence(validation, anchor)
    if patch := validation.patch:
        pieces.append("<h3>The patch</h3>")
        pieces.append(parts.diff(patch) if patch.changes else "<p>The recipe changes nothing.</p>")
    notes = [note for run in validation.runs or [validation] for note in run.notes]
    if remarks := [*map(str, notes), *map(str, patch.warnings if patch else ())]:
        pieces += ["<h3>Notes</h3>", *parts.paragraphs(dict.fromkeys(remarks))]
    return "\n".join([f'<article id="{anchor}">', *pieces, "</article>"])


def _index(validations: Sequence[Validation]) -> str:
    rows = (
        f"<tr><td>{parts.badge(validation.verdict)}</td>"
        f'<td><a href="#file-{number}">{_name(validation)}</a></td>'
        f"<td>{', '.join(finding.code for finding in validation.findings)}</td></tr>"
        for number, validation in enumerate(validations, 1)
    )
    return f'<nav class="scroll"><table>{"".join(rows)}</table></nav>'


def _evidence(validation: Validation, anchor: str) -> Iterator[str]:
    result, before = validation.reference, validation.before
    if comparison := validation.comparison:
        yield from parts.paragraphs([_as_sentence(sentence(comparison))], "answer")
        yield from parts.paragraphs([caveat(comparison)])
    if result:
        yield from parts.paragraphs([_as_sentence(reference.headline(result))], "answer")
    yield from parts.paragraphs(
        [validation.reason, *(reference.conclusions(result) if result else ())]
    )
    if validation.steps:
        facts = f"{validation.steps:,} steps on {validation.device} in {validation.seconds:.0f} s."
        if before:
            facts += f" Before the patch, the verdict was {before.verdict}."
        yield from parts.paragraphs([facts], "quiet")

    if plots := panels(validation):
        yield f'<div class="plots">{"".join(figure(panel, anchor) for panel in plots)}</div>'
    if comparison and comparison.seeds > 1:
        scores = (
            [shown(score, comparison.yardstick) for score in pair] for pair in comparison.pairs
        )
        rows = [[str(number), *pair] for number, pair in enumerate(scores, 1)]
        yield "<h3>Seed by seed</h3>"
        yield parts.table([["pair", "before", "after"], *rows])
    if validation.rate_search:
        yield f"<h3>The measured rate: {parts.text(answer(validation.rate_search))}</h3>"
        yield from search_parts(validation.rate_search, anchor)

    if validation.steps or validation.findings:
        yield from _findings("Findings", validation)
    if before and before.findings:
        yield from _findings("Findings before the patch", before)
    if validation.claims:
        yield "<h3>The recipe's claims</h3>"
        rows = [[c.setting, c.expected, c.status, c.evidence] for c in validation.claims]
        yield parts.table([["setting", "expected", "status", "evidence"], *rows])
    if result:
        yield "<h3>Reference trainer</h3>"
        yield parts.table(reference.loss_table(result))
        yield parts.table(reference.settings_table(result))
        yield from parts.paragraphs([reference.describe(result), reference.LIMITS], "quiet")


def _findings(title: str, validation: Validation) -> Iterator[str]:
    yield f"<h3>{title}</h3>"
    rows = [
        [f.code, str(f.step or ""), str(f.place or ""), f.message, f.recipe]
        for f in validation.findings
    ]
    header = ["finding", "step", "place", "evidence", "recipe to try"]
    yield parts.table([header, *rows]) if rows else "<p>None.</p>"


def _name(validation: Validation) -> str:
    return escape(one_line(str(validation.path)))


def _as_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
