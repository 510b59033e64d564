"""The output area of the running cell. All that is shown has an HTML and a plain form."""

from __future__ import annotations

import time
from html import escape
from typing import Any

import click
from IPython.display import display

from nbpatch.report import inline
from nbpatch.report.safe import one_line

_SECONDS_BETWEEN_REDRAWS = 0.2


class Slot:
    """One output that is replaced as things go on. It appears when it is first filled."""

    def __init__(self) -> None:
        self._handle: Any = None

    def fill(self, html: str, text: str) -> None:
        self.fill_with({"text/html": inline.styled(html), "text/plain": text})

    def fill_with(self, bundle: dict[str, str]) -> None:
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)  # type: ignore[no-untyped-call]

    def clear(self) -> None:
        if self._handle:
            self.fill_with({"text/html": "", "text/plain": ""})


class Output:
    def __init__(self) -> None:
        self.shown: list[tuple[str, str]] = []
        self._bar = Slot()
        self._next_redraw = 0.0

    def show(self, html: str, text: str) -> None:
        self.shown.append((html, text))
        # What follows a bar takes its place, so that no empty output is left behind.
        self._bar.fill(html, text)
        self._bar, self._next_redraw = Slot(), 0.0

    def text(self, text: str) -> None:
        if text.strip():
            self.show(inline.terminal_text(text), click.unstyle(text))

    def progress(self, label: str, done: float, total: float | None) -> None:
        if time.monotonic() >= self._next_redraw:
            self._next_redraw = time.monotonic() + _SECONDS_BETWEEN_REDRAWS
            label = one_line(label)
            amounts = f' value="{done}" max="{total}"' if total and done else ""
            self._bar.fill(f"<progress{amounts}></progress> {escape(label)}", label)

    def end_progress(self) -> None:
        self._bar.clear()
        self._bar = Slot()
