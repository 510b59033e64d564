"""Skip the notebook's shell lines and commands, but for those that launch its training."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .hooks import wrap
from .launchers import Launch, launches_in
from .log import Log
from .source import UserCode, called_by_user

INSTALL_MAGICS = ("pip", "conda", "mamba", "micromamba", "uv")
SHELL_MAGICS = ("bash", "sh")
SCRIPT_MAGICS = ("script", "perl", "ruby", "python", "python2", "python3", "pypy")
_PLAIN_MKDIR = re.compile(r"mkdir(?: +-[pv]+)*((?: +[\w./][\w./-]*)+)")
_CALLED_THROUGH = ("os", "subprocess")


class ShellLines:
    def __init__(self, code: UserCode, log: Log, launch: Callable[[Launch], None]) -> None:
        self._code, self._log, self._launch = code, log, launch
        self._is_launching = False

    def install(self, shell: Any = None) -> None:
        wrap(os, "system", self._system)
        wrap(subprocess.Popen, "__init__", self._spawn)
        if shell is None:
            return
        from IPython.utils.text import SList

        def run_line(command: str) -> None:
            self._handle(command, expanded=shell.var_expand(command, depth=1))

        def capture(command: str, *args: Any, **kwargs: Any) -> Any:
            self._handle(command, "capture", shell.var_expand(command, depth=1))
            return SList()

        def line_magic(name: str) -> Callable[[str], None]:
            return lambda line: self._skip(f"{name} {line}")

        shell.system, shell.getoutput = run_line, capture
        for name in INSTALL_MAGICS:
            shell.register_magic_function(line_magic(name), "line", name)
        for name in SHELL_MAGICS:
            shell.register_magic_function(lambda line, cell: self._handle(cell), "cell", name)
        for name in SCRIPT_MAGICS:
            shell.register_magic_function(lambda line, cell: self._skip(cell), "cell", name)

    def _handle(self, command: str, kind: str = "shell", expanded: str = "", **where: Any) -> None:
        launches, others = launches_in(expanded or command, **where)
        if not launches:
            self._skip(command, kind)
            others = [expanded or command]
        for other in others:
            if launches:
                self._skip(other)
            # Checkpoints are often saved to a folder made so. It is made in the scratch area.
            if folders := _PLAIN_MKDIR.fullmatch(other.strip()):
                for name in folders[1].split():
                    with contextlib.suppress(OSError):
                        Path(name).mkdir(parents=True, exist_ok=True)
        for launch in launches:
            self.launch(launch)

    def launch(self, launch: Launch) -> None:
        self._is_launching = True
        try:
            self._launch(launch)
        finally:
            self._is_launching = False

    def _skip(self, command: str, kind: str = "shell") -> None:
        self._log.write_once("skipped", kind=kind, text=command.strip(), place=self._code.here())

    def _is_the_users(self) -> bool:
        """Libraries start processes of their own, such as compilers, and those must run."""
        return not self._is_launching and called_by_user(self._code, _CALLED_THROUGH)

    def _system(self, system: Callable[[str], int], command: str) -> int:
        if not self._is_the_users():
            return system(command)
        self._handle(os.fsdecode(command))
        return 0

    def _spawn(
        self, init: Callable[..., None], process: Any, args: Any, *rest: Any, **named: Any
    ) -> None:
        if self._is_the_users():
            words = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
            text = os.fsdecode(args) if words == [args] else shlex.join(map(os.fsdecode, words))
            kind = "capture" if named.get("stdout") == subprocess.PIPE else "shell"
            self._handle(text, kind, folder=named.get("cwd"), environment=named.get("env"))
            args = [sys.executable, "-I", "-S", "-c", ""]
            named.update(shell=False, executable=None, cwd=None)
        init(process, args, *rest, **named)
