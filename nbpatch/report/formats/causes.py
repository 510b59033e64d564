"""Diagnoses in the formats of CI systems, so that `diagnose --no-run` can serve as a linter."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from nbpatch.diagnose.results import Cause, Diagnosis
from nbpatch.model.causes import SHOWN_BY
from nbpatch.model.errors import NbpatchError
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.model.wording import counted
from nbpatch.notebook.files import read_document
from nbpatch.project.git import repository_path
from nbpatch.report import markup
from nbpatch.report.findings import Annotation, Level
from nbpatch.report.formats import github, junit, markdown, sarif
from nbpatch.report.safe import one_line, readable

TITLE = "nbpatch diagnose"


def _text(cause: Cause) -> str:
    mend = [f"Mend: nbpatch apply {cause.recipe}"] if cause.recipe else cause.choices
    lines = [str(Note(cause.message, cause.place)), f"Evidence: {cause.evidence}"]
    return readable("\n".join([*lines, *map(str, cause.related), *mend]))


def _annotations(diagnoses: Sequence[Diagnosis]) -> Iterator[Annotation]:
    for each in diagnoses:
        for cause in each.causes:
            yield Annotation(*_located(each.path, cause.place), "error", cause.code, _text(cause))
        for note in each.notes:
            yield Annotation(*_located(each.path, note.place), "note", "note", readable(str(note)))
        if each.verdict in ("error", "inconclusive"):
            rule: Level = "error" if each.verdict == "error" else "warning"
            yield Annotation(repository_path(each.path), 1, rule, rule, readable(each.reason))


def _located(path: Path, place: Place | None) -> tuple[str, int]:
    """The file that holds a place, and the line of that file."""
    file = path.parent / place.module if place and place.module else path
    try:
        line = read_document(file).file_line(place.cell, place.line) if place else 1
    except NbpatchError:
        line = 1
    return repository_path(file), line


def _summary(diagnoses: Sequence[Diagnosis]) -> str:
    causes = sum(len(each.causes) for each in diagnoses)
    return f"{counted(len(diagnoses), 'file')}: {counted(causes, 'cause')}."


def render_github(diagnoses: Sequence[Diagnosis]) -> str:
    return "\n".join([*map(github.command, _annotations(diagnoses)), _summary(diagnoses)]) + "\n"


def render_sarif(diagnoses: Sequence[Diagnosis]) -> str:
    def describe(rule: str) -> tuple[str, str]:
        return SHOWN_BY.get(rule, "What nbpatch diagnose found."), "See the message."

    return sarif.document(list(_annotations(diagnoses)), describe)


def render_junit(diagnoses: Sequence[Diagnosis]) -> str:
    from xml.etree.ElementTree import Element, SubElement  # slow to import

    cases = []
    for each in diagnoses:
        path = one_line(repository_path(each.path))
        cases.append(case := Element("testcase", classname="nbpatch", name=path, file=path))
        if each.causes:
            codes = ", ".join(dict.fromkeys(cause.code for cause in each.causes))
            failure = SubElement(case, "failure", message=codes, type=each.causes[0].code)
            failure.text = "\n\n".join(map(_text, each.causes))
        elif each.verdict in ("error", "inconclusive"):
            tag = "error" if each.verdict == "error" else "skipped"
            SubElement(case, tag, message=one_line(each.reason))
    return junit.document(cases, TITLE)


def render_markdown(diagnoses: Sequence[Diagnosis]) -> str:
    sections = [f"## {markup.code(TITLE)}\n\n{_summary(diagnoses)}"]
    room = markdown.MAX_BYTES - 500
    shown = [each for each in diagnoses if each.causes or each.verdict == "error"]
    for index, each in enumerate(shown):
        text = "\n\n".join(f"{cause.code}\n{_text(cause)}" for cause in each.causes)
        section = (
            f"### {markup.code(str(each.path))}\n\n{markup.block(text or readable(each.reason))}"
        )
        if (room := room - len(section.encode()) - 2) < 0:
            sections.append(
                f"Cut to GitHub's size limit: {counted(len(shown) - index, 'file')} not shown."
            )
            break
        sections.append(section)
    return "\n\n".join(sections) + "\n"


CI_FORMATS: dict[str, Callable[[Sequence[Diagnosis]], str]] = {
    "github": render_github,
    "junit": render_junit,
    "markdown": render_markdown,
    "sarif": render_sarif,
}
