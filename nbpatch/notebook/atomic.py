"""Replace a file in one step, so that it is always whole and no one else's change is lost."""

from __future__ import annotations

import hashlib
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nbpatch.model.errors import NbpatchError


def write_bytes(path: Path, data: bytes, expected: bytes | None = None) -> None:
    """Make `data` the content of `path`, provided that it still holds `expected`, if given."""
    with staged(path, data, expected) as (temporary, target):
        temporary.replace(target)


@contextmanager
def staged(path: Path, data: bytes, expected: bytes | None) -> Iterator[tuple[Path, Path]]:
    """A synced file that holds `data`, and the locked file that the block is to rename it to."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() or expected is not None:
            _check_writable(path, target)
            with _locked(target):
                yield from _stage(path, target, data, expected, target.stat())
        else:
            yield from _stage(path, target, data, None, None)
    except OSError as error:
        raise _failed(path, target, error) from None


def _check_writable(path: Path, target: Path) -> None:
    mode = target.stat().st_mode
    if not stat.S_ISREG(mode):
        advice = "Give a file's name to write to."
        raise NbpatchError("this is not a regular file", advice=advice, file=path)
    # A rename would succeed whatever the file's mode, and root is not held to a folder's.
    for what, place in (("the file", target), ("its folder", target.parent)):
        if not (place.stat().st_mode & 0o222 and os.access(place, os.W_OK)):
            advice = "Make it writable, or write elsewhere with -o."
            raise NbpatchError(f"{what} is read-only", advice=advice, file=path)


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """Keep other nbpatch processes from writing `target`, without a lock file."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    while True:
        with target.open("rb") as file:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            # Whoever held the lock may have put another file under this name.
            if os.path.samestat(os.fstat(file.fileno()), target.stat()):
                yield
                return


def _stage(
    path: Path, target: Path, data: bytes, expected: bytes | None, old: os.stat_result | None
) -> Iterator[tuple[Path, Path]]:
    # Under the lock the name can be fixed, so that a write clears up after one that was killed.
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
    temporary = target.with_name(f".nbpatch-{digest}{'' if old else os.getpid()}.tmp")
    temporary.unlink(missing_ok=True)
    try:
        mode = 0o600 if old else 0o666
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            if old:
                _copy_attributes(target, old, file.fileno())
            os.fsync(file.fileno())
        if expected is not None and target.read_bytes() != expected:
            raise _changed(path)
        if old and expected is not None and _signature(target.stat()) != _signature(old):
            raise _changed(path)
        yield temporary, target
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # not every system can sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_attributes(target: Path, old: os.stat_result, descriptor: int) -> None:
    if sys.platform == "win32":
        return
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, owner, group)
    with suppress(PermissionError):  # FAT and some mounts have one mode for every file
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(target):  # access control lists among them
                with suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(target, name))


def _signature(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _changed(path: Path) -> NbpatchError:
    what = "the file changed after nbpatch read it, so nothing was written"
    return NbpatchError(what, advice="Run the command again.", file=path)


def _failed(path: Path, target: Path, error: OSError) -> NbpatchError:
    cause = (error.strerror or str(error)).lower()
    advice = "Nothing was changed; mend that, or write elsewhere with -o."
    if isinstance(error, FileNotFoundError):
        cause = "the file is gone" if target.parent.is_dir() else "its folder does not exist"
        advice = "Check the path."
    return NbpatchError(f"cannot write it: {cause}", advice=advice, file=path)
