"""Folders that only the user may read, since the journal and the cache hold notebooks' code."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

_BLOCK = 4096  # the least that a file takes on disk


def user_folder(kind: Literal["state", "cache"], name: str) -> Path:
    if (home := Path(os.environ.get(f"XDG_{kind.upper()}_HOME", ""))).is_absolute():
        return home / "nbpatch" / name
    import platformdirs

    find = platformdirs.user_state_path if kind == "state" else platformdirs.user_cache_path
    return find("nbpatch", appauthor=False) / name


def make_private(folder: Path) -> None:
    """Creates a `user_folder` if need be. Raises OSError."""
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
        if each.stat().st_mode & 0o077:
            each.chmod(0o700)


def write_private(file: Path, data: bytes) -> None:
    with open(file, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(data)


def keep_within(max_bytes: int, newest_first: Iterable[Path]) -> None:
    """Deletes the oldest files, until the rest fit."""
    for file in newest_first:
        with suppress(OSError):
            max_bytes -= max(file.stat().st_size, _BLOCK)
            if max_bytes < 0:
                file.unlink()
