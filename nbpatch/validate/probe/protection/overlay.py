"""Give this process, and all that it starts, a copy-on-write view of the file system (Linux).

Every folder is shown through an overlay mount whose changes land in the scratch area. What cannot
be overlaid is read-only. The mounts are in a namespace of the process's own, and end with it.

A process with threads cannot enter a namespace, so this file also starts a kernel inside one:

    python overlay.py SCRATCH FOLDER COMMAND...

For that it imports only the standard library.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

CHOICE = "NBPATCH_PROTECTION"
ROOT = Path("/")
DEVICES = (Path("/dev"), Path("/proc"), Path("/sys"))
_CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_DATASETS_CACHE",
    "TORCH_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
)
_HOME_CACHES = (".cache", ".triton", ".nv", "Library/Caches")
# The sockets of system services are here, and no socket can be reached through an overlay.
_SERVICES = Path("/run")
_BOOT = (Path("/boot"), Path("/efi"))
_MOST_SUBFOLDERS = 256
_SMALL_FILE_BYTES = 1 << 20

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _UNBINDABLE, _PRIVATE = 0x1000, 0x4000, 0x20000, 0x40000
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_DETACH = 2


def caches(folder: Path) -> list[Path]:
    """Folders of downloads and compiled code, which stay writable unless the project is in one."""
    named = [os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)]
    paths = (
        path.resolve() for path in (*(Path.home() / n for n in _HOME_CACHES), *map(Path, named))
    )
    return [path for path in paths if not folder.is_relative_to(path)]


def layers(scratch: Path) -> dict[Path, Path]:
    """For each real folder with an overlay, where its changes are. Empty if there is no view."""
    with suppress(FileNotFoundError):
        found = json.loads((scratch / "layers.json").read_bytes())
        return {Path(real): Path(changes) for real, changes in found.items()}
    return {}


def enter(scratch: Path, folder: Path) -> bool:
    """False where the system forbids it, and then nothing has changed."""
    if sys.platform != "linux" or os.environ.get(CHOICE, "overlay") not in ("overlay", ""):
        return False
    if (scratch / "rehearsal").exists() or len(os.listdir("/proc/self/task")) > 1:  # noqa: PTH208
        return False
    # There is no way back out of a namespace, so a child tries it first.
    if not (child := os.fork()):
        try:
            _View(scratch / "rehearsal", scratch, folder).enter()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        return False
    made = _View(scratch / "overlay", scratch, folder).enter()
    (scratch / "layers.json").write_text(json.dumps({str(k): str(v) for k, v in made.items()}))
    return True


class _View:
    def __init__(self, home: Path, scratch: Path, folder: Path) -> None:
        self._home, self._scratch, self._folder = home, scratch, folder
        self._root = home / "root"
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._mounts: dict[Path, str] = {}
        self._layers: dict[Path, Path] = {}
        self._tries = 0

    def enter(self) -> dict[Path, Path]:
        self._root.mkdir(parents=True)
        working_folder, kept = Path.cwd(), caches(self._folder)
        self._mounts = _mount_points()
        for point, kind in self._mounts.items():
            # What an automounter brings later would not show in the view.
            if kind == "autofs" and not any(map(point.is_relative_to, (*DEVICES, *_BOOT))):
                raise OSError(f"{point} is mounted on demand")
        # Without privileges, nothing can be changed below a folder of another owner within one
        # overlay. So the user's own folders get overlays that begin at them.
        own = {_owned_top(Path.home().resolve()), _owned_top(self._folder)}
        is_privileged = self._unshare()
        self._mount(self._root, self._root, _BIND)
        self._mount(None, self._root, _UNBINDABLE)
        for entry in ROOT.iterdir():
            self._show(entry)
        for top in () if is_privileged else sorted(own - {ROOT, *self._layers}):
            self._cover(top)
        if not self._is_covered(self._folder):
            self._cover(self._folder)
        if not self._is_covered(self._folder):
            raise OSError(f"{self._folder} takes no overlay")
        for path in (*kept, self._scratch):
            if path == Path.home() / ".cache" or str(path) in os.environ.values():
                with suppress(OSError):
                    path.mkdir(parents=True, exist_ok=True)
            if os.access(path, os.X_OK) and path.is_dir():
                self._inside(path).mkdir(parents=True, exist_ok=True)
                recursive = 0 if path == self._scratch else _RECURSIVE
                self._mount(path, self._inside(path), _BIND | recursive)
        os.chdir(self._root)
        self._check(self._libc.pivot_root(b".", b"."))
        self._check(self._libc.umount2(b".", _DETACH))
        os.chdir(working_folder)
        return self._layers

    def _unshare(self) -> bool:
        user, group = os.geteuid(), os.getegid()
        is_privileged = bool(self._libc.unshare(_CLONE_NEWNS) == 0)
        if not is_privileged:
            self._check(self._libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        self._mount(None, ROOT, _RECURSIVE | _PRIVATE)  # or the mounts below would show outside
        return is_privileged

    def _show(self, entry: Path) -> None:
        """One entry of the root folder, which is itself a plain folder in the scratch area."""
        inside = self._inside(entry)
        if entry.is_symlink():
            inside.symlink_to(entry.readlink())
        elif entry.is_dir():
            inside.mkdir()
            if entry in DEVICES:
                self._mount(entry, inside, _BIND | _RECURSIVE)
            else:
                self._bind_read_only(entry)
                if entry != _SERVICES:
                    self._cover(entry)
        elif entry.is_file() and os.access(entry, os.R_OK):
            if entry.stat().st_size <= _SMALL_FILE_BYTES:
                shutil.copy2(entry, inside)
            else:
                inside.touch()
                self._bind_read_only(entry)

    def _cover(self, folder: Path) -> None:
        """Put overlays on as much as takes one of a folder that is shown read-only."""
        below = [point for point in self._mounts if folder in point.parents]
        if self._overlay(folder):
            for point in below:
                if not any(other in point.parents for other in below) and os.path.lexists(point):
                    self._bind_read_only(point)
                    if point.is_dir():
                        self._cover(point)
        elif below:  # without privileges, a folder with a mount below it takes none
            with suppress(PermissionError):
                inner = [
                    path for path in folder.iterdir() if path.is_dir() and not path.is_symlink()
                ]
                for path in inner if len(inner) <= _MOST_SUBFOLDERS else ():
                    self._cover(path)

    def _overlay(self, folder: Path) -> bool:
        self._tries += 1
        changes, work = (self._home / f"{name}{self._tries}" for name in ("changes", "work"))
        handles: list[int] = []
        try:
            if os.statvfs(folder).f_flag & os.ST_RDONLY:
                return False
            changes.mkdir()
            work.mkdir()
            # By handle, since a path with a comma or a colon would break the list of options.
            handles += (os.open(path, os.O_PATH) for path in (folder, changes, work))
            names = zip(("lowerdir", "upperdir", "workdir"), handles, strict=True)
            paths = ",".join(f"{name}=/proc/self/fd/{handle}" for name, handle in names)
            self._mount("overlay", self._inside(folder), 0, f"{paths},userxattr,index=off,volatile")
        except OSError:
            return False
        finally:
            for handle in handles:
                os.close(handle)
        self._layers[folder] = changes
        return True

    def _is_covered(self, folder: Path) -> bool:
        is_writable = not os.statvfs(self._inside(folder)).f_flag & os.ST_RDONLY
        return is_writable and any(map(folder.is_relative_to, self._layers))

    def _bind_read_only(self, path: Path) -> None:
        self._mount(path, self._inside(path), _BIND | _RECURSIVE)
        wanted = (ctypes.c_uint64 * 4)(_READ_ONLY, 0, 0, 0)
        numbers = [ctypes.c_long(n) for n in (_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, 32)]
        target = os.fsencode(self._inside(path))
        self._check(self._libc.syscall(*numbers[:2], target, numbers[2], wanted, numbers[3]))

    def _inside(self, path: Path) -> Path:
        return self._root / path.relative_to(ROOT)

    def _mount(self, source: Path | str | None, at: Path, flags: int, options: str = "") -> None:
        kind = b"overlay" if options else None
        names = (source and os.fsencode(source), os.fsencode(at), kind)
        self._check(self._libc.mount(*names, ctypes.c_ulong(flags), options.encode() or None))

    def _check(self, result: int) -> None:
        if result:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _mount_points() -> dict[Path, str]:
    """Each with its kind of file system."""
    points = {}
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, escaped, kind = line.split(b" ")[:3]
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
        points[Path(os.fsdecode(point))] = kind.decode()
    return points


def _owned_top(folder: Path) -> Path:
    """The highest folder from which the user owns each one down to `folder`."""
    with suppress(OSError):
        for parent in folder.parents[:-1]:
            if (parent.stat().st_uid, parent.stat().st_gid) != (os.geteuid(), os.getegid()):
                break
            folder = parent
    return folder


if __name__ == "__main__":
    enter(Path(sys.argv[1]), Path(sys.argv[2]))
    os.execvp(sys.argv[3], sys.argv[3:])
