"""The undo journal: for each write, what it takes to get the old bytes back from the new.

An entry is one file: a line of JSON, then a delta. Processes therefore share it without a lock.
A patch of one file is stored in version 1. Version 2 adds `together`, which names the entries of
all the files of a patch that has several.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.model.problem import Note
from nbpatch.project import delta
from nbpatch.project.private import keep_within, make_private, user_folder, write_private

VERSIONS = (1, 2)
MAX_BYTES = 100_000_000
_SUFFIX = ".undo"


class Write(NamedTuple):
    path: Path
    before: bytes | None  # None for a new file
    after: bytes


@frozen
class JournalEntry:
    """One write of `path`. `before` and `after` are digests; no `before` means a new file."""

    file: Path
    path: Path
    before: str | None
    after: str
    recipes: str
    together: Sequence[str] = ()

    def old_bytes(self, current: bytes) -> bytes:
        try:
            old = delta.decode(self.file.read_bytes().partition(b"\n")[2], current)
        except (OSError, ValueError):
            old = None
        if old is None or digest(old) != self.before:
            raise NbpatchError(f"its journal entry is damaged: {self.file}")
        return old

    def discard(self) -> None:
        _discard([self.file.name])


def folder() -> Path:
    return user_folder("state", "undo")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def recorded(writes: Sequence[Write], recipes: str) -> Iterator[list[Note]]:
    """Records the writes that its block makes: first, so that no kill leaves one unrecorded.

    A journal that cannot be written stops nothing, and the block is given a note of that.
    """
    stamp = f"{time.time_ns():020}-{os.getpid()}{_SUFFIX}"
    names = [f"{_key(write.path)}-{stamp}" for write in writes]
    notes = []
    try:
        make_private(folder())
        for name, write in zip(names, writes, strict=True):
            write_private(folder() / name, _stored(write, recipes, names))
    except OSError as error:
        _discard(names)
        why = f"the journal in {folder()} was not written ({error.strerror})"
        notes.append(Note(f"This write cannot be undone: {why}."))
    try:
        yield notes
    except Exception:
        _discard(names)
        raise


def _stored(write: Write, recipes: str, names: list[str]) -> bytes:
    changes = b"" if write.before is None else delta.encode(write.before, write.after)
    if len(changes) > MAX_BYTES // 2:
        raise OSError(0, "the change is too large for the journal")
    header = {
        "version": 1,
        "path": os.path.realpath(write.path),
        "before": None if write.before is None else digest(write.before),
        "after": digest(write.after),
        "recipes": recipes,
        **({"version": 2, "together": names} if len(names) > 1 else {}),
    }
    return json.dumps(header).encode() + b"\n" + changes


def _discard(names: Iterable[str]) -> None:
    for name in names:
        with suppress(OSError):
            (folder() / name).unlink()


def whole_patch(entry: JournalEntry) -> list[JournalEntry]:
    """The entries, as far as they are still kept, of all files that were written with this one."""
    return list(_read(folder() / name for name in entry.together)) or [entry]


def history(path: Path) -> list[JournalEntry]:
    """The recorded writes of one file, newest first."""
    return list(_read(_newest_first(f"{_key(path)}-")))


def files_under(top: Path) -> list[Path]:
    """The files in a folder that have a recorded write."""
    real = Path(os.path.realpath(top))
    paths = {entry.path for entry in _read(_newest_first("")) if entry.path.is_relative_to(real)}
    return [top / path.relative_to(real) for path in sorted(paths)]


def prune() -> None:
    """Drops the oldest entries, until the journal fits its cap."""
    keep_within(MAX_BYTES, _newest_first(""))


def _read(files: Iterable[Path]) -> Iterator[JournalEntry]:
    for file in files:
        try:
            with file.open("rb") as stream:
                header = json.loads(stream.readline())
            if header["version"] not in VERSIONS:
                raise NbpatchError(
                    f"{file} was written by a newer nbpatch", advice="Upgrade to undo it."
                )
            before, after, recipes = header["before"], header["after"], header["recipes"]
            together = header.get("together", ())
            yield JournalEntry(file, Path(header["path"]), before, after, recipes, together)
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
    return digest(os.fsencode(os.path.realpath(path)))[:32]
