"""What the magics wrote to the notebook's file, which an open tab lacks until it reloads."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from nbpatch.magics.history import Execution, comparable
from nbpatch.model.outcomes import CellChange, FileOutcome
from nbpatch.notebook.document import Document
from nbpatch.notebook.files import write_document
from nbpatch.project import journal
from nbpatch.project.journal import JournalEntry


class OwnWrites:
    def __init__(self) -> None:
        self.changes: list[tuple[CellChange, ...]] = []
        self._by_entry: dict[Path, tuple[CellChange, ...]] = {}
        self._modified = 0.0  # the file's time after the last write
        self._saved = 0.0  # its time as the tab last left it

    def add(self, path: Path, changes: tuple[CellChange, ...], saved: float) -> None:
        self.changes.append(changes)
        self._modified, self._saved = path.stat().st_mtime, saved
        for entry in journal.history(path)[:1]:
            if entry.after == journal.digest(path.read_bytes()):
                self._by_entry.setdefault(entry.file, changes)

    def last_save(self, path: Path) -> float:
        modified = path.stat().st_mtime
        return self._saved if modified == self._modified else modified

    def tab_may_be_stale(self, path: Path, executions: Sequence[Execution]) -> bool:
        """A tab has shown that it reloaded once it has saved, or has run a patched cell."""
        if not self.changes or path.stat().st_mtime != self._modified:
            return False
        since = {comparable(each.source) for each in executions if each.time > self._modified}
        return since.isdisjoint(comparable(change.after) for change in self.changes[-1])

    def last_patch(self, path: Path) -> JournalEntry | None:
        """The file's newest write, if the magics made it and it changed no other file."""
        for entry in journal.history(path)[:1]:
            if entry.file in self._by_entry and len(entry.together) <= 1:
                return entry
        return None

    def take_back_after_save(self, document: Document) -> FileOutcome | None:
        """Undo the last patch cell by cell, since each save of the tab changes the file's bytes.

        None where the bytes are still as written, or where a patched cell has been edited.
        """
        entry = self.last_patch(document.path)
        if entry is None or entry.after == journal.digest(document.data):
            return None
        changes = []
        for change in self._by_entry[entry.file]:
            numbers = [cell.number for cell in document.cells if cell.source == change.after]
            if len(numbers) != 1:
                return None
            changes.append(CellChange(numbers[0], change.after, change.before))
        write_document(document.with_sources({change.cell: change.after for change in changes}))
        entry.discard()
        reason = f"Its cells are back to how they were before {entry.recipes}."
        return FileOutcome(Path(document.path.name), "changed", reason, changes=tuple(changes))
