"""The modules and config files that a document reads, each as a document of its own.

Such a file is named as in `Place.module`: by its path from the document's folder.
"""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.document import Cell, Document
from nbpatch.notebook.files import parse_document, read_document
from nbpatch.notebook.limits import MAX_FILE_BYTES
from nbpatch.notebook.text import splice, splices_between, with_newlines

CODE_SUFFIXES = (".py", ".ipynb")
_ROOT_MARKS = (".git", "pyproject.toml", "setup.py", "nbpatch.toml")


class TextFile:
    """A UTF-8 file that is not code, as one cell."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.data = data
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        try:
            self._text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise NbpatchError("not UTF-8 text", advice="Save it as UTF-8.", file=path) from None
        self.prose: tuple[Cell, ...] = ()
        self.cells: tuple[Cell, ...] = (Cell(SCRIPT_CELL, with_newlines(self._text)),)

    def render(self, sources: Mapping[int, str]) -> bytes:
        text = splice(self._text, splices_between(self._text, sources[SCRIPT_CELL]))
        return self._mark + text.encode()

    def confirm(self, data: bytes, sources: Mapping[int, str]) -> None:
        """The engine has read the edited values back, and there is no form to break."""

    def file_line(self, cell: int, line: int) -> int:
        return line


def open_document(path: Path, disk: Disk, follow: bool = False) -> Document:
    """Reads a file, and leaves `disk` knowing what it held."""
    data = disk.unwritten.get(disk.real(path))
    document = read_document(path) if data is None else parse_document(path, data)
    disk.remember(path, document.data)
    disk.forms.append(document.form)
    return replace(document, follow=follow, disk=disk)


def other_document(document: Document, name: str, limit: int = MAX_FILE_BYTES) -> Document | None:
    """The file with the patch's edits so far, or None if there is none. `limit` is in bytes."""
    if edited := document.others.get(known_name(document, name)):
        return edited
    path = document.path.parent / name
    if (data := document.disk.read(path, limit)) is None:
        return None
    if document.disk.real(path) == document.disk.real(document.path):
        return document
    if path.suffix.lower() in CODE_SUFFIXES:
        other = parse_document(path, data)
        document.disk.forms.append(other.form)
        return other
    form = TextFile(path, data)
    return Document(path, form.cells, form)


def known_name(document: Document, name: str) -> str:
    """The name under which a file is among `others`, where links give it several."""
    folder, real = document.path.parent, document.disk.real
    return next((n for n in document.others if real(folder / n) == real(folder / name)), name)


def with_other(document: Document, name: str, edited: Document) -> Document:
    return replace(document, others={**document.others, known_name(document, name): edited})


def changed_files(document: Document) -> dict[Path, bytes]:
    """The new bytes of the other files that a patch changes, by their real paths."""
    changed = (other for other in document.others.values() if other.changed_sources())
    return {document.disk.real(other.path): other.to_bytes() for other in changed}


def project_root(document: Document) -> Path:
    """The real path of the nearest folder that marks a project, or else the document's own."""
    disk = document.disk
    folder = disk.real(document.path.parent)
    return next((mark.parent for mark in _marks_above(folder) if disk.kind(mark)), folder)


@lru_cache(maxsize=64)
def _marks_above(folder: Path) -> list[Path]:
    return [at / mark for at in (folder, *folder.parents) for mark in _ROOT_MARKS]
