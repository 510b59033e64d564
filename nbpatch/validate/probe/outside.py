"""Keep the run from reaching outside: no shell lines, no experiment trackers, no hub pushes."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

from .hooks import wrap, wrap_on_import
from .log import Log
from .source import UserCode, called_by_user

INSTALL_MAGICS = ("pip", "conda", "mamba", "micromamba", "uv")
SCRIPT_MAGICS = ("script", "bash", "sh", "perl", "ruby", "python", "python2", "python3", "pypy")
_PLAIN_MKDIR = re.compile(r"mkdir(?: +-[pv]+)*((?: +[\w./][\w./-]*)+)")

TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "DISABLED",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_HUB_WRITES = (
    "create_repo",
    "create_commit",
    "create_branch",
    "create_tag",
    "upload_file",
    "upload_folder",
    "upload_large_folder",
    "preupload_lfs_files",
    "delete_file",
    "delete_folder",
    "delete_repo",
)
SWITCHED_OFF = (
    "wandb:login",
    "mlflow:set_tracking_uri",
    *(
        f"huggingface_hub._login:{name}"
        for name in ("login", "notebook_login", "interpreter_login")
    ),
    *(f"huggingface_hub.hf_api:{owner}{name}" for name in _HUB_WRITES for owner in ("HfApi.", "")),
    "huggingface_hub.hub_mixin:ModelHubMixin.push_to_hub",
    "transformers.utils.hub:PushToHubMixin.push_to_hub",
    "transformers.trainer:Trainer.init_hf_repo",
    "transformers.trainer:Trainer.push_to_hub",
    "transformers.trainer:Trainer._push_from_checkpoint",
    "datasets.arrow_dataset:Dataset.push_to_hub",
    "datasets.dataset_dict:DatasetDict.push_to_hub",
)


def switch_off_trackers(scratch: Path, code: UserCode, log: Log) -> None:
    def skip(target: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        log.write_once("skipped", kind="upload", text=target.partition(":")[2], place=code.here())
        return MagicMock()  # callers go on to read the repository's name or address from it

    def start_disabled(init: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return init(*args, **{**kwargs, "mode": "disabled"})

    os.environ.update(TRACKERS_OFF, MLFLOW_TRACKING_URI=(scratch / "mlruns").as_uri())
    wrap_on_import("wandb:init", start_disabled)
    for target in SWITCHED_OFF:
        wrap_on_import(target, functools.partial(skip, target))


def skip_shell(shell: Any, code: UserCode, log: Log) -> None:
    from IPython.utils.text import SList

    def skip(command: str, kind: str = "shell") -> None:
        log.write_once("skipped", kind=kind, text=command.strip(), place=code.here())
        # Checkpoints are often saved to a folder made so. It is made in the scratch area instead.
        expanded = shell.var_expand(command, depth=1) if "mkdir" in command else ""
        if folders := _PLAIN_MKDIR.fullmatch(expanded.strip()):
            for name in folders[1].split():
                with contextlib.suppress(OSError):
                    Path(name).mkdir(parents=True, exist_ok=True)

    def capture(command: str, *args: Any, **kwargs: Any) -> Any:
        skip(command, "capture")
        return SList()

    def system(original: Callable[[str], int], command: str) -> int:
        if not _called_by_user(code):
            return original(command)
        skip(os.fsdecode(command))
        return 0

    def spawn(init: Callable[..., None], process: Any, args: Any, *rest: Any, **named: Any) -> None:
        if _called_by_user(code):
            words = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
            text = os.fsdecode(args) if words == [args] else shlex.join(map(os.fsdecode, words))
            skip(text, "capture" if named.get("stdout") == subprocess.PIPE else "shell")
            args = [sys.executable, "-I", "-S", "-c", ""]
            named.update(shell=False, executable=None, cwd=None)
        init(process, args, *rest, **named)

    def line_magic(name: str) -> Callable[[str], None]:
        return lambda line: skip(f"{name} {line}")

    shell.system, shell.getoutput = skip, capture
    for name in INSTALL_MAGICS:
        shell.register_magic_function(line_magic(name), "line", name)
    for name in SCRIPT_MAGICS:
        shell.register_magic_function(lambda line, cell: skip(cell), "cell", name)
    wrap(os, "system", system)
    wrap(subprocess.Popen, "__init__", spawn)


def _called_by_user(code: UserCode) -> bool:
    """Libraries start processes of their own, such as compilers, and those must run."""
    return called_by_user(code, through=("os", "subprocess"))
