"""A Jupyter kernel in a scratch folder, which leaves no process behind."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import Any

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.probe.protection import overlay

INSTALL = 'pip install "nbpatch[validate]"'
POLL_SECONDS = 0.05
_SECONDS_BETWEEN_COUNTS = 1.0
_SECONDS_TO_DIE = 30
_LAST_LINES = 3


class KernelDied(Exception):
    """Holds the last lines that the kernel wrote."""


class Kernel:
    def __init__(self, manager: Any, client: Any, family: Family, output: Path) -> None:
        self._manager, self._client, self._family, self._output = manager, client, family, output

    def wait_until_ready(self, deadline: float) -> None:
        self._wait(self._client.kernel_info(), deadline, lambda: False)

    def execute(
        self, code: str, deadline: float, should_stop: Callable[[], bool], *, silent: bool = False
    ) -> dict[str, Any] | None:
        """The kernel's reply, or None once `should_stop`. Raises TimeoutError and KernelDied."""
        request = self._client.execute(code, silent=silent, allow_stdin=False, stop_on_error=False)
        return self._wait(request, deadline, should_stop)

    def _wait(
        self, request: str, deadline: float, should_stop: Callable[[], bool]
    ) -> dict[str, Any] | None:
        while True:
            with suppress(Empty):
                reply = self._client.get_shell_msg(timeout=POLL_SECONDS)
                if reply["parent_header"].get("msg_id") == request:
                    return dict(reply["content"])
            self._family.keep_track()
            alive = self._manager.is_alive()
            if should_stop():
                return None
            if not alive:
                code = self._manager.provisioner.process.returncode
                raise KernelDied(last_words(code, self._output))
            if time.monotonic() > deadline:
                raise TimeoutError


@contextmanager
def start_kernel(name: str | None, scratch: Path, folder: Path) -> Iterator[Kernel]:
    """`name` is an installed kernel's, or the path of a Python; None means this Python."""
    check_installed(name)
    from jupyter_client.manager import KernelManager

    address = {"transport": "ipc", "ip": str(scratch / "socket")} if os.name == "posix" else {}
    manager: Any = KernelManager(connection_file=str(scratch / "kernel.json"), **address)
    manager._kernel_spec = kernel_spec(name)
    if sys.platform == "linux":
        # A kernel has threads by the time that the probe comes, so it is started in its overlay.
        command = manager.format_kernel_cmd
        entry = [sys.executable, "-I", "-S", overlay.__file__, str(scratch), str(folder)]
        manager.format_kernel_cmd = lambda **options: [*entry, *command(**options)]
    environment = kernel_environment(scratch)
    output = scratch / "kernel.log"
    with output.open("wb") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        try:
            manager.start_kernel(cwd=str(scratch), env=environment, **streams)
        except OSError as error:
            raise NbpatchError(f"cannot start the kernel {name}: {error.strerror}.") from None
    client, family = manager.client(), Family(manager.provisioner.pid)
    try:
        # Nothing reads the notebook's output, so the kernel drops it.
        client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        yield Kernel(manager, client, family, output)
    finally:
        family.kill()
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def check_installed(kernel: str | None) -> None:
    for needed in ("jupyter_client", "psutil", *(() if kernel else ("ipykernel", "torch"))):
        if importlib.util.find_spec(needed) is None:
            raise NbpatchError(f"validating needs {needed}. Install it with: {INSTALL}")


def kernel_environment(scratch: Path) -> dict[str, str]:
    # IPython's own folder would bring the user's start-up files, and take a history.
    return {**os.environ, "IPYTHONDIR": str(scratch / "ipython"), "NBPATCH_VALIDATING": "1"}


def how_to_install(kernel: str | None) -> str:
    return "In its environment, run: pip install ipykernel torch" if kernel else f"Run: {INSTALL}"


def last_words(exit_code: int, output: Path) -> str:
    lines = output.read_text(errors="replace").strip().splitlines() if output.exists() else []
    fate = f"killed by signal {-exit_code}" if exit_code < 0 else f"exit code {exit_code}"
    return "; ".join([fate, *lines[-_LAST_LINES:]])


def kernel_spec(name: str | None) -> Any:
    from jupyter_client.kernelspec import KernelSpec, KernelSpecManager

    installed = KernelSpecManager()
    if name and name.lower() in installed.find_kernel_specs():
        spec = installed.get_kernel_spec(name)
        if spec.language.lower() != "python":
            raise NbpatchError(
                f"the kernel {name} runs {spec.language}. Name one that runs Python."
            )
        return spec
    python = shutil.which(os.path.expanduser(name)) if name else sys.executable  # noqa: PTH111
    if python is None:
        names = ", ".join(sorted(installed.find_kernel_specs())) or "none"
        raise NbpatchError(
            f"there is no kernel called {name} (installed: {names}). Give the path of a Python, "
            "or register its environment with: python -m ipykernel install --user --name NAME"
        )
    launch = ["-m", "ipykernel_launcher", "-f", "{connection_file}"]
    return KernelSpec(argv=[str(Path(python).absolute()), *launch], language="python")


class Family:
    """A kernel's processes. Killing its group would miss those that have left the group."""

    def __init__(self, pid: int) -> None:
        import psutil

        self._gone = psutil.Error
        self._kernel = psutil.Process(pid)
        self._members = {self._kernel}
        self._next_count = 0.0

    def keep_track(self) -> None:
        """Once the kernel has died, nothing leads to its children."""
        if time.monotonic() >= self._next_count:
            self._count()
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS

    def kill(self) -> None:
        with suppress(self._gone):
            self._kernel.suspend()
        self._count()
        for process in self._members:
            with suppress(self._gone):
                process.kill()
        # A process takes a while to go, above all one that has to give a GPU's memory back.
        deadline = time.monotonic() + _SECONDS_TO_DIE
        while any(map(self._is_alive, self._members)) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 10)

    def _is_alive(self, process: Any) -> bool:
        with suppress(self._gone):
            return bool(process.is_running() and process.status() != "zombie")
        return False

    def _count(self) -> None:
        with suppress(self._gone):
            self._members.update(self._kernel.children(recursive=True))
