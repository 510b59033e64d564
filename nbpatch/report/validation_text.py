"""The report of a validation for a terminal: the verdict, and under it the evidence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

import click

from nbpatch.model.wording import counted
from nbpatch.report.comparison_line import caveat, sentence
from nbpatch.report.curves_terminal import terminal_curves
from nbpatch.report.reference import headline, reference_lines
from nbpatch.report.safe import one_line, readable
from nbpatch.report.table import aligned
from nbpatch.report.tuning import measured_rate
from nbpatch.validate.results import Claim, Finding, Validation

_COLOURS = {
    "pass": "green",
    "confirmed": "green",
    "inconclusive": "yellow",
    "unchecked": "yellow",
    "fail": "red",
    "failed": "red",
    "error": "red",
}


def render(results: Iterable[Validation]) -> str:
    results = list(results)
    lines = [line for result in results for line in file_lines(result)]
    if len(results) == 1:
        lines += terminal_curves(results[0])
    else:
        verdicts = Counter(result.verdict for result in results)
        tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        lines += ["", f"{counted(len(results), 'file')}: {tally or 'none ran'}."]
    return "\n".join(lines) + "\n"


def file_lines(result: Validation) -> Iterator[str]:
    yield f"{one_line(str(result.path))}: {_first_line(result)}"
    for run in result.runs:
        yield from _indented([f"run {run.run}: {_first_line(run)}", *_details(run)])
    if not result.runs:
        yield from _details(result)
    for warning in result.patch.warnings if result.patch else ():
        yield from _indented([f"{click.style('warning', fg='yellow')}: {readable(str(warning))}"])
    if result.reference:
        yield from ("", *(f"  {line}".rstrip() for line in reference_lines(result.reference)), "")


def _first_line(result: Validation) -> str:
    if result.comparison:
        return f"{_coloured(result.verdict)}, {one_line(readable(sentence(result.comparison)))}"
    return _headline(result) + (f": {headline(result.reference)}" if result.reference else "")


def _details(result: Validation) -> Iterator[str]:
    if result.comparison and (doubt := caveat(result.comparison)):
        yield from _indented([readable(doubt)])
    if result.rate_search:
        yield from _indented([readable(measured_rate(result.rate_search))])
    if result.comparison:
        yield f"  after the patch: {_headline(result, with_verdict=False)}"
    evidence = _evidence(result, advise=result.patch is None)
    yield from _indented(evidence, 4 if result.comparison else 2)
    if result.claims:
        yield "  claims:"
        yield from _indented(_claim_lines(result.claims), 4)
    if result.before:
        yield f"  before the patch: {_headline(result.before)}"
        yield from _indented(_evidence(result.before), 4)
    yield from _indented(f"note: {readable(str(note))}" for note in result.notes)


def _headline(result: Validation, with_verdict: bool = True) -> str:
    facts = [f"{counted(result.steps, 'step')} on {result.device}"] if result.device else []
    if result.seconds and result.verdict != "error":
        facts.append(f"{result.seconds:.0f} s")
    if not with_verdict:
        return ", ".join(facts)
    return _coloured(result.verdict) + (f" ({', '.join(facts)})" if facts else "")


def _evidence(result: Validation, *, advise: bool = False) -> Iterator[str]:
    if result.reason:
        yield readable(result.reason)
    for finding in result.findings:
        yield from _finding_lines(finding)
        if finding.recipe and advise:
            yield f"  Try: --recipe {finding.recipe}"


def _finding_lines(finding: Finding) -> Iterator[str]:
    where = [f"step {finding.step}"] if finding.step else []
    where += [one_line(str(finding.place))] if finding.place else []
    yield click.style(finding.code, fg="red") + (f" at {', '.join(where)}" if where else "")
    yield from _indented([readable(finding.message)])


def _claim_lines(claims: tuple[Claim, ...]) -> Iterator[str]:
    rows = [
        (claim.status, one_line(readable(f"{claim.setting} {claim.expected}")), claim.evidence)
        for claim in claims
    ]
    for claim, row in zip(claims, aligned(rows), strict=True):
        yield _coloured(claim.status) + row.removeprefix(claim.status)


def _coloured(word: str) -> str:
    return click.style(word, fg=_COLOURS[word])


def _indented(texts: Iterable[str], width: int = 2) -> Iterator[str]:
    return (" " * width + line for text in texts for line in text.split("\n"))
