"""Do something on another core, in a process that is killed once it is no longer wanted."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def has_spare_core() -> bool:
    """False where a fork would be unsafe, or no quicker."""
    has_cores = sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1
    return has_cores and threading.active_count() == 1


@contextmanager
def forked(action: Callable[[], None]) -> Iterator[None]:
    """Runs `action` in a process that ends with the block; or not at all, if none starts."""
    child = None
    with suppress(OSError):
        child = os.fork()
    if child == 0:
        try:
            action()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        with suppress(OSError):
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
