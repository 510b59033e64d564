"""Set the probe up in a kernel, and follow its cells."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from .children import Inheritance
from .hooks import wrap
from .launchers import Launch, under_torchrun
from .log import Log
from .process import ProbedProcess, seed_all
from .protection.files import ProtectedFiles
from .ranks import adopt_orphans
from .settings import ProbeSettings
from .source import UserCode
from .trackers import switch_off_trackers

_WRITES_A_FILE = re.compile(r"%%(?:writefile|file)[ \t]+(.+)")
# How a script fails that reads what torchrun would have set.
_NEEDS_A_LAUNCHER = re.compile(
    r"^'(RANK|LOCAL_RANK|WORLD_SIZE)'$|variable (RANK|WORLD_SIZE) expected"
)
_PROCESSES_ON_A_CPU = 2


class Session(ProbedProcess):
    def __init__(self, shell: Any, settings: ProbeSettings) -> None:
        """Build it before the process has a second thread, or it cannot enter an overlay."""
        scratch, log = Path(settings.scratch), Log(settings.record)
        files = ProtectedFiles(scratch, Path(settings.folder), log)
        files.protect(may_install=settings.allow_shell)
        for name, content in settings.files.items():
            files.provide(Path(name), content.encode("latin-1"), name.endswith(".py"))
        if settings.synchronous:  # so that a device's error is raised by the line that caused it
            os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        _choose_device(settings.device)
        super().__init__(settings, files, UserCode(files.folders), log, os.getpid())
        self.shell = shell
        self.children = Inheritance(settings)
        self.children.install()
        self._tolerates_errors = False
        adopt_orphans()
        switch_off_trackers(scratch, self.code, log)
        self._recorder.install()
        self.install(shell)
        wrap(shell.compile, "cache", self._name_cell)
        wrap(shell, "showtraceback", self._show_traceback)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        seed_all(settings.seed)

    def begin_cell(self, number: int, line_offset: int, tolerates_errors: bool) -> None:
        self.code.cell, self.code.line_offset = number, line_offset
        self._tolerates_errors = tolerates_errors

    def run_script(self, name: str, source: str) -> None:
        """Run as `python NAME` would, or as torchrun would if it needs that."""
        path = Path(name).absolute()
        self.files.provide(Path(self.settings.folder, name), source.encode())
        self.code.add_cell(str(path))
        self.children.add_cell(path, self.code.cell, 0)
        processes = self.settings.processes
        if not processes:
            sys.argv = [name]
            vars(sys).pop("ps1", None)  # by which Lightning would take it for a notebook
            self.shell.user_ns["__file__"] = str(path)
            try:
                exec(compile(source, str(path), "exec", dont_inherit=True), self.shell.user_ns)
                return
            except (KeyError, ValueError) as error:
                if self.optimizers.clock or not _NEEDS_A_LAUNCHER.search(str(error)):
                    raise
            processes = torch.cuda.device_count() or _PROCESSES_ON_A_CPU
        self.shell_lines.launch(under_torchrun(name, processes))

    def _environment(self, launch: Launch) -> dict[str, str]:
        return self.children.added_to(launch.environment)

    def _name_cell(self, cache: Callable[..., str], /, *args: Any, **kwargs: Any) -> str:
        filename = cache(*args, **kwargs)
        if __package__ not in str(args[0]):
            self.code.add_cell(filename)
        return filename

    def _before_cell(self, cell: Any) -> None:
        if header := _WRITES_A_FILE.match(cell.raw_cell):
            with suppress(ValueError):  # an open quote, or options such as --append
                (name,) = shlex.split(header[1])
                path, offset = Path(name).expanduser().absolute(), self.code.line_offset + 1
                self.children.add_cell(path, self.code.cell, offset)

    def _after_cell(self, result: Any) -> None:
        self._recorder.flush()
        if error := result and (result.error_before_exec or result.error_in_exec):
            self._end_by(error)

    def _show_traceback(self, show: Any, exception: Any = None, *args: Any, **kwargs: Any) -> None:
        """Magics such as %run show an error and carry on."""
        if error := (exception or sys.exc_info())[1]:
            self._end_by(error)

    def _end_by(self, error: BaseException) -> None:
        if self._tolerates_errors:
            return
        if isinstance(error, SystemExit) and not error.code:
            self.stop("finished")
        self.fail(error)


def _choose_device(device: str) -> None:
    """The notebook picks its device from those that torch can see."""
    kind, _, index = device.partition(":")
    if kind in ("cpu", "mps"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif index:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        chosen = visible.split(",")[int(index) :][:1] if visible is not None else [index]
        os.environ["CUDA_VISIBLE_DEVICES"] = "".join(chosen)
    if kind == "cpu" and torch.backends.mps.is_available():
        wrap(torch.backends.mps, "is_available", lambda _: False)
    available: dict[str, Callable[[], bool]] = {
        # Counting does not start CUDA, which would keep notebook_launcher from forking.
        "cuda": lambda: torch.cuda.device_count() > 0,
        "mps": torch.backends.mps.is_available,
    }
    if kind in available and not available[kind]():
        raise LookupError(f"torch {torch.__version__} in the kernel finds no {device} device")
