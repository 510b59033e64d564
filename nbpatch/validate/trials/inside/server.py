"""Import the heavy libraries once, and fork a process for each trial.

Each line of standard input names a trial's request. The answers are files beside the request:
`pid` once the trial runs, and `exit` once it has ended. When the input closes, all is killed.
"""

from __future__ import annotations

import gc
import json
import os
import select
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .shell import make_shell

_SECONDS_BETWEEN_LOOKS = 0.05


def serve(request: Path) -> None:
    """Ends without `ready` if an import has started CUDA, which no forked process could use."""
    make_shell()
    _import(json.loads(request.read_bytes())["imports"])
    if _has_touched_cuda():
        return
    gc.freeze()  # or each trial's first collection would copy all these pages
    _publish(request.with_name("ready"), 1)
    running: dict[int, Path] = {}
    unfinished = b""
    while True:
        if select.select([0], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
            if not (received := os.read(0, 1 << 16)):
                break
            *lines, unfinished = (unfinished + received).split(b"\n")
            for trial in map(Path, map(os.fsdecode, lines)):
                running[_fork(trial)] = trial
        for pid in list(running):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                _publish(running.pop(pid).with_name("exit"), os.waitstatus_to_exitcode(status))
    for pid in running:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def run_alone(request: Path) -> NoReturn:
    """One trial in a fresh process, which ends when its standard input closes."""
    lifeline = os.dup(0)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    _run(request, threading.Thread(target=watch, daemon=True))


def _import(statements: list[str]) -> None:
    import torch._dynamo  # noqa: F401  # every optimizer loads it

    from . import cells, scoring  # noqa: F401

    for statement in statements:
        with suppress(Exception):  # the trial will meet the same error, and report it
            exec(statement, {})


def _has_touched_cuda() -> bool:
    """Only a forked process can tell, since merely counting the devices may be enough."""
    if not (pid := os.fork()):
        os._exit(int(sys.modules["torch"].cuda._is_in_bad_fork()))
    return os.waitpid(pid, 0)[1] != 0


def _fork(request: Path) -> int:
    if not (pid := os.fork()):
        os.setsid()
        _run(request)
    _publish(request.with_name("pid"), pid)
    return pid


def _run(request: Path, watcher: threading.Thread | None = None) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(request.with_name("errors.log"), os.O_WRONLY | os.O_CREAT), 2)
        from .cells import run_trial

        run_trial(make_shell(), json.loads(request.read_bytes()), watcher)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    os._exit(1)


def _publish(path: Path, number: int) -> None:
    with suppress(FileNotFoundError):  # the trial's folder is gone once its result is read
        draft = path.with_suffix(".new")
        draft.write_text(str(number))
        draft.replace(path)
