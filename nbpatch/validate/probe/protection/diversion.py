"""Send the notebook's writes to the mirror, and let it read back what it wrote."""

from __future__ import annotations

import functools
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from ..hooks import on_import, rebind, replace, wrap_on_import
from .listing import MirroredEntry, MirroredListing
from .mirror import Mirror
from .path_arguments import (
    BY_FLAGS,
    BY_MODE,
    EDIT,
    ENTER,
    FILE_CLASSES,
    PATH_ARGUMENTS,
    READ,
    REPLACE,
    PathArguments,
    use_of_flags,
    use_of_mode,
)

# The keyword that may give the folder, for each keyword of a path.
_FOLDER_HANDLES = {"path": "dir_fd", "src": "src_dir_fd", "dst": "dst_dir_fd"}


class Diversion:
    def __init__(self, mirror: Mirror, on_change: Callable[[Path], None]) -> None:
        self._mirror = mirror
        self._on_change = on_change
        self._thread = threading.local()
        self._lock = threading.RLock()
        if os.name == "posix":
            os.register_at_fork(after_in_child=self._renew_lock)

    def install(self) -> None:
        real_open = open
        for target, paths in PATH_ARGUMENTS.items():
            wrap_on_import(target, functools.partial(self._call, paths))
        # io, tarfile and IPython, among others, have their own names for it.
        rebind(real_open, open)
        for module, _, name in (target.partition(":") for target in FILE_CLASSES):
            on_import(module, functools.partial(self._replace_class, name))
        wrap_on_import("os:lstat", self._lstat)
        wrap_on_import("os:scandir", self._scandir)
        wrap_on_import("shutil:rmtree", self._rmtree)
        for name in (
            "remove",
            "unlink",
            "rename",
            "replace",
            "mkdir",
            "rmdir",
            "truncate",
            "chmod",
        ):
            replace(sys.modules[os.name], name, getattr(os, name))  # where pickle looks for it
        # shutil asks these sets what a function supports, by the function's identity.
        for supported in (os.supports_follow_symlinks, os.supports_dir_fd, os.supports_fd):
            supported |= {getattr(os, function.__name__) for function in supported}

    def cover_imports(self) -> None:
        """The import system has its own names for these. It is slower for being diverted."""
        replace(sys.modules[os.name], "stat", os.stat)
        replace(sys.modules["_io"], "open", open)

    def _replace_class(self, name: str, module: ModuleType) -> None:
        native, divert = getattr(module, name), self.divert

        class PassesForNative(type(native)):  # type: ignore[misc]
            def __instancecheck__(cls, value: object) -> bool:
                return issubclass(type(value), native if cls is Diverted else cls)

        class Diverted(native, metaclass=PassesForNative):  # type: ignore[misc,valid-type]
            def __new__(cls, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
                if cls is not Diverted:
                    return super().__new__(cls, file, mode, *args, **kwargs)
                return native(divert(file, use_of_mode(mode)), mode, *args, **kwargs)

        replace(module, name, Diverted)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    @property
    def _suspended(self) -> bool:
        return getattr(self._thread, "suspended", False)

    @contextmanager
    def _suspend(self) -> Iterator[None]:
        before, self._thread.suspended = self._suspended, True
        try:
            yield
        finally:
            self._thread.suspended = before

    def divert(self, path: Any, use: str) -> Any:
        if self._suspended or not isinstance(path, str | bytes | os.PathLike):
            return path
        text = os.fsdecode(path)
        if not text or text.startswith((":memory:", "file::memory:")):
            return path
        if text.startswith("file:"):  # as SQLite and pyarrow take
            address = urlsplit(text)
            use = READ if "mode=ro" in address.query or "mode=memory" in address.query else use
            twin = self.divert(unquote(address.path), use)
            return f"file:{quote(twin)}{'?' * bool(address.query)}{address.query}"
        if "://" in text:
            return path
        if use == READ and not os.path.isabs(text):  # noqa: PTH117 - the hot path of data loading
            return path
        with self._suspend():
            real = self._mirror.real(text)
            if real is None:
                return path
            twin = self._twin(real, use)
        if twin == real:
            return path
        return os.fsencode(twin) if isinstance(path, bytes) else str(twin)

    def _twin(self, real: Path, use: str) -> Path:
        if use == READ:
            return self._mirror.for_reading(real)
        with self._lock:
            if use == ENTER:
                self._mirror.open_up(real)
                return self._mirror.twin(real)
            if use == REPLACE:
                twin = self._mirror.for_replacing(real)
            else:
                twin = self._mirror.for_writing(real, keep_content=use == EDIT)
        if not twin.is_dir():
            self._on_change(real)
        return twin

    def _call(
        self,
        paths: PathArguments,
        function: Callable[..., Any],
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if self._suspended:
            return function(*args, **kwargs)
        given = list(args)
        for position, keyword, use in paths:
            following = args[position + 1] if len(args) > position + 1 else None
            if use == BY_MODE:
                use = use_of_mode(kwargs.get("mode", following) or "r")
            elif use == BY_FLAGS:
                use = use_of_flags(kwargs.get("flags", following) or 0)
            path = given[position] if position < len(given) else kwargs.get(keyword)
            handle = kwargs.pop(_FOLDER_HANDLES.get(keyword, ""), None)
            if handle is not None and path is not None:
                path = Path(_folder_of(handle), os.fsdecode(path))
            if position < len(given):
                given[position] = self.divert(path, use)
            elif keyword in kwargs:
                kwargs[keyword] = self.divert(path, use)
        if kwargs.get("follow_symlinks") is False and function.__name__ == "stat" and given:
            return os.lstat(given[0])
        return function(*given, **kwargs)

    def _lstat(self, lstat: Callable[..., os.stat_result], path: Any, **kwargs: Any) -> Any:
        """The mirror's links pass for what they link to, so that walks go through them."""
        if self._suspended or kwargs.get("dir_fd") is not None:
            return lstat(path, **kwargs)
        path = self.divert(path, READ)
        found = lstat(path)
        if stat.S_ISLNK(found.st_mode):
            with self._suspend():
                link = Path(os.fsdecode(path))
                if link.parent.resolve().is_relative_to(self._mirror.root):
                    target = link.readlink()
                    if target.is_absolute() and not target.is_relative_to(self._mirror.root):
                        return lstat(target)
        return found

    def _scandir(self, scandir: Callable[..., Any], path: Any = None) -> Any:
        if self._suspended or isinstance(path, int):
            return scandir(path)
        folder = "." if path is None else os.fspath(path)
        twin = self.divert(folder, READ)
        with self._suspend():
            mirrored = Path(os.fsdecode(twin)).resolve().is_relative_to(self._mirror.root)
        if not mirrored:
            return scandir(folder)
        with scandir(twin) as entries:
            return MirroredListing([MirroredEntry(folder, entry.name) for entry in entries])

    def _rmtree(self, rmtree: Callable[..., None], path: Any, *args: Any, **kwargs: Any) -> None:
        twin = self.divert(path, REPLACE)
        with self._suspend():
            link = Path(os.fsdecode(twin))
            if twin is not path and link.is_symlink() and link.is_dir():
                link.unlink()
            else:
                rmtree(twin, *args, **kwargs)


def _folder_of(handle: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(handle, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{handle}")  # noqa: PTH115
