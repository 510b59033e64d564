"""The probe in one process of a run, be that the kernel or a rank that it started."""

from __future__ import annotations

import multiprocessing.util
import os
import random
import re
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from . import ranks, stand_in
from .hooks import wrap, wrap_on_import
from .launchers import Launch
from .log import Log
from .protection.files import ProtectedFiles
from .settings import ProbeSettings
from .shell_lines import ShellLines
from .source import UserCode
from .training import Recorder

MAX_MESSAGE = 2000
_LAST_LINES = 12
_ASSERTION = re.compile(rb"Assertion `([^`\n]{1,300})` failed")
_SECONDS_FOR_OUTPUT = 0.3


class ProbedProcess:
    def __init__(
        self, settings: ProbeSettings, files: ProtectedFiles, code: UserCode, log: Log, kernel: int
    ) -> None:
        self.settings, self.files, self.code, self.log = settings, files, code, log
        # Called as the run ends, before the record does.
        self.at_end: list[Callable[[], None]] = []
        self.shell_lines = ShellLines(code, log, self.launch)
        self._recorder = Recorder(settings, code, log, self.stop)
        self._recorder.is_recorded = self._is_recorded
        self.optimizers = self._recorder.survey.optimizers
        self._kernel = kernel
        # The process that may train with no process group. Its forks are workers, or else ranks.
        self._main: int | None = os.getpid()
        self._job: tuple[int, int] | None = None
        self._has_joined = Path(settings.scratch, "joined")

    def install(self, shell: Any = None) -> None:
        self._recorder.survey.warnings.unsilence()
        if not self.settings.allow_shell:
            self.shell_lines.install(shell)
        if self.settings.stand_in:
            stand_in.install(self.settings.stand_in, self.code, self.log)

    def install_in_child(self) -> None:
        """Launchers and workers import torch too, so the recorder may wait for an optimizer."""
        self.install()
        if ranks.is_pool_worker():
            self._main = None
        else:
            seed_all(
                self.settings.seed + int(os.environ.get("RANK", os.environ.get("LOCAL_RANK", 0)))
            )
            wrap(sys, "excepthook", self._uncaught)
        if self._main and "LOCAL_RANK" in os.environ:
            self._recorder.install()
            return
        waiting = [self._recorder]

        def create(init: Callable[..., None], optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
            init(optimizer, *args, **kwargs)
            if waiting:
                waiting.pop().install()
                self._recorder.follow(optimizer)

        wrap(torch.optim.Optimizer, "__init__", create)

    def _is_recorded(self) -> bool:
        """A process joins the record when it first trains, if it is a rank or a launched script."""
        recorder = self._recorder
        if self.log.in_kernel and not (recorder.has_idle_optimizer or recorder.survey.is_due):
            return True  # in the midst of a run
        if self._job is None or not self.log.in_kernel:
            job = ranks.rank_in_job()
            if not self.log.in_kernel and (job or os.getpid() == self._main):
                self._join(job or (0, 1))
            elif job and self.log.in_kernel:  # the kernel is rank 0, as under Lightning's DDP
                self._job = job
                self.log.write("rank", rank=job[0], ranks=job[1])
                self._recorder.survey.has_replicas = job[1] > 1
        if self.log.in_kernel and self._recorder.has_idle_optimizer and self._is_leader:
            self._catch_up()
        return self.log.in_kernel

    def _join(self, job: tuple[int, int]) -> None:
        self._job = job
        self.log.join(*job)
        self._recorder.survey.has_replicas = job[1] > 1
        if self._is_leader:
            self._recorder.continue_from(*ranks.on_record(self.settings.record))
            self._has_joined.touch()
        ranks.end_with(self._kernel)
        # Unlike atexit, this also runs at the end of a process of multiprocessing's.
        multiprocessing.util.Finalize(None, self._recorder.finish, exitpriority=0)

    def _catch_up(self) -> None:
        """Number the kernel's own training on from that of a job which ran before it."""
        if os.getpid() == self._kernel and self._has_joined.exists():
            self._has_joined.unlink()
            self._recorder.continue_from(*ranks.on_record(self.settings.record))

    @property
    def _is_leader(self) -> bool:
        return self._job is None or self._job[0] == 0

    def launch(self, launch: Launch) -> None:
        """Wait for it. If a rank reaches the budget or fails, that rank ends the record."""
        environment = self._environment(launch)
        if sys.platform == "linux":
            environment.setdefault("GLOO_SOCKET_IFNAME", "lo")
        with Path(self.settings.scratch, "launch.log").open("w+b") as output:
            command = [sys.executable, *launch.arguments]
            streams: dict[str, Any] = {
                "stdin": subprocess.DEVNULL,
                "stdout": output,
                "stderr": output,
            }
            if code := subprocess.call(command, cwd=launch.folder, env=environment, **streams):
                output.seek(max(0, output.tell() - MAX_MESSAGE // 2))
                lines = output.read().decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
                raise ChildProcessError("\n".join([f"the launch ended with code {code}:", *lines]))

    def _environment(self, launch: Launch) -> dict[str, str]:
        return dict(launch.environment)

    def stop(self, reason: str) -> None:
        """End the record, and wait to be killed: an exception could be caught by the notebook."""
        self._recorder.finish()
        if self._job and reason not in ("error", "finished"):
            ranks.wait_for_the_others(Path(self.settings.scratch), *self._job)
            if not self._is_leader:
                if reason == "budget":
                    threading.Event().wait()
                time.sleep(ranks.SECONDS_FOR_THE_OTHERS)  # for rank 0 to end the record, if it can
        while self.at_end:
            with self.log.guard():
                self.at_end.pop(0)()
        with self.log.guard():
            self.files.list_changes()
        self.log.write("end", reason=reason)
        threading.Event().wait()

    def _uncaught(
        self, show: Callable[..., None], kind: Any, error: BaseException, at: Any
    ) -> None:
        """A library's helper process may fail without harm, so only the user's code counts."""
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(at))
        if any(map(self.code.owns, files)) or isinstance(error, SyntaxError):
            self.fail(error)
        show(kind, error, at)

    def fail(self, error: BaseException) -> None:
        lines = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            lines.append((error.filename, error.lineno or 1))
        places = [self.code.place(name, line) for name, line in lines if self.code.owns(name)]
        causes: list[BaseException] = [error]
        while (cause := causes[-1].__cause__) and cause not in causes:
            causes.append(cause)
        message = str(error).replace(self.files.hidden, "")
        self.log.write(
            "error",
            name=type(error).__name__,
            kinds=sorted({kind.__name__ for cause in causes for kind in type(cause).__mro__}),
            message=message[:MAX_MESSAGE],
            module=getattr(error, "name", None) if isinstance(error, ImportError) else None,
            function=_torch_function(error),
            assertion=self._failed_assertion() if "device-side assert" in message else "",
            place=places[-1] if places else {"cell": self.code.cell, "line": 1},
        )
        self.stop("error")

    def _failed_assertion(self) -> str:
        """The driver prints it to the process's output, which a thread may still be copying."""
        time.sleep(_SECONDS_FOR_OUTPUT)
        outputs = (file.read_bytes() for file in Path(self.settings.scratch).glob("*.log"))
        found = _ASSERTION.search(b"".join(outputs))
        return found[1].decode(errors="replace") if found else ""


def _torch_function(error: BaseException) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_torch = frames and frames[-1].f_globals.get("__name__") == "torch.nn.functional"
    return frames[-1].f_code.co_name if is_torch else ""


def seed_all(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
        wrap_on_import("numpy.random:default_rng", _seeded_generators(seed))


def _seeded_generators(seed: int) -> Callable[..., Any]:
    seeds = random.Random(seed)

    def make(default_rng: Callable[[Any], Any], seed: Any = None) -> Any:
        return default_rng(seeds.getrandbits(64) if seed is None else seed)

    return make
