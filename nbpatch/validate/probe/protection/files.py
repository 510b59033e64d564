"""Choose the protection, and give the rest of the probe one way to work with any of them.

- `overlay`: the system shows a copy-on-write view. Python's functions stay as they are.
- `landlock`: Python's file functions are diverted to a mirror, and the system refuses the rest.
- `mirror`: the diversion alone.
"""

from __future__ import annotations

import errno
import itertools
import multiprocessing
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..hooks import wrap
from ..log import Log
from . import landlock, overlay
from .diversion import Diversion
from .mirror import Mirror

KINDS = ("overlay", "landlock", "mirror")
MAX_LISTED = 1000


class ProtectedFiles:
    """`folders` are where the notebook's folder appears, and `hidden` is a prefix of no meaning."""

    def __init__(self, scratch: Path, folder: Path, log: Log) -> None:
        self._scratch, self._folder, self._log = scratch, folder, log
        self._kept = [scratch, *overlay.DEVICES, *overlay.caches(folder)]
        self._diversion: Diversion | None = None
        self._provided: set[Path] = set()
        self._in_root: set[Path] = set()
        self.folders: tuple[Path, ...] = (folder,)
        self.hidden = ""

    def protect(self, may_install: bool) -> None:
        """Before the process has a second thread, if it was not started inside an overlay."""
        scratch, choice = self._scratch, os.environ.get(overlay.CHOICE) or KINDS[0]
        if choice not in KINDS:
            raise LookupError(f"{overlay.CHOICE} is {choice!r}; choose from {', '.join(KINDS)}")
        (scratch / "tmp").mkdir()
        os.environ["TMPDIR"] = tempfile.tempdir = str(scratch / "tmp")
        # A forked process would keep its sockets in its parent's temporary folder.
        vars(multiprocessing.current_process())["_config"].pop("tempdir", None)
        os.environ["PYTHONDONTWRITEBYTECODE"], sys.dont_write_bytecode = "1", True
        if overlay.layers(scratch) or overlay.enter(scratch, self._folder):
            kind, self._in_root = "overlay", set(overlay.ROOT.iterdir())
        else:
            Mirror(scratch / "root", self._folder, self._kept).prepare()
            with suppress(OSError):  # a rule cannot name a folder that is not there
                (Path.home() / ".cache").mkdir(exist_ok=True)
            installs = may_install and not self._folder.is_relative_to(sys.prefix)
            writable = [*self._kept, Path(sys.prefix)] if installs else self._kept
            is_enforced = choice != "mirror" and landlock.restrict(writable)
            kind = "landlock" if is_enforced else "mirror"
        self.follow()
        os.chdir(self.folders[0])
        self._log.write("protection", kind=kind)

    def follow(self) -> None:
        """All that a new Python in a protected run has to do. The system's part is inherited."""
        for name in ("rename", "replace"):
            wrap(os, name, _move_across)
        if not overlay.layers(self._scratch):
            mirror = Mirror(self._scratch / "root", self._folder, self._kept)
            self.folders, self.hidden = (mirror.twin(self._folder), self._folder), str(mirror.root)
            self._diversion = Diversion(mirror, self._note_change)
            self._diversion.install()

    def provide(self, path: Path, content: bytes, is_imported: bool = False) -> None:
        """Let the run see `content` in a file. That is not listed as a change of the run's."""
        self._provided.add(path)
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        if self._diversion and is_imported:
            self._diversion.cover_imports()

    def list_changes(self) -> None:
        """A diversion has listed each as it came."""
        if not self._diversion:
            for path in itertools.islice(self._changes(), MAX_LISTED):
                self._note_change(path)

    def _changes(self) -> Iterator[Path]:
        layers = overlay.layers(self._scratch)
        new_in_root = set(overlay.ROOT.iterdir()) - self._in_root if self._in_root else set()
        yield from sorted(path for path in new_in_root if not path.is_dir())
        layers |= {path: path for path in new_in_root if path.is_dir()}
        for real in sorted(layers, key=lambda top: not self._folder.is_relative_to(top)):
            for inner, _, names in os.walk(layers[real]):
                yield from (real / Path(inner, n).relative_to(layers[real]) for n in sorted(names))

    def _note_change(self, path: Path) -> None:
        if path not in self._provided:
            self._log.write_once("diverted", path=str(path))


def _move_across(rename: Callable[..., None], src: Any, dst: Any, **where: Any) -> None:
    """An overlay renames no folder that was there before it, and nothing into another overlay."""
    try:
        rename(src, dst, **where)
    except OSError as error:
        if error.errno != errno.EXDEV or any(where.values()):
            raise
        source, target = Path(os.fsdecode(src)), Path(os.fsdecode(dst))
        if source.is_dir() and not source.is_symlink():
            with suppress(FileNotFoundError):
                target.rmdir()
            shutil.copytree(source, target, symlinks=True)
            shutil.rmtree(source)
        else:
            target.unlink(missing_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)
            source.unlink()
