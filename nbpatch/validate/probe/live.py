"""The probe in a user's own kernel: it only records, and leaves everything as it was."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .hooks import removable, wrap
from .log import Listener, Log
from .settings import ProbeSettings
from .source import UserCode
from .training import Recorder


@dataclass(frozen=True)
class LiveProbe:
    code: UserCode
    log: Log


@contextmanager
def watching(
    shell: Any,
    on_event: Listener,
    *,
    cell: int,
    line_offset: int = 0,
    number_of: Callable[[str], int | None] = lambda source: None,
) -> Iterator[LiveProbe]:
    """Record the code that `shell` runs within the block, as `cell`. No `end` event is sent.

    `number_of` gives the number of an earlier cell from its source. Where it gives none, the
    cell's execution count stands in.
    """
    folder = Path.cwd()
    code, log = UserCode((folder,)), Log(on_event)
    before_version_8 = dict.fromkeys(getattr(linecache, "_ipython_cache", ()), cell)
    for filename, count in getattr(shell.compile, "_filename_map", before_version_8).items():
        code.cell = number_of("".join(linecache.getlines(filename))) or count
        code.add_cell(filename)
    code.cell, code.line_offset = cell, line_offset

    def name_cell(cache: Callable[..., str], /, *args: Any, **kwargs: Any) -> str:
        filename = cache(*args, **kwargs)
        code.add_cell(filename)
        return filename

    settings = ProbeSettings(scratch="", folder=str(folder), steps=None)
    recorder = Recorder(settings, code, log, stop=lambda reason: None)
    with removable():
        wrap(shell.compile, "cache", name_cell)
        recorder.install()
        with log.guard():
            recorder.adopt_existing()
        try:
            yield LiveProbe(code, log)
        finally:
            recorder.finish()
