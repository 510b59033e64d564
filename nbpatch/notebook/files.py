"""Read and write documents. Whatever goes wrong is an NbpatchError that names the file."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.atomic import write_bytes
from nbpatch.notebook.document import Document, StoredForm
from nbpatch.notebook.encoding import reject_foreign
from nbpatch.notebook.jupyter import Notebook
from nbpatch.notebook.limits import MAX_FILE_BYTES
from nbpatch.notebook.script import Script
from nbpatch.notebook.text import split_lines

__all__ = [
    "document_from_sources",
    "parse_document",
    "read_document",
    "write_bytes",
    "write_document",
]


def read_document(path: Path) -> Document:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise NbpatchError(f"{path}: this is not a regular file. Give a notebook or a script.")
        if status.st_size > MAX_FILE_BYTES:
            raise NbpatchError(
                f"{path}: the file is larger than the limit of {MAX_FILE_BYTES // 10**6:,} MB. "
                "Clear its outputs first."
            )
        return parse_document(path, path.read_bytes())
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise NbpatchError(f"{path}: cannot read it: {cause}. Check the path.") from None
    except MemoryError:
        raise NbpatchError(f"{path}: too large for the free memory. Clear its outputs.") from None


def parse_document(path: Path, data: bytes) -> Document:
    reject_foreign(path, data)
    form: StoredForm = Script(path, data) if _is_script(path) else Notebook(path, data)
    return Document(path, form.cells, form)


def write_document(document: Document, destination: Path | None = None) -> None:
    """Write over the document's own file, if no one else has changed it, or to `destination`."""
    path = destination or document.path
    in_place = os.path.realpath(path) == os.path.realpath(document.path)
    sources = document.changed_sources()
    if in_place and not sources:
        return
    try:
        data = document.to_bytes()
        if sources:
            document.form.confirm(data, sources)
        write_bytes(path, data, document.data if in_place else None)
    except MemoryError:
        raise NbpatchError(f"{path}: too large for the free memory. Clear its outputs.") from None


def document_from_sources(sources: Iterable[str], path: Path = Path("example.ipynb")) -> Document:
    """A new notebook with a code cell for each source, or a script if `path` ends in `.py`."""
    if _is_script(path):
        return parse_document(path, "\n".join(sources).encode())
    cells: list[dict[str, object]] = [
        {
            "cell_type": "code",
            "execution_count": None,
            "id": f"cell-{number}",
            "metadata": {},
            "outputs": [],
            "source": split_lines(source),
        }
        for number, source in enumerate(sources, 1)
    ]
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    content = {
        "cells": cells,
        "metadata": {"kernelspec": kernel},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return parse_document(path, (json.dumps(content, indent=1) + "\n").encode())


def _is_script(path: Path) -> bool:
    return path.suffix.lower() == ".py"
