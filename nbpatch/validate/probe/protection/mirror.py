"""A scratch copy of the file system that is made of links, and copied only where it is written.

`/data/train.bin` is `ROOT/data/train.bin` in the mirror. A folder starts as one link to the real
folder, and becomes a folder of links when something in it is about to change.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Iterable
from pathlib import Path

# What is prepared in the notebook's folder beforehand, for writers that the probe cannot see.
PREPARED_ENTRIES = 5_000
SMALL_FILE_BYTES = 1 << 20
COPIED_BYTES = 64 << 20


class Mirror:
    """Its methods expect the real `os` functions, and not the diverted ones."""

    def __init__(self, root: Path, folder: Path, exempt: Iterable[Path]) -> None:
        self.root = root
        self.folder = folder
        self._exempt = [path for path in exempt if not folder.is_relative_to(path)]
        self._changed = {folder}
        self._changed_parents: set[Path] = set()

    def real(self, path: str) -> Path | None:
        """The real path that `path` stands for, or None if it is not to be diverted."""
        absolute = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would follow the links
        if absolute.is_relative_to(self.root):
            parts = absolute.relative_to(self.root).parts
            absolute = Path(f"{parts[0]}:\\", *parts[1:]) if os.name == "nt" else Path("/", *parts)
        return None if any(map(absolute.is_relative_to, self._exempt)) else absolute

    def twin(self, real: Path) -> Path:
        return self.root.joinpath(real.drive.strip(":\\"), *real.parts[1:])

    def for_reading(self, real: Path) -> Path:
        changed = real in self._changed or not self._changed.isdisjoint(real.parents)
        return self.twin(real) if changed or real in self._changed_parents else real

    def for_replacing(self, real: Path) -> Path:
        """The twin, in a folder where it can be created, renamed or removed."""
        self.open_up(real.parent)
        self._changed.add(real)
        self._changed_parents.add(real.parent)
        return self.twin(real)

    def for_writing(self, real: Path, keep_content: bool) -> Path:
        twin = self.for_replacing(real)
        if twin.is_symlink():
            if twin.is_dir():
                self.open_up(real)
            elif twin.is_file() or not twin.exists():
                self._detach(twin, keep_content)
        return twin

    def open_up(self, real: Path) -> None:
        """Make the twin of a folder, and of each above it, a folder of its own."""
        for folder in (*reversed(real.parents), real):
            twin = self.twin(folder)
            if folder == folder.parent and not twin.exists():
                self._fill(twin, folder)
            elif twin.is_symlink() and twin.is_dir():
                source = twin.resolve()
                with contextlib.suppress(OSError):  # another rank has just done the same
                    twin.unlink()
                self._fill(twin, source)
            elif not os.path.lexists(twin) and self.for_reading(folder) == folder:
                if not folder.is_dir():
                    return
                self._fill(twin, folder)  # in a parent that cannot be listed, or made since

    def prepare(self) -> None:
        """Open up the notebook's folder, nearest entries first, and copy its small files."""
        entries, room = PREPARED_ENTRIES, COPIED_BYTES
        self.open_up(self.folder)
        folders = deque([self.folder])
        while folders and entries > 0:
            folder = folders.popleft()
            with contextlib.suppress(OSError):
                names = [entry.name for entry in folder.iterdir()]
                if len(names) > entries and folder != self.folder:
                    continue
                self.open_up(folder)
                entries -= len(names)
                for real in (folder / name for name in names[:PREPARED_ENTRIES]):
                    if real.is_dir() and not real.name.startswith("."):
                        folders.append(real)
                    elif real.is_file() and real.stat().st_size <= min(SMALL_FILE_BYTES, room):
                        room -= real.stat().st_size
                        if os.access(real, os.R_OK):
                            self._detach(self.twin(real), keep_content=True)

    def _fill(self, twin: Path, source: Path) -> None:
        twin.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(PermissionError):
            for entry in source.iterdir():
                with contextlib.suppress(FileExistsError):
                    (twin / entry.name).symlink_to(entry)

    def _detach(self, twin: Path, keep_content: bool) -> None:
        source = twin.resolve()
        twin.unlink()
        if source.exists() and keep_content:
            shutil.copy2(source, twin)
        elif source.exists():
            twin.touch()
