"""The reports of `nbpatch inspect`: one file in full, or several with a row for each run."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Callable, Iterator, Sequence

import click

from nbpatch.model.outcomes import Inspection, Plain, Reading, RunSummary
from nbpatch.model.problem import Note
from nbpatch.model.settings import SETTINGS
from nbpatch.model.wording import counted
from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report import markup
from nbpatch.report.envelope import place_fields, report_json
from nbpatch.report.safe import one_line, readable
from nbpatch.report.table import aligned

# The settings that fit a screen, and their headings.
_COLUMNS = {name: kind.heading for name, kind in SETTINGS.items() if kind.heading}
_ABSENT = Reading("absent")
_LEGEND = "A setting is - where it is absent, and ? where it is unknown."


def render_text(inspections: Sequence[Inspection], *, overview: bool) -> str:
    if not overview:
        return "\n".join(line for each in inspections for line in _text_in_full(each)) + "\n"
    header, *rows = aligned(overview_rows(inspections), widest=200)
    lines = [click.style(header, bold=True), *rows, "", _LEGEND] if rows else []
    return "\n".join([*lines, *_troubles(inspections), _totals(inspections)]) + "\n"


def render_markdown(inspections: Sequence[Inspection], *, overview: bool) -> str:
    if not overview:
        return "\n\n".join(part for each in inspections for part in _markdown_in_full(each)) + "\n"
    header, *rows = overview_rows(inspections)
    parts = [markup.table(header, ([markup.code(cell) for cell in row] for row in rows)), _LEGEND]
    if troubles := "\n".join(_troubles(inspections)):
        parts.append(markup.block(troubles))
    return "\n\n".join([*parts, _totals(inspections)]) + "\n"


def render_csv(inspections: Sequence[Inspection], *, overview: bool) -> str:
    """A row for each run, whatever the number of files."""
    runs = [(each, run) for each in inspections for run in each.runs]
    names = list(dict.fromkeys(name for _, run in runs for name in run.settings) or _COLUMNS)
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["path", "run", "framework", "optimizer", *names])
    for each, run in runs:
        values = [shown(run.settings.get(name, _ABSENT), "", "unknown") for name in names]
        row = [str(each.path), str(run.number), run.framework, run.optimizer, *values]
        writer.writerow(map(_spreadsheet_text, row))
    return output.getvalue()


def render_json(inspections: Sequence[Inspection], *, overview: bool) -> str:
    return report_json(
        {
            "path": str(each.path),
            "runs": [run_json(run) for run in each.runs],
            "warnings": [mask_secrets(warning) for warning in each.warnings],
            "error": mask_secrets(each.error) or None,
        }
        for each in inspections
    )


RENDERERS: dict[str, Callable[..., str]] = {
    "text": render_text,
    "json": render_json,
    "csv": render_csv,
    "markdown": render_markdown,
}


def error_text(inspection: Inspection) -> str:
    return f"{one_line(str(inspection.path))}: error: {_indented(inspection.error, 2)}"


def _text_in_full(inspection: Inspection) -> Iterator[str]:
    if inspection.error:
        yield error_text(inspection)
        return
    yield f"{one_line(str(inspection.path))}: {_run_count(len(inspection.runs))}"
    for run in inspection.runs:
        yield ""
        yield click.style(one_line(run_title(run)), bold=True)
        rows = [
            (name, shown(reading), one_line(str(reading.place or "")))
            for name, reading in run.shown_settings.items()
        ]
        for reading, row in zip(run.shown_settings.values(), aligned(rows), strict=True):
            yield f"  {row}"
            yield from (click.style(f"      {line}", dim=True) for line in origin_lines(reading))
        yield from (f"  note: {_indented(note_text(note), 4)}" for note in run.notes)
    yield from (f"warning: {_indented(warning, 2)}" for warning in inspection.warnings)


def _markdown_in_full(inspection: Inspection) -> Iterator[str]:
    yield f"### {markup.code(str(inspection.path))}"
    if inspection.error:
        yield markup.block(error_text(inspection))
    elif not inspection.runs:
        yield "No training runs."
    for run in inspection.runs:
        yield f"#### {markup.code(run_title(run))}"
        rows = (
            (name, shown(reading), str(reading.place or ""), "; ".join(origin_lines(reading)))
            for name, reading in run.shown_settings.items()
        )
        cells = ([markup.code(cell) for cell in row] for row in rows)
        yield markup.table(["Setting", "Value", "Place", "Origin"], cells)
        yield from (markup.block(readable(f"note: {note_text(note)}")) for note in run.notes)
    yield from (markup.block(readable(f"warning: {text}")) for text in inspection.warnings)


def overview_rows(inspections: Sequence[Inspection]) -> list[list[str]]:
    rows = [["file", "run", "framework", "optimizer", *_COLUMNS.values()]]
    for each in inspections:
        for run in each.runs:
            optimizer = ", ".join(name.rpartition(".")[2] for name in run.optimizer.split(", "))
            values = [shown(run.settings.get(name, _ABSENT), "-", "?") for name in _COLUMNS]
            row = [str(each.path), str(run.number), run.framework, optimizer, *values]
            rows.append([one_line(cell) for cell in row])
    return rows


def _troubles(inspections: Sequence[Inspection]) -> Iterator[str]:
    for each in inspections:
        if each.error:
            yield error_text(each)
        for warning in each.warnings:
            yield f"{one_line(str(each.path))}: warning: {_indented(warning, 2)}"


def _totals(inspections: Sequence[Inspection]) -> str:
    runs = sum(len(each.runs) for each in inspections)
    training = sum(bool(each.runs) for each in inspections)
    return (
        f"{counted(runs, 'training run')} in {training:,} of {counted(len(inspections), 'file')}."
    )


def _run_count(number: int) -> str:
    return counted(number, "training run") if number else "no training runs"


def run_title(run: RunSummary) -> str:
    return f"Run {run.number}: {run.framework}, {run.optimizer} ({run.place})"


def origin_lines(reading: Reading) -> list[str]:
    lines = [" <- ".join(reading.trail), reading.reason]
    return [line for text in lines if text for line in readable(text).split("\n")]


def note_text(note: Note) -> str:
    remedy = f"\nTo mend it, apply the recipe {note.recipe}." if note.recipe else ""
    return f"{note}{remedy}"


def _indented(text: str, width: int) -> str:
    return readable(text).replace("\n  ", "\n").replace("\n", "\n" + " " * width)


def shown(reading: Reading, absent: str = "absent", unknown: str = "unknown") -> str:
    if reading.status == "found":
        return one_line(mask_secrets(_value_text(reading.value)))
    return absent if reading.status == "absent" else unknown


def _value_text(value: Plain) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value_text, value))}]"
    if isinstance(value, float):
        return repr(float(f"{value:.12g}"))  # 3e-4 / 10 is not 2.9999999999999997e-05 to a reader
    return str(value)


def _spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    text = one_line(text)
    is_number = text.lstrip("-").replace(".", "", 1).isdecimal()
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not is_number
    return f"'{text}" if is_formula else text


def run_json(run: RunSummary) -> dict[str, object]:
    return {
        "run": run.number,
        "framework": run.framework,
        "optimizer": run.optimizer,
        **place_fields(run.place),
        "settings": {name: reading_json(reading) for name, reading in run.settings.items()},
        "notes": [
            {
                "message": mask_secrets(n.message),
                **place_fields(n.place),
                "recipe": n.recipe or None,
            }
            for n in run.notes
        ],
    }


def reading_json(reading: Reading) -> dict[str, object]:
    return {
        "status": reading.status,
        "value": _json_value(reading.value),
        **place_fields(reading.place),
        "reason": mask_secrets(reading.reason),
        "trail": [mask_secrets(link) for link in reading.trail],
    }


def _json_value(value: Plain) -> Plain:
    """JSON has no infinity and no NaN, so those are written as text."""
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
