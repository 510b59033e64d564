"""A notebook or script as code cells, which remembers the bytes that it came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.ignore import IGNORE_TAG, commented_lines, tagged_lines
from nbpatch.notebook.text import with_newlines


@frozen
class Cell:
    """A code cell. `number` counts all cells from 1, and `source` ends its lines with "\\n"."""

    number: int
    source: str
    tags: tuple[str, ...] = ()


class StoredForm(Protocol):
    """How the cells are laid out in the bytes of a file."""

    data: bytes
    cells: tuple[Cell, ...]
    prose: tuple[Cell, ...]  # its Markdown cells

    def render(self, sources: Mapping[int, str]) -> bytes:
        """The file's bytes, with these cells changed and all else as it was."""

    def confirm(self, data: bytes, sources: Mapping[int, str]) -> None:
        """Raise NbpatchError unless `data` is a sound file that holds these changes."""

    def file_line(self, cell: int, line: int) -> int: ...


@frozen
class Document:
    """With `follow`, edits may land in files that it reads; `others` are those edited so far."""

    path: Path
    cells: tuple[Cell, ...]
    form: StoredForm = field(repr=False, compare=False)
    follow: bool = False
    others: Mapping[str, Document] = field(default_factory=dict, hash=False)
    disk: Disk = field(default_factory=Disk, repr=False, compare=False)

    @property
    def data(self) -> bytes:
        """The bytes as they were read, whatever has been changed since."""
        return self.form.data

    def cell(self, number: int) -> Cell:
        return self._by_number[number]

    def with_sources(self, sources: Mapping[int, str]) -> Document:
        changed = {
            number: replace(self.cell(number), source=with_newlines(source))
            for number, source in sources.items()
        }
        return replace(self, cells=tuple(changed.get(cell.number, cell) for cell in self.cells))

    def changed_sources(self) -> dict[int, str]:
        """The cells that differ from the file as it was read."""
        pairs = zip(self.cells, self.form.cells, strict=True)
        return {new.number: new.source for new, old in pairs if new.source != old.source}

    def to_bytes(self) -> bytes:
        sources = self.changed_sources()
        with naming(self.path):
            return self.form.render(sources) if sources else self.data

    def file_line(self, cell: int, line: int) -> int:
        """The line of the file, as it was read, that holds this line of a cell."""
        with naming(self.path):
            return self.form.file_line(cell, line)

    def is_ignored(self, cell: int, line: int) -> bool:
        return self.is_tagged(cell, line) or line in commented_lines(self.cell(cell).source)

    def is_tagged(self, cell: int, line: int) -> bool:
        """Whether the line is in a cell, of a notebook or a script, that is ignored as a whole."""
        if cell == SCRIPT_CELL:
            return line in tagged_lines(self.cell(cell).source)
        return IGNORE_TAG in self.cell(cell).tags

    @cached_property
    def _by_number(self) -> dict[int, Cell]:
        return {cell.number: cell for cell in self.cells}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Give the file's name to any error in reading or rendering it, and explain exhaustion."""
    clear = "Clear its outputs first."
    try:
        yield
    except NbpatchError as error:
        raise type(error)(replace(error.problem, file=str(path))) from None
    except MemoryError:
        raise NbpatchError("too large for the free memory", advice=clear, file=path) from None
    except RecursionError:
        what = "its JSON is nested too deeply to read"
        raise NbpatchError(what, advice=clear, file=path) from None
