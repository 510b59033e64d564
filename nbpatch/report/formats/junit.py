"""JUnit XML, with a test case for each file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from nbpatch.model.outcomes import FileResult
from nbpatch.project.git import repository_path
from nbpatch.report.formats.text import file_lines
from nbpatch.report.safe import one_line, readable
from nbpatch.report.view import View, step_label

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_TAGS = {"changed": "failure", "refused": "failure", "error": "error", "skipped": "skipped"}
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(results: Iterable[FileResult], view: View) -> str:
    return document([_case(result, replace(view, diff=True)) for result in results], view.title)


def document(cases: list[Element], title: str) -> str:
    from xml.etree.ElementTree import Element, indent, tostring  # slow to import

    counts = {
        name: str(sum(case.find(tag) is not None for case in cases))
        for name, tag in _COUNTED.items()
    }
    suite = Element("testsuite", counts, name=one_line(title), tests=str(len(cases)))
    suite.extend(cases)
    suites = Element("testsuites", {k: v for k, v in suite.attrib.items() if k != "skipped"})
    suites.append(suite)
    indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(suites, "unicode")}\n'


def _case(result: FileResult, view: View) -> Element:
    from xml.etree.ElementTree import Element, SubElement

    outcome = result.outcome
    path = one_line(repository_path(outcome.path))
    case = Element("testcase", classname="nbpatch", name=path, file=path)
    details = click.unstyle("\n".join(file_lines(result, view)))
    if outcome.status == "unchanged":
        return case
    if outcome.status == "changed" and not view.dry_run:
        SubElement(case, "system-out").text = details
        return case
    changed = ", ".join(step_label(s, outcome) for s in outcome.steps if s.status == "changed")
    message = readable(outcome.reason).partition("\n")[0] or f"would change {changed}"
    problem = SubElement(case, _TAGS[outcome.status], message=message)
    if outcome.status != "skipped":
        problem.set("type", outcome.status)
        problem.text = details
    return case
