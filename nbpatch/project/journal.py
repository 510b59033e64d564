"""The undo journal: for each write, what it takes to get the old bytes back from the new.

An entry is one file: a line of JSON, then a delta. Processes therefore share it without a lock.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.project import delta

VERSION = 1
MAX_BYTES = 100_000_000
_BLOCK = 4096  # the least that a file takes on disk
_SUFFIX = ".undo"


@dataclass(frozen=True)
class Entry:
    """One write of `path`. `before` and `after` are digests; no `before` means a new file."""

    file: Path
    path: Path
    before: str | None
    after: str
    recipes: str

    def old_bytes(self, current: bytes) -> bytes:
        try:
            old = delta.decode(self.file.read_bytes().partition(b"\n")[2], current)
        except (OSError, ValueError):
            old = None
        if old is None or digest(old) != self.before:
            raise NbpatchError(f"its journal entry is damaged: {self.file}")
        return old

    def discard(self) -> None:
        with suppress(OSError):
            self.file.unlink()


def folder() -> Path:
    if os.path.isabs(state := os.environ.get("XDG_STATE_HOME", "")):  # noqa: PTH117
        return Path(state, "nbpatch", "undo")
    from platformdirs import user_state_path

    return user_state_path("nbpatch", appauthor=False) / "undo"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def record(path: Path, before: bytes | None, after: bytes, recipes: str) -> Entry:
    """To be called before the write, so that no kill leaves one unrecorded. Raises OSError."""
    path = Path(os.path.realpath(path))
    changes = b"" if before is None else delta.encode(before, after)
    if len(changes) > MAX_BYTES // 2:
        raise OSError(0, "the change is too large for the journal")
    file = _private_folder() / f"{_key(path)}-{time.time_ns():020}-{os.getpid()}{_SUFFIX}"
    entry = Entry(file, path, None if before is None else digest(before), digest(after), recipes)
    header = {
        "version": VERSION,
        "path": str(path),
        "before": entry.before,
        "after": entry.after,
        "recipes": recipes,
    }
    try:
        with open(file, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            stream.write(json.dumps(header).encode() + b"\n" + changes)
    except OSError:
        entry.discard()
        raise
    return entry


def history(path: Path) -> list[Entry]:
    """The recorded writes of one file, newest first."""
    return list(_entries(f"{_key(Path(os.path.realpath(path)))}-"))


def files_under(top: Path) -> list[Path]:
    """The files in a folder that have a recorded write."""
    real = Path(os.path.realpath(top))
    paths = {entry.path for entry in _entries("") if entry.path.is_relative_to(real)}
    return [top / path.relative_to(real) for path in sorted(paths)]


def prune() -> None:
    """Drops the oldest entries, until the journal fits its cap."""
    total = 0
    for file in _newest_first(""):
        with suppress(OSError):
            total += max(file.stat().st_size, _BLOCK)
            if total > MAX_BYTES:
                file.unlink()


def _entries(prefix: str) -> Iterator[Entry]:
    for file in _newest_first(prefix):
        try:
            with file.open("rb") as stream:
                header = json.loads(stream.readline())
            if header["version"] != VERSION:
                raise NbpatchError(f"{file} was written by a newer nbpatch. Upgrade to undo it.")
            path = Path(header["path"])
            yield Entry(file, path, header["before"], header["after"], header["recipes"])
        except (OSError, ValueError, KeyError, TypeError):
            continue  # Cut short by a kill, so its write never began.


def _newest_first(prefix: str) -> list[Path]:
    try:
        home = folder()
        names = os.listdir(home)  # noqa: PTH208 - a Path for each of thousands is slow
    except OSError:
        return []
    names = [name for name in names if name.startswith(prefix) and name.endswith(_SUFFIX)]
    return [home / name for name in sorted(names, key=lambda n: n.partition("-")[2], reverse=True)]


def _key(path: Path) -> str:
    return digest(os.fsencode(path))[:32]


def _private_folder() -> Path:
    undo = folder()
    for each in (undo.parent, undo):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
        if each.stat().st_mode & 0o077:
            each.chmod(0o700)
    return undo
