"""What `os.scandir` gives for a folder of the mirror."""

from __future__ import annotations

import os
import stat
from typing import Any


class MirroredEntry:
    """An `os.DirEntry` of a mirrored folder, under the path by which the folder was asked for."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name = name
        self.path = os.path.join(folder, name)  # noqa: PTH118 - may be bytes

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return (os.stat if follow_symlinks else os.lstat)(self.path)

    def _mode(self, follow_symlinks: bool) -> int:
        try:
            return self.stat(follow_symlinks=follow_symlinks).st_mode
        except OSError:
            return 0

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISDIR(self._mode(follow_symlinks))

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISREG(self._mode(follow_symlinks))

    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self._mode(follow_symlinks=False))

    def is_junction(self) -> bool:
        return False

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino


class MirroredListing:
    def __init__(self, entries: list[MirroredEntry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> MirroredListing:
        return self

    def __next__(self) -> MirroredEntry:
        return next(self._entries)

    def __enter__(self) -> MirroredListing:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
