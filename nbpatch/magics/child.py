"""Run one command for `%nbpatch`, and send what it would show as lines of JSON.

It has a process of its own, so that the user's kernel keeps its signals, threads and memory.
The answers to its questions come on standard input, and the end of that input means Ctrl-C.
"""

from __future__ import annotations

import io
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, TextIO

import click

from nbpatch.cli import terminal
from nbpatch.cli.main import main
from nbpatch.report import inline


class Channel:
    def __init__(self, file: TextIO) -> None:
        self._file, self._lock = file, threading.Lock()
        self._process = os.getpid()

    def send(self, kind: str, **fields: object) -> None:
        if os.getpid() == self._process:
            with self._lock:
                self._file.write(json.dumps({"kind": kind, **fields}) + "\n")
                self._file.flush()


class Screen(io.TextIOBase):
    """Stands for the terminal, so that commands use colour and show their progress."""

    encoding = "utf-8"

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._answers: queue.Queue[str] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError("text only")  # which is how click tells a text stream
        if text:
            self._channel.send("text", text=text)
        return len(text)

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        self._channel.send("question")
        return self._answers.get()

    def _listen(self) -> None:
        while answer := os.read(0, 4096):
            self._answers.put(json.loads(answer))
        os.kill(os.getpid(), signal.SIGINT)


def _connect(channel: Channel) -> None:
    def present(report: str, results: Sequence[object]) -> None:
        patches = [
            {"path": str(patch.path), "changes": [asdict(c) for c in patch.changes if not c.module]}
            for patch in inline.patches_in(results)
        ]
        html = inline.render(results) or inline.terminal_text(report)
        channel.send("report", html=html, text=click.unstyle(report), patches=patches)

    make_bar = click.progressbar

    def progressbar(*args: Any, **kwargs: Any) -> Any:
        bar = make_bar(*args, **kwargs)

        def send() -> None:
            status = bar.item_show_func(bar.current_item) if bar.item_show_func else None
            label = " ".join(filter(None, (bar.label, status)))
            channel.send("progress", label=label, done=bar.pos, total=bar.length)

        if not bar.hidden:
            bar.render_progress = send  # type: ignore[method-assign]
            bar.render_finish = lambda: None  # type: ignore[method-assign]
        return bar

    terminal.presenter = present
    click.progressbar = progressbar
    sys.stdin = sys.stdout = sys.stderr = Screen(channel)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    messages = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # what other programs print must not mix with the messages
    _connect(Channel(messages))
    main()
