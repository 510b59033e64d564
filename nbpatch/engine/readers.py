"""Which of a project's notebooks and scripts read a module or a config file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nbpatch.frameworks.discovery import analyse
from nbpatch.model.errors import ProblemError
from nbpatch.model.problem import Note
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import changed_files, open_document, project_root
from nbpatch.project.discovery import walk

MOST_NAMED = 10
_UNREADABLE = (ProblemError, OSError, RecursionError)


def other_readers(patched: Document) -> Iterator[Note]:
    """A note for each edited file that other notebooks or scripts of the project read too."""
    root, edited = project_root(patched), changed_files(patched)
    own = {*edited, patched.disk.real(patched.path)}
    # To reach one of these files, directly or through another, code has to name something of it.
    words = {
        Path(part).stem
        for file in _files_read(patched.disk) - {patched.disk.real(patched.path)}
        for part in Path(os.path.relpath(file, root)).parts
    }
    readers: dict[Path, list[str]] = {file: [] for file in edited}
    for path in walk(root):
        with suppress(*_UNREADABLE):
            document = open_document(path, Disk())
            code = "\n".join(cell.source for cell in document.cells)
            if document.disk.real(path) in own or not any(word in code for word in words):
                continue
            with suppress(*_UNREADABLE):
                analyse(document)
            # A path in a shell line, or one that the trace could not follow, counts too.
            spelled = re.findall(r"(?<![\w./-])[\w./-]+\.(?:ya?ml|json|toml|py)\b", code)
            named = (folder / name for name in spelled for folder in (path.parent, root))
            for file in edited.keys() & {*_files_read(document.disk), *map(Disk().real, named)}:
                readers[file].append(os.path.relpath(path))
    for file, names in readers.items():
        if names:
            more = f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
            listed = ", ".join(names[:MOST_NAMED]) + more
            yield Note(f"the edit of {os.path.relpath(file)} also reaches {listed}.")


def _files_read(disk: Disk) -> set[Path]:
    return {disk.real(Path(path)) for lookup, path in list(disk.answers) if lookup == "content"}
