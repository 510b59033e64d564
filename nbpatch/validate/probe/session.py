"""Set the probe up in a kernel, follow its cells, and bring the record to an end."""

from __future__ import annotations

import os
import random
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from . import stand_in
from .files import divert_files
from .hooks import wrap, wrap_on_import
from .log import Log
from .outside import skip_shell, switch_off_trackers
from .settings import ProbeSettings
from .source import UserCode
from .training import Recorder

MAX_MESSAGE = 2000


class Session:
    def __init__(self, shell: Any, settings: ProbeSettings) -> None:
        self.shell = shell
        self.log = Log(settings.record)
        # Called as the run ends, before the record does.
        self.at_end: list[Callable[[], None]] = []
        self._tolerates_errors = False
        scratch, folder = Path(settings.scratch), Path(settings.folder)
        if settings.synchronous:  # so that a device's error is raised by the line that caused it
            os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        _choose_device(settings.device)
        mirror = divert_files(scratch, folder, self.log)
        self._mirror_root = str(mirror.root)
        self.code = UserCode((mirror.twin(folder), folder))
        self._recorder = Recorder(settings, self.code, self.log, self.stop)
        self._recorder.install()
        self._recorder.survey.warnings.unsilence()
        self.optimizers = self._recorder.survey.optimizers
        switch_off_trackers(scratch, self.code, self.log)
        if not settings.allow_shell:
            skip_shell(shell, self.code, self.log)
        if settings.stand_in:
            stand_in.install(settings.stand_in, self.code, self.log)
        wrap(shell.compile, "cache", self._name_cell)
        wrap(shell, "showtraceback", self._show_traceback)
        shell.events.register("post_run_cell", self._after_cell)
        _seed(settings.seed)

    def begin_cell(self, number: int, line_offset: int, tolerates_errors: bool) -> None:
        self.code.cell, self.code.line_offset = number, line_offset
        self._tolerates_errors = tolerates_errors

    def run_script(self, name: str, source: str) -> None:
        """Run as `python NAME` would. The file that it writes is the mirror's."""
        path = Path(name).absolute()
        path.unlink(missing_ok=True)
        path.write_text(source, encoding="utf-8")
        self.code.add_cell(str(path))
        sys.argv = [name]
        self.shell.user_ns["__file__"] = str(path)
        exec(compile(source, str(path), "exec", dont_inherit=True), self.shell.user_ns)

    def stop(self, reason: str) -> None:
        """End the record, and wait to be killed: an exception could be caught by the notebook."""
        self._recorder.finish()
        while self.at_end:
            with self.log.guard():
                self.at_end.pop(0)()
        self.log.write("end", reason=reason)
        threading.Event().wait()

    def _name_cell(self, cache: Callable[..., str], /, *args: Any, **kwargs: Any) -> str:
        filename = cache(*args, **kwargs)
        if __package__ not in str(args[0]):
            self.code.add_cell(filename)
        return filename

    def _after_cell(self, result: Any) -> None:
        if error := result and (result.error_before_exec or result.error_in_exec):
            self._fail(error)

    def _show_traceback(self, show: Any, exception: Any = None, *args: Any, **kwargs: Any) -> None:
        """Magics such as %run show an error and carry on."""
        if error := (exception or sys.exc_info())[1]:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if self._tolerates_errors:
            return
        if isinstance(error, SystemExit) and not error.code:
            self.stop("finished")
        lines = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            lines.append((error.filename, error.lineno or 1))
        places = [self.code.place(name, line) for name, line in lines if self.code.owns(name)]
        causes: list[BaseException] = [error]
        while (cause := causes[-1].__cause__) and cause not in causes:
            causes.append(cause)
        self.log.write(
            "error",
            name=type(error).__name__,
            kinds=sorted({kind.__name__ for cause in causes for kind in type(cause).__mro__}),
            message=str(error).replace(self._mirror_root, "")[:MAX_MESSAGE],
            module=getattr(error, "name", None) if isinstance(error, ImportError) else None,
            function=_torch_function(error),
            place=places[-1] if places else {"cell": self.code.cell, "line": 1},
        )
        self.stop("error")


def _torch_function(error: BaseException) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_torch = frames and frames[-1].f_globals.get("__name__") == "torch.nn.functional"
    return frames[-1].f_code.co_name if is_torch else ""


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
    available: dict[str, Callable[[], bool]]
    available = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available}
    if kind in available and not available[kind]():
        raise LookupError(f"torch {torch.__version__} in the kernel finds no {device} device")


def _seed(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)
        wrap_on_import("numpy.random:default_rng", _seeded_generators(seed))


def _seeded_generators(seed: int) -> Callable[..., Any]:
    seeds = random.Random(seed)

    def make(default_rng: Callable[[Any], Any], seed: Any = None) -> Any:
        return default_rng(seeds.getrandbits(64) if seed is None else seed)

    return make
