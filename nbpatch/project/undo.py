"""Take back the last patch of a file, with the other files that it changed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import FileOutcome, FileResult
from nbpatch.notebook.together import write_together
from nbpatch.project import journal
from nbpatch.project.discovery import is_folder
from nbpatch.project.failures import failure
from nbpatch.project.journal import JournalEntry, digest


def undoable(paths: Iterable[Path]) -> list[Path]:
    """Each file once: those that are named, and those in a folder that have a recorded write."""
    files: dict[str, Path] = {}
    for path in paths:
        for file in journal.files_under(path) if is_folder(path) else [path]:
            if file == path or os.path.lexists(file):
                files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def undo_files(paths: Iterable[Path], *, write: bool = True) -> Iterator[FileResult]:
    """A result for each file that is taken back. One patch is undone once, however it is named."""
    done: set[str] = set()
    for path in paths:
        if os.path.realpath(path) not in done:
            try:
                results = _undo(path, write)
            except Exception as error:
                results = [failure(path, error)]
            done.update(os.path.realpath(result.outcome.path) for result in results)
            yield from results


def _undo(path: Path, write: bool) -> list[FileResult]:
    path.stat()
    history = journal.history(path)
    if not history:
        reason = "the journal holds no write of it. It goes by path, so a moved file is unknown."
        return [FileResult(FileOutcome(path, "skipped", reason))]
    for newest in history:
        entries = journal.whole_patch(newest)
        current = {e.path: e.path.read_bytes() for e in entries if e.before != e.after}
        # Entries are made before their writes, so a kill may have prevented some or all of those.
        written = [e for e in entries if e.path in current and digest(current[e.path]) != e.before]
        if written:
            break
    else:
        return [FileResult(FileOutcome(path, "unchanged", "it is already as it was."))]
    names = {e.path: path if e == newest else Path(os.path.relpath(e.path)) for e in entries}
    if len(entries) < len(newest.together):
        why = "the journal has dropped some files of that patch"
        raise Refusal(f"cannot undo {newest.recipes}", why=why, advice="Take it back by hand.")
    for entry in written:
        if entry.after != digest(current[entry.path]):
            subject = "it" if entry == newest else names[entry.path]
            raise Refusal(
                f"{subject} has changed since nbpatch applied {entry.recipes}",
                advice="An undo would lose that change, so take the patch back by hand.",
            )
    old = {e.path: e.old_bytes(current[e.path]) for e in written if e.before}
    if write:
        write_together([(names[file], current[file], data) for file, data in old.items()])
        for entry in entries:
            if entry.before is None:
                entry.path.unlink()
            entry.discard()
    kept = [] if newest in written else [FileResult(FileOutcome(path, "unchanged"))]
    return [*kept, *(_undone(names[entry.path], entry, write) for entry in written)]


def _undone(path: Path, entry: JournalEntry, write: bool) -> FileResult:
    what = "back to how it was" if entry.before else "removed, as it did not exist"
    outcome = FileOutcome(path, "changed", f"{what} before {entry.recipes}.")
    return FileResult(outcome, written=path if write and entry.before else None)
