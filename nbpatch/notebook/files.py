"""Read and write documents. Whatever goes wrong is an NbpatchError that names the file."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.atomic import write_bytes
from nbpatch.notebook.document import Document, StoredForm, naming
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
    with naming(path):
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                advice = "Give a notebook or a script."
                raise NbpatchError("this is not a regular file", advice=advice)
            if status.st_size > MAX_FILE_BYTES:
                what = f"the file is larger than the limit of {MAX_FILE_BYTES // 10**6:,} MB"
                raise NbpatchError(what, advice="Clear its outputs first.")
            return parse_document(path, path.read_bytes())
        except OSError as error:
            cause = (error.strerror or str(error)).lower()
            raise NbpatchError(f"cannot read it: {cause}", advice="Check the path.") from None


def parse_document(path: Path, data: bytes) -> Document:
    with naming(path):
        reject_foreign(data)
        form: StoredForm = Script(data) if _is_script(path) else Notebook(data)
    return Document(path, form.cells, form)


def write_document(document: Document, destination: Path | None = None) -> None:
    """Write over the document's own file, if no one else has changed it, or to `destination`."""
    path = destination or document.path
    in_place = os.path.realpath(path) == os.path.realpath(document.path)
    sources = document.changed_sources()
    if in_place and not sources:
        return
    data = document.to_bytes()
    if sources:
        with naming(document.path):
            document.form.confirm(data, sources)
    write_bytes(path, data, document.data if in_place else None)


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
