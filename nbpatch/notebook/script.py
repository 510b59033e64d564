"""A `.py` file, read as one cell."""

from __future__ import annotations

import tokenize
from collections.abc import Mapping

from nbpatch.model.errors import NbpatchError
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Cell
from nbpatch.notebook.encoding import SAVE_AS_UTF8, decode, reject_conflict
from nbpatch.notebook.limits import MAX_CELL_CHARACTERS
from nbpatch.notebook.text import splice, splices_between, with_newlines


class Script:
    def __init__(self, data: bytes) -> None:
        self.data = data
        # The coding comment is ASCII, and `tokenize` would fail on other bytes in its line.
        head = data[:4000].decode("utf-8", "ignore").encode().splitlines(keepends=True)
        try:
            self._encoding, _ = tokenize.detect_encoding(iter(head).__next__)
            self._text = decode(data, self._encoding)
        except (SyntaxError, LookupError, UnicodeError):
            what = "the coding comment at its top names no known encoding"
            raise NbpatchError(what, advice="Correct or remove it.") from None
        if len(self._text) > MAX_CELL_CHARACTERS:
            what = f"the script is longer than the limit of {MAX_CELL_CHARACTERS:,} characters"
            raise NbpatchError(what, advice="Move its data to another file.")
        source = with_newlines(self._text)
        if "<<<<<<<" in source and parse_cell(source).error:
            reject_conflict(source)
        self.prose: tuple[Cell, ...] = ()
        self.cells: tuple[Cell, ...] = (Cell(SCRIPT_CELL, source),)

    def render(self, sources: Mapping[int, str]) -> bytes:
        text = splice(self._text, splices_between(self._text, sources[SCRIPT_CELL]))
        try:
            if self._text.encode(self._encoding) == self.data:
                return text.encode(self._encoding)
            problem = "would not keep the rest of the file as it is"
        except UnicodeEncodeError as error:
            problem = f"cannot hold {error.object[error.start]!a}"
        raise NbpatchError(f"its encoding, {self._encoding}, {problem}", advice=SAVE_AS_UTF8)

    def confirm(self, data: bytes, sources: Mapping[int, str]) -> None:
        if Script(data).cells[0].source != sources[SCRIPT_CELL]:
            raise NbpatchError(
                "the patched script would not read back as intended, so it was not written",
                advice="Save it again with UTF-8 and one kind of line end.",
            )

    def file_line(self, cell: int, line: int) -> int:
        return line
