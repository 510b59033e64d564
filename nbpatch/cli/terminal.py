"""Reports go to standard output, and all else to standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import click

from nbpatch.model.errors import NbpatchError

Item = TypeVar("Item")

_FEWEST_FILES_FOR_A_BAR = 10

# A front end other than a terminal sets this, to display a report's results in its own way.
presenter: Callable[[str, Sequence[object]], None] | None = None


def show(report: str | bytes, *, for_terminal: bool = True, results: Sequence[object] = ()) -> None:
    """A report that is not `for_terminal` is UTF-8 whatever the locale, as its readers expect."""
    if presenter and for_terminal and results and isinstance(report, str):
        presenter(report, results)
        return
    if isinstance(report, str) and not for_terminal:
        report = report.encode(errors="backslashreplace")
    _write(report, err=False)


def say(message: str) -> None:
    _write(f"{message}\n", err=True)


def _write(content: str | bytes, *, err: bool) -> None:
    stream = sys.stderr if err else sys.stdout
    if isinstance(content, bytes) and stream and stream.isatty():
        from nbpatch.report.safe import printable

        content = printable(content.decode(errors="backslashreplace"))
    try:
        click.echo(content, nl=False, err=err, color=_wants_colour())
    except OSError as error:
        # Python would otherwise try again as it exits, and fail aloud.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader that has seen enough, as `head` has, leaves the exit code as it was earned.
        if not err and not isinstance(error, BrokenPipeError):
            raise NbpatchError(f"cannot write the report: {error.strerror}.") from None


def _wants_colour() -> bool | None:
    """None leaves it to whether the stream is a terminal."""
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "") not in ("", "0"):
        return True
    return False if os.environ.get("TERM") == "dumb" else None


class Progress:
    """Goes through a batch's results with a bar. Ctrl-C ends them, so that they are still shown."""

    def __init__(self, total: int, *, bar: bool = True) -> None:
        self.total = total
        self.done = 0
        self.interrupted = False
        on_terminal = bool(sys.stderr) and sys.stderr.isatty()
        self._hidden = not (bar and on_terminal) or total < _FEWEST_FILES_FOR_A_BAR

    def over(self, results: Iterable[Item]) -> Iterator[Item]:
        try:
            with click.progressbar(
                results, self.total, show_pos=True, file=sys.stderr, hidden=self._hidden
            ) as bar:
                for result in bar:
                    self.done += 1
                    yield result
        except (KeyboardInterrupt, click.Abort):
            self.interrupted = True
            say(f"\nInterrupted after {self.done} of {self.total} files.")
