"""The record of a run: one JSON object a line, written at once so that a crash loses nothing."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

VERSION = 1
Listener = Callable[[dict[str, Any]], None]


class Log:
    """Appends to a file that several processes may share, or hands each event to a listener."""

    def __init__(self, target: Path | Listener) -> None:
        self._emit = _appender(target) if isinstance(target, Path) else target
        self._process = os.getpid()
        self._origin: dict[str, int] = {}
        self._written: set[str] = set()
        self._guard = _Guard(self)
        self.write("start", version=VERSION)

    @property
    def in_kernel(self) -> bool:
        """False in a forked child that has not joined the record, such as a DataLoader's worker."""
        return os.getpid() == self._process

    def leave(self) -> None:
        """Write as a child that is not on record, until it joins."""
        self._process = 0

    def join(self, rank: int, ranks: int) -> None:
        """From here on, write as a process of its own, which is one of `ranks` that train."""
        self._process = os.getpid()
        self._origin = {"process": self._process}
        self.write("rank", rank=rank, ranks=ranks)

    def write(self, event: str, **fields: Any) -> None:
        self._emit({"event": event, **fields, **self._origin})

    def write_once(self, event: str, **fields: Any) -> None:
        key = repr((event, fields))
        if key not in self._written:
            self._written.add(key)
            self.write(event, **fields)

    def guard(self) -> _Guard:
        """Keeps a failure of the probe out of the notebook, and puts it on record instead."""
        return self._guard


class _Guard:
    """A generator would take several times as long, and each step enters it often."""

    def __init__(self, log: Log) -> None:
        self._log = log

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            self._log.write_once("probe-error", message=f"{type(error).__name__}: {error}")
        return isinstance(error, Exception)


def _appender(path: Path) -> Listener:
    # Unbuffered, so that a line is one write, which no other process can split.
    file = path.open("ab", buffering=0)

    def append(event: dict[str, Any]) -> None:
        file.write(json.dumps(event).encode() + b"\n")

    return append
