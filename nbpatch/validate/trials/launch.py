"""Start a process for each trial: forked from a warm parent where that is safe, else afresh."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.execute import START
from nbpatch.validate.kernel import (
    check_installed,
    how_to_install,
    kernel_environment,
    kernel_spec,
    last_words,
)

POLL_SECONDS = 0.02
# On macOS, system libraries that torch loads crash a forked child. Windows has no fork.
CAN_FORK = sys.platform == "linux"
_SECONDS_TO_END = 5


@dataclass(frozen=True)
class Process:
    pid: int
    exit_code: Callable[[], int | None]


class Launcher:
    def __init__(self, kernel: str | None, scratch: Path) -> None:
        check_installed(kernel)
        self._kernel, self._scratch = kernel, scratch
        self._python, variables = _python_of(kernel)
        self._environment = {
            **kernel_environment(scratch),
            **variables,
            "MPLBACKEND": "agg",
            # Else a library that asks for a GPU as it is imported would spoil CUDA for the forks.
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
        }
        self._server: subprocess.Popen[bytes] | None = None
        self._started: list[subprocess.Popen[bytes]] = []

    def warm_up(self, imports: Sequence[str], deadline: float) -> None:
        """Start the warm parent, and wait for its imports."""
        request, ready = self._scratch / "server.json", self._scratch / "ready"
        request.write_text(json.dumps({"imports": list(imports)}), encoding="utf-8")
        server = self._spawn("serve", request)
        while not ready.exists() and server.poll() is None:
            if time.monotonic() > deadline:
                raise NbpatchError("the notebook's imports did not end in time. Raise --timeout.")
            time.sleep(POLL_SECONDS)
        if server.returncode:
            raise self.failure_to_start(server.returncode, self._scratch)
        self._server = server if ready.exists() else None

    def failure_to_start(self, exit_code: int, scratch: Path) -> NbpatchError:
        if (refusal := scratch / "refusal").exists():
            return NbpatchError(f"cannot prepare the run: {refusal.read_text(encoding='utf-8')}.")
        words = last_words(exit_code, scratch / "errors.log")
        return NbpatchError(f"the kernel did not start ({words}). {how_to_install(self._kernel)}")

    def start(self, request: Path) -> Process:
        server = self._server
        if server and server.stdin:
            with suppress(BrokenPipeError):
                server.stdin.write(os.fsencode(request) + b"\n")
            while server.poll() is None:
                if pid := _number(request.with_name("pid")):
                    return Process(pid, partial(_exit_code, request, server))
                time.sleep(POLL_SECONDS / 10)
        process = self._spawn("run", request)
        return Process(process.pid, process.poll)

    def close(self) -> None:
        for process in self._started:
            if process.stdin:
                process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_END if process is self._server else 0)
            process.kill()
            process.wait()

    def _spawn(self, mode: str, request: Path) -> subprocess.Popen[bytes]:
        with request.with_name("errors.log").open("wb") as errors:
            try:
                process = subprocess.Popen(
                    [*self._python, str(START), mode, str(request)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    cwd=request.parent,
                    env=self._environment,
                    start_new_session=True,
                )
            except OSError as error:
                why = f"cannot start the kernel {self._kernel}: {error.strerror}."
                raise NbpatchError(why) from None
        self._started.append(process)
        return process


def _python_of(kernel: str | None) -> tuple[list[str], dict[str, str]]:
    """The command that starts the kernel's Python, and the variables that its spec sets."""
    if kernel is None:
        return [sys.executable], {}
    spec = kernel_spec(kernel)
    command: list[str] = list(spec.argv)
    pythons = [n for n, word in enumerate(command) if Path(word).name.lower().startswith("python")]
    if "-m" not in command and not pythons:
        raise NbpatchError(
            f"cannot tell which Python the kernel {kernel} runs. Give --kernel its path."
        )
    command = command[: command.index("-m") if "-m" in command else pythons[0] + 1]
    if command[0] in ("python", "python3"):  # Jupyter's way of naming its own
        command[0] = sys.executable
    return command, {name: os.path.expandvars(value) for name, value in spec.env.items()}


def _exit_code(request: Path, server: subprocess.Popen[bytes]) -> int | None:
    code = _number(request.with_name("exit"))
    return server.poll() if code is None else code


def _number(path: Path) -> int | None:
    return int(path.read_text()) if path.exists() else None
