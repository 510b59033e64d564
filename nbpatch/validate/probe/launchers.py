"""Find the launches of training in a shell command, and keep each to this machine and Python."""

from __future__ import annotations

import io
import os
import re
import shlex
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"
_PYTHON = re.compile(r"python[\d.]*(\.exe)?")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_REDIRECTION = re.compile(r"\d*>&\d|(?:\d|&)?>>?\s*[^\s;&|]+")
_PREFIXES = ("nohup", "time", "env", "exec", "export")
_TRAINS = re.compile(r"\.(backward|fit|train)\(")
# An accelerate config with one of these starts jobs on other machines.
_REMOTE = re.compile(r"AMAZON_SAGEMAKER|mpirun_hostfile|deepspeed_hostfile|tpu_use_cluster\W+true")
_TORCHRUN, _LEGACY = "torch.distributed.run", "torch.distributed.launch"
_ACCELERATE = "accelerate.commands.launch"


@dataclass(frozen=True)
class Launch:
    """`arguments` are for this Python."""

    arguments: list[str]
    folder: Path = field(default_factory=Path)
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))


def launches_in(
    command: str, folder: Any = None, environment: Mapping[str, str] | None = None
) -> tuple[list[Launch], list[str]]:
    """The launches, and the other commands that stand with them. `cd` and `export` are followed."""
    launches, others = [], []
    here, exported = Path(folder or ""), dict(environment or os.environ)
    for words in _simple_commands(command):
        own = dict(exported)
        while words and (words[0] in _PREFIXES or _ASSIGNMENT.fullmatch(words[0])):
            if assigned := _ASSIGNMENT.fullmatch(words.pop(0)):
                own[assigned[1]] = assigned[2]
        words = [re.sub(r"\$\{?(\w+)\}?", lambda v: own.get(v[1], ""), w) for w in words]  # noqa: B023
        if not words:
            exported = own
        elif words[0] == "cd" and len(words) == 2:
            here /= Path(words[1]).expanduser()
        elif arguments := _as_launch(words, here):
            launches.append(Launch(arguments, here, own))
        else:
            others.append(shlex.join(words))
    return launches, others


def under_torchrun(script: str, processes: int) -> Launch:
    return Launch(["-m", _TORCHRUN, f"--nproc_per_node={processes}", *_alone(), script])


def _simple_commands(command: str) -> Iterator[list[str]]:
    if "<<" in command:  # the lines of a here-document are no commands
        return
    for line in _REDIRECTION.sub("", command.replace("\\\n", " ")).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
        lexer.whitespace_split = True
        words: list[str] = []
        with suppress(ValueError):  # an open quote
            for word in (*lexer, ";"):
                if word and not word.strip(";&|"):
                    yield words
                    words = []
                else:
                    words.append(word)


def _as_launch(words: list[str], folder: Path) -> list[str] | None:
    program, *rest = Path(words[0]).name, *words[1:]
    if program == "torchrun":
        return _kept_here(_TORCHRUN, rest, folder)
    if program == "accelerate" and rest[:1] == ["launch"]:
        return _kept_here(_ACCELERATE, rest[1:], folder)
    if _PYTHON.fullmatch(program) or words[0] == sys.executable:
        rest = rest[1:] if rest[:1] == ["-u"] else rest
        if rest[:1] == ["-m"] and len(rest) > 1 and rest[1] in _LAUNCHERS:
            return _kept_here(rest[1], rest[2:], folder)
        if rest and rest[0].endswith(".py") and (folder / rest[0]).is_file():
            source = (folder / rest[0]).read_text(encoding="utf-8", errors="replace")
            return rest if _TRAINS.search(source) else None
    return None


def _kept_here(module: str, words: list[str], folder: Path) -> list[str] | None:
    """The launcher's own parser finds the script. Options just before it outrank earlier ones."""
    parse, local_options = _LAUNCHERS[module]
    try:
        with redirect_stderr(io.StringIO()):
            parsed = parse(words, folder)
    except (SystemExit, ImportError, OSError):
        return None
    if parsed is None or parsed.no_python:
        return None
    if not (parsed.module or (folder / parsed.training_script).is_file()):
        return None  # a skipped command was to bring it
    at = len(words) - len(parsed.training_script_args) - 1
    return ["-m", module, *words[:at], *local_options(), *words[at:]]


def _parse_torchrun(words: list[str], folder: Path) -> Any:
    from torch.distributed.launch import parse_args  # torchrun's options, and one more

    parse: Any = parse_args
    return parse(words)


def _parse_accelerate(words: list[str], folder: Path) -> Any:
    launch: Any = __import__(_ACCELERATE, fromlist=["launch_command_parser"])
    parsed = launch.launch_command_parser().parse_args(words)
    config = folder / (parsed.config_file or launch.default_config_file)
    settings = config.read_text(encoding="utf-8") if config.is_file() else ""
    return None if _REMOTE.search(" ".join([settings, *words])) else parsed


def _alone() -> list[str]:
    """A port of its own also lets several trials run side by side."""
    endpoint = ["--rdzv_backend=static", "--rdzv_endpoint=", f"--local_addr={LOOPBACK}"]
    master = [f"--master_addr={LOOPBACK}", f"--master_port={_free_port()}"]
    return ["--nnodes=1", "--node_rank=0", "--max_restarts=0", *endpoint, *master]


def _accelerate_alone() -> list[str]:
    main = [f"--main_process_ip={LOOPBACK}", f"--main_process_port={_free_port()}"]
    return ["--num_machines=1", "--machine_rank=0", *main]


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


_LAUNCHERS: dict[str, tuple[Callable[[list[str], Path], Any], Callable[[], list[str]]]] = {
    _TORCHRUN: (_parse_torchrun, _alone),
    _LEGACY: (_parse_torchrun, _alone),
    _ACCELERATE: (_parse_accelerate, _accelerate_alone),
}
