"""Replace several files, all or none.

Every new content is first staged beside its file, so a full disk stops the write before it shows.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.atomic import staged, write_bytes
from nbpatch.notebook.document import Document

Replacement = tuple[Path, bytes, bytes]  # a file, what it must still hold, and what it is to hold

_RENAME = "import os, sys; names = iter(sys.argv[1:]); [*map(os.replace, names, names)]"


def write_documents(documents: Sequence[Document]) -> None:
    files = []
    for document in documents:
        if sources := document.changed_sources():
            document.form.confirm(data := document.to_bytes(), sources)
            files.append((document.path, document.data, data))
    write_together(files)


def write_together(files: Sequence[Replacement]) -> None:
    if len(files) < 2:
        for path, old, new in files:
            write_bytes(path, new, old)
        return
    # One order of locking keeps two such writes from waiting for each other.
    files = sorted(files, key=lambda file: os.path.realpath(file[0]))
    with ExitStack() as stack:
        renames = [stack.enter_context(staged(path, new, old)) for path, old, new in files]
        # A process in a session of its own renames them, so that killing this one cannot part them.
        names = [str(name) for pair in renames for name in pair]
        command = [sys.executable, "-I", "-S", "-c", _RENAME, *names]
        with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as renamer:
            said = renamer.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        is_renamed = [not temporary.exists() for temporary, _ in renames]
    if not all(is_renamed):
        for (path, old, new), is_done in zip(files, is_renamed, strict=True):
            if is_done:
                write_bytes(path, old, new)
        raise NbpatchError(f"cannot replace the files: {said}", advice="Nothing was changed.")
