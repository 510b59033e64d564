"""A notebook's saved outputs as plain text, and the signs that they are older than its code."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from nbpatch.model.frozen import frozen
from nbpatch.notebook.document import Document

MOST_CHARACTERS = 400_000  # of one cell's output; past it, the middle is left out
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_FAILING_LINE = re.compile(r"(?m)^-*> *(\d+) ?(.*)$")


@frozen
class SavedError:
    """`line` is the cell's line that raised, and `quoted` that line as it was then."""

    name: str
    message: str
    line: int
    quoted: str


@frozen
class CellOutput:
    """`count` is its execution count. A table's rows are lines of `text`, with tabs."""

    count: float | None
    text: str
    error: SavedError | None = None


def saved_outputs(document: Document) -> dict[int, CellOutput]:
    """By the number of the code cell. An output of an unknown shape is skipped."""
    if document.path.suffix == ".py" or not re.search(rb"o\0*u\0*t\0*p\0*u\0*t\0*_", document.data):
        return {}
    try:
        # An output may hold an integer with more digits than Python converts.
        cells = json.loads(document.data, parse_int=float)["cells"]
    except ValueError:  # it was read in a legacy encoding, or is a script under another name
        return {}
    return {cell.number: _read(cells[cell.number - 1]) for cell in document.cells}


def _read(cell: Mapping[str, Any]) -> CellOutput:
    listed = cell.get("outputs")
    outputs = (
        [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    )
    text = "".join(part for output in outputs for part in _texts(output))
    if len(text) > MOST_CHARACTERS:
        half = MOST_CHARACTERS // 2
        text = text[:half].rpartition("\n")[0] + "\n" + text[-half:].partition("\n")[2]
    errors = (_error(each) for each in outputs if each.get("output_type") == "error")
    count = cell.get("execution_count")
    plain = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return CellOutput(count if isinstance(count, float) else None, plain, next(errors, None))


def _joined(text: object) -> str:
    if isinstance(text, list):
        return "".join(part for part in text if isinstance(part, str))
    return text if isinstance(text, str) else ""


def _texts(output: Mapping[str, Any]) -> Iterator[str]:
    yield _joined(output.get("text"))
    data = output.get("data")
    if isinstance(data, dict):
        page = _joined(data.get("text/html"))
        if "Training Loss" in page:
            for row in page.split("</tr>"):
                fields = (each.rpartition(">")[2] for each in re.split("</t[hd]>", row)[:-1])
                yield "\n" + "\t".join(html.unescape(each).strip() for each in fields)
        yield "\n" + _joined(data.get("text/plain")) + "\n"


def _error(output: Mapping[str, Any]) -> SavedError:
    listed = output.get("traceback")
    frames = [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
    failing = _FAILING_LINE.search(_ESCAPES.sub("", "\n".join(frames)))
    line, quoted = (int(failing[1][:9]), failing[2].strip()) if failing else (1, "")
    return SavedError(_joined(output.get("ename")), _joined(output.get("evalue")), line, quoted)


def why_outdated(document: Document, outputs: Mapping[int, CellOutput], cell: int) -> str:
    """A sign that the code has changed since a cell gave its output, or nothing."""
    own = outputs[cell]
    if own.error and own.error.quoted and own.error.quoted not in document.cell(cell).source:
        return "the line that its traceback quotes is no longer there"
    if own.count is None:
        is_any_counted = any(each.count is not None for each in outputs.values())
        return "the cell has not run since it was last opened" if is_any_counted else ""
    for earlier in document.cells:
        count = outputs[earlier.number].count
        has_code = any(
            line.strip()[:1] not in ("", "#", "!", "%") for line in earlier.source.split("\n")
        )
        if earlier.number < cell and has_code and (count is None or count > own.count):
            return "a cell above it ran later" if count else "a cell above it has not run"
    return ""
