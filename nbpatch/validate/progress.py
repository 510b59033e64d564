"""Progress bars for steps and for trials, on standard error while it is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import click

from nbpatch.validate.options import TrialProgress
from nbpatch.validate.record import Record


class ProgressBar:
    def __init__(self, label: str, steps: int, *, shown: bool) -> None:
        self._status = "starting the kernel"
        self._stack = ExitStack()
        self._bar = self._stack.enter_context(_bar(label, steps, lambda: self._status, shown))

    def show(self, record: Record) -> None:
        if record.steps:
            last = record.steps[-1]
            values = (("loss", last.loss), ("rate", last.rate))
            self._status = "  ".join(f"{name} {v:.4g}" for name, v in values if v is not None)
        elif record.last_cell is not None:
            self._status = f"running cell {record.last_cell}" if record.last_cell else "running"
        self._bar.update(len(record.steps) - self._bar.pos)
        self._bar.render_progress()

    def close(self) -> None:
        self._stack.close()


class TrialBar:
    """Counts a file's trials, of which more are planned as they go."""

    def __init__(self, label: str, *, shown: bool) -> None:
        self._status = "importing"
        self._stack = ExitStack()
        self._bar = self._stack.enter_context(_bar(label, 1, lambda: self._status, shown))

    def show(self, progress: TrialProgress) -> None:
        self._status = f"trials, {progress.seconds:.0f} s of at most {progress.budget:.0f}"
        self._bar.length, self._bar.finished = progress.planned, False
        self._bar.update(progress.done - self._bar.pos)
        self._bar.render_progress()

    def close(self) -> None:
        self._stack.close()


def _bar(label: str, length: int, status: Callable[[], str], shown: bool) -> Any:
    return click.progressbar(
        length=length,
        label="".join(letter for letter in label if letter.isprintable()),
        show_pos=True,
        show_eta=False,
        item_show_func=lambda _: status(),
        width=20,
        file=sys.stderr,
        hidden=not (shown and sys.stderr and sys.stderr.isatty()),
    )
