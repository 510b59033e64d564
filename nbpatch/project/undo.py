"""Take back the last write of a file, from the journal."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from nbpatch.engine.batch import FileResult, failure
from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import FileOutcome
from nbpatch.notebook.files import write_bytes
from nbpatch.project import journal
from nbpatch.project.discovery import is_folder


def undoable(paths: Iterable[Path]) -> list[Path]:
    """Each file once: those that are named, and those in a folder that have a recorded write."""
    files: dict[str, Path] = {}
    for path in paths:
        for file in journal.files_under(path) if is_folder(path) else [path]:
            if file == path or os.path.lexists(file):
                files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def undo_file(path: Path, *, write: bool = True) -> FileResult:
    try:
        return _undo(path, write)
    except Exception as error:
        return failure(path, error)


def _undo(path: Path, write: bool) -> FileResult:
    entries = journal.history(path)
    if not entries:
        path.stat()
        reason = "the journal holds no write of it. It goes by path, so a moved file is unknown."
        return FileResult(FileOutcome(path, "skipped", reason))
    current = path.read_bytes()
    now = journal.digest(current)
    # An entry is made before its write, so the newest may be of one that a kill prevented.
    while entries and entries[0].after != now and entries[0].before == now:
        entries.pop(0)
    if not entries:
        return FileResult(FileOutcome(path, "unchanged", "it is already as it was."))
    entry = entries[0]
    if entry.after != now:
        raise Refusal(
            f"it has changed since nbpatch applied {entry.recipes}.\n"
            "An undo would lose that change, so take the patch back by hand."
        )
    old = None if entry.before is None else entry.old_bytes(current)
    if write:
        if old is None:
            entry.path.unlink()
        else:
            write_bytes(path, old, current)
        entry.discard()
    what = "removed, as it did not exist" if old is None else "back to how it was"
    outcome = FileOutcome(path, "changed", f"{what} before {entry.recipes}.")
    return FileResult(outcome, written=path if write and old is not None else None)
