"""Start a command in a child process, and show what it sends."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

from nbpatch.magics.output import Output
from nbpatch.model.outcomes import CellChange

_LAST_WORDS = 2000


@dataclass
class Finished:
    """`changes` are those that the report shows, written or not, by the path of their file."""

    exit_code: int = 0
    changes: dict[str, tuple[CellChange, ...]] = field(default_factory=dict)
    interrupted: bool = False


def run_command(words: Sequence[str], output: Output) -> Finished:
    """An interrupt asks the command to stop and report. A second one kills it."""
    finished = Finished()
    # -P keeps a module of the user's, in the working folder, from hiding one of ours.
    command = [sys.executable, "-P", "-m", "nbpatch.magics.child", *words]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,  # else Jupyter's interrupt would reach it twice
        ) as child,
    ):
        assert child.stdin and child.stdout
        try:
            try:
                _relay(child.stdout, child.stdin, output, finished)
            except KeyboardInterrupt:
                finished.interrupted = True
                child.stdin.close()
                _relay(child.stdout, child.stdin, output, finished)
            finished.exit_code = child.wait()
        finally:
            child.kill()
            output.end_progress()
        if finished.exit_code < 0 or (finished.exit_code and not output.shown):
            errors.seek(0)
            said = errors.read()[-_LAST_WORDS:].decode(errors="replace")
            output.text(f"{said}error: nbpatch ended with exit code {finished.exit_code}.")
    return finished


def _relay(messages: IO[bytes], answers: IO[bytes], output: Output, finished: Finished) -> None:
    pending = ""
    for line in messages:
        message: dict[str, Any] = json.loads(line)
        match message["kind"]:
            case "text":
                whole, _, pending = (pending + message["text"]).rpartition("\n")
                output.text(whole)
            case "progress":
                output.progress(message["label"], message["done"], message["total"])
            case "report":
                output.show(message["html"], message["text"])
                for patch in message["patches"]:
                    changes = tuple(CellChange(**change) for change in patch["changes"])
                    finished.changes[patch["path"]] = changes
            case "question" if not answers.closed:
                answers.write(json.dumps(_ask(pending)).encode())
                answers.flush()
                pending = ""
    output.text(pending)


def _ask(question: str) -> str:
    with suppress(NotImplementedError, EOFError):  # not every front end takes input
        return input(question) + "\n"
    return ""
