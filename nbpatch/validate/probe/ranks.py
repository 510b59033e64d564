"""A process's part in a job of several: its rank, its end, and its tie to the kernel."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

SECONDS_FOR_THE_OTHERS = 20
_SECONDS_BETWEEN_LOOKS = 0.05
_SUBREAPER = 36


def rank_in_job() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, if it is in a process group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def is_pool_worker() -> bool:
    """Started by multiprocessing or joblib, as a DataLoader's worker is."""
    return any(word == "--multiprocessing-fork" or ".loky." in word for word in sys.orig_argv)


def on_record(record: Path) -> tuple[int, int, int]:
    """How many steps, optimizers and runs the leading processes have recorded so far."""
    followers, steps, optimizers, runs = set(), 0, 0, 0
    for event in _events(record):
        if event["event"] == "rank" and event["rank"]:
            followers.add(event.get("process"))
        elif event.get("process") not in followers:
            steps += event["event"] == "step"
            if event["event"] == "optimizer":
                optimizers, runs = max(optimizers, event["number"]), max(runs, event["run"])
    return steps, optimizers, runs


def _events(record: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in record.read_bytes().split(b"\n")[:-1]]


def wait_for_the_others(scratch: Path, rank: int, ranks: int) -> None:
    """So that the record holds the last steps of each. One may be stuck, waiting for this one."""
    (scratch / f"stopped-{rank}").touch()
    deadline = time.monotonic() + SECONDS_FOR_THE_OTHERS
    while len(list(scratch.glob("stopped-*"))) < ranks and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def end_with(kernel: int) -> None:
    """Exit when the kernel has gone, even if nobody is left to kill this process."""

    def watch() -> None:
        with suppress(ProcessLookupError):
            while True:
                os.kill(kernel, 0)
                time.sleep(10 * _SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def adopt_orphans() -> None:
    """A process whose parent has ended stays this one's descendant, and so can be found."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
