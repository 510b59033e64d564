"""An `.ipynb` file: read as plain JSON, written by splicing, confirmed with nbformat."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from nbpatch.model.errors import NbpatchError, OtherLanguage
from nbpatch.notebook.document import Cell
from nbpatch.notebook.encoding import MARK, decode, json_encoding, reject_conflict
from nbpatch.notebook.json_source import Escapes, StoredSource, find_sources
from nbpatch.notebook.limits import MAX_CELLS
from nbpatch.notebook.schema import opinion_of
from nbpatch.notebook.text import with_newlines

# VS Code writes "plaintext" or "unknown" until a kernel has been chosen.
_PYTHON = re.compile(r"(?i).*(?:python|pyspark).*|py|plaintext|unknown|no-op")
_FOREIGN_KERNEL = re.compile(r"(?i)ir$|julia|bash$|scala|spylon|octave|matlab|xcpp|\.net-|swift")
_RESTORE = "Restore it from version control or from .ipynb_checkpoints."

CodeAndProse = tuple[tuple[Cell, ...], tuple[Cell, ...]]
READ_AHEAD: dict[int, CodeAndProse] = {}  # by content, so that a file edited since is read again


class Notebook:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._encoding = json_encoding(data)
        known = READ_AHEAD.get(hash(data)) if READ_AHEAD else None
        self.cells, self.prose = known or self._read()

    def _read(self) -> CodeAndProse:
        content = self._load(self.data, float)  # quicker, and no count matters here
        _check_format(content)
        _check_language(_mapping(content.get("metadata")))
        return _code_cells(content["cells"]), tuple(
            Cell(number, "".join(map(str, source)) if isinstance(source, list) else str(source))
            for number, cell in enumerate(content["cells"], 1)
            if cell["cell_type"] == "markdown" and (source := cell.get("source"))
        )

    def render(self, sources: Mapping[int, str]) -> bytes:
        data, escapes = memoryview(self._utf8), Escapes(self._utf8)
        pieces: list[bytes | memoryview] = []
        position = 0
        for number, source in sorted(sources.items()):
            if number not in self._sources:
                raise NbpatchError(f"cell {number} has no source", advice=_RESTORE)
            stored = self._sources[number]
            written = stored.rewrite(source, escapes, self._line_end)
            pieces += [data[position : stored.start], written.encode()]
            position = stored.end
        result = b"".join([*pieces, data[position:]])
        return result if self._encoding == "utf-8" else result.decode().encode(self._encoding)

    def confirm(self, data: bytes, sources: Mapping[int, str]) -> None:
        before, after = (self._load(each, _integer) for each in (self.data, data))
        if problem := _find_fault(before, after, sources):
            raise NbpatchError(
                f"the patched notebook {problem}, so it was not written",
                advice="Save it once in Jupyter and try again.",
            )

    def file_line(self, cell: int, line: int) -> int:
        return self._sources[cell].file_line(line) if cell in self._sources else 1

    @cached_property
    def _utf8(self) -> bytes:
        return self.data if self._encoding == "utf-8" else self.data.decode(self._encoding).encode()

    @cached_property
    def _sources(self) -> dict[int, StoredSource]:
        return find_sources(self._utf8)

    @cached_property
    def _line_end(self) -> str:
        """For a cell of one line, which has no line end of its own to copy."""
        stored = self._sources.values()
        with_returns = sum("\\r\\n" in source.raw for source in stored)
        return "\r\n" if 2 * with_returns > sum("\\n" in source.raw for source in stored) else "\n"

    def _load(self, data: bytes, integer: Callable[[str], object]) -> Any:
        text = decode(data, self._encoding).removeprefix(MARK)
        try:
            return json.loads(text, parse_int=integer)
        except json.JSONDecodeError as error:
            reject_conflict(text)
            raise _invalid_json(error) from None


def _integer(digits: str) -> int | str:
    """An output may hold more digits than Python converts."""
    return int(digits) if len(digits) < 100 else digits


def _invalid_json(error: json.JSONDecodeError) -> NbpatchError:
    text = error.doc.strip("\0 \t\r\n")
    if not text:
        return NbpatchError("the file is empty", advice=_RESTORE)
    if not text.startswith(("{", "[")):
        advice = "If it is a script, name it .py."
        return NbpatchError("this is not a notebook, since it is not JSON", advice=advice)
    if error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip("\0 \t\r\n"):
        return NbpatchError(f"the file is cut short at line {error.lineno}", advice=_RESTORE)
    cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    what = f"line {error.lineno}, column {error.colno} is not valid JSON ({cause})"
    return NbpatchError(what, advice="Mend it there, or restore the file.")


def _check_format(content: Any) -> None:
    fields = _mapping(content)
    version = str(fields.get("nbformat", 4)).removesuffix(".0")
    if "worksheets" in fields and "cells" not in fields:
        raise NbpatchError(
            f"this is an old notebook, in format {version}, and nbpatch reads format 4",
            advice="Convert it with `jupyter nbconvert --to notebook --inplace`.",
        )
    if not isinstance(fields.get("cells"), list):
        raise NbpatchError(
            "this is JSON, but not a notebook: it has no list of cells",
            advice="Give a file that Jupyter can open.",
        )
    if version.partition(".")[0] != "4":
        raise NbpatchError(
            f"this notebook is in format {version:.20}, and nbpatch reads format 4",
            advice="Save it in that format first.",
        )
    if len(fields["cells"]) > MAX_CELLS:
        raise NbpatchError(
            f"it has {len(fields['cells']):,} cells, and the limit is {MAX_CELLS:,}",
            advice="Split the notebook.",
        )


def _check_language(metadata: Mapping[str, Any]) -> None:
    kernel = _mapping(metadata.get("kernelspec"))
    language = kernel.get("language") or _mapping(metadata.get("language_info")).get("name")
    if not kernel.get("language") and _FOREIGN_KERNEL.match(str(kernel.get("name"))):
        language = kernel.get("display_name") or kernel["name"]
    if language and not _PYTHON.fullmatch(str(language)):
        raise OtherLanguage(
            f"its kernel is for {language!s:.40}, and nbpatch patches only Python",
            advice="If the code is Python, choose a Python kernel and save the notebook.",
        )


def _code_cells(cells: list[Any]) -> tuple[Cell, ...]:
    found = []
    for number, cell in enumerate(cells, 1):
        if not isinstance(cell, dict) or not isinstance(cell.get("cell_type"), str):
            raise NbpatchError(f"cell {number} has no cell_type", advice=_RESTORE)
        if cell["cell_type"] != "code":
            continue
        source = cell.get("source", "")
        if isinstance(source, list) and {str}.issuperset(map(type, source)):
            source = "".join(source)
        if not isinstance(source, str):
            raise NbpatchError(f"the source of cell {number} is not text", advice=_RESTORE)
        tags = _mapping(cell.get("metadata")).get("tags")
        found.append(Cell(number, with_newlines(source), () if tags is None else _names(tags)))
    return tuple(found)


def _names(tags: object) -> tuple[str, ...]:
    listed = tags if isinstance(tags, list) else [tags]
    return tuple(tag for tag in listed if isinstance(tag, str))


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _find_fault(before: Any, after: Any, sources: Mapping[int, str]) -> str | None:
    opinion = opinion_of(before, after, sources)
    if [*map(with_newlines, opinion.sources)] != [*sources.values()]:
        return "would not read back as intended"
    for number in sources:
        after["cells"][number - 1]["source"] = before["cells"][number - 1]["source"]
    if after != before:
        return "would differ outside the edited cells"
    return "would break nbformat's schema" if opinion.has_new_errors else None
