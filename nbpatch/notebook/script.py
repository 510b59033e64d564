"""A `.py` file, read as one cell."""

from __future__ import annotations

import tokenize
from collections.abc import Mapping
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Cell
from nbpatch.notebook.encoding import Encoding, detect_encoding, reject_conflict
from nbpatch.notebook.limits import MAX_CELL_CHARACTERS
from nbpatch.notebook.text import splice, splices_between, with_newlines


class Script:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path, self.data = path, data
        self._encoding = _declared_encoding(path, data)
        self._text = self._encoding.decode(path, data)
        if len(self._text) > MAX_CELL_CHARACTERS:
            raise NbpatchError(
                f"{path}: the script is longer than the limit of {MAX_CELL_CHARACTERS:,} "
                "characters. Move its data to another file."
            )
        source = with_newlines(self._text)
        if "<<<<<<<" in source and parse_cell(source).error:
            reject_conflict(path, source)
        self.cells: tuple[Cell, ...] = (Cell(SCRIPT_CELL, source),)

    def render(self, sources: Mapping[int, str]) -> bytes:
        text = splice(self._text, splices_between(self._text, sources[SCRIPT_CELL]))
        try:
            if self._encoding.encode(self._text) == self.data:
                return self._encoding.encode(text)
            problem = "would not keep the rest of the file as it is"
        except UnicodeEncodeError as error:
            problem = f"cannot hold {error.object[error.start]!a}"
        raise NbpatchError(
            f"{self.path}: its encoding, {self._encoding.name}, {problem}. "
            "Save the file again with UTF-8 as its encoding."
        )

    def confirm(self, data: bytes, sources: Mapping[int, str]) -> None:
        if Script(self.path, data).cells[0].source != sources[SCRIPT_CELL]:
            raise NbpatchError(
                f"{self.path}: the patched script would not read back as intended, so it was not "
                "written. Save it again with UTF-8 and one kind of line end."
            )

    def file_line(self, cell: int, line: int) -> int:
        return line


def _declared_encoding(path: Path, data: bytes) -> Encoding:
    marked = detect_encoding(data)
    if marked != Encoding():
        return marked
    # The cookie itself is ASCII, and `tokenize` would stumble over other bytes on its line.
    head = data[:4000].decode("ascii", "ignore").encode().splitlines(keepends=True)
    try:
        name, _ = tokenize.detect_encoding(iter(head).__next__)
        "".encode(name)  # raises for a codec that is not for text
    except (SyntaxError, LookupError, UnicodeError):
        raise NbpatchError(
            f"{path}: the coding comment at its top names no known encoding. Correct or remove it."
        ) from None
    return Encoding(name)
