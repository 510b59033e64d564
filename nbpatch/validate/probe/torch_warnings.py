"""Put torch's warnings on record, each with the user's line that led to it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .hooks import wrap
from .log import Log
from .source import UserCode, called_by_user, stack

MAX_WARNINGS = 20
MAX_MESSAGE = 400
_NATIVE = " (Triggered internally at"
_MACHINERY = ("warnings", "_py_warnings")


class TorchWarnings:
    def __init__(self, code: UserCode, log: Log) -> None:
        self._code, self._log = code, log
        self._sources: set[tuple[str, int, str]] = set()
        self._is_muted = False

    def install(self) -> None:
        # The interpreter shows each warning through this, whatever `showwarning` has been set to.
        wrap(warnings, "_showwarnmsg", self._show)

    def unsilence(self) -> None:
        """Many notebooks ignore all warnings. Where nobody sees their output, that is undone."""
        warnings.filterwarnings("default", category=UserWarning)
        for name in ("filterwarnings", "simplefilter"):
            wrap(warnings, name, self._add_filter)

    @contextmanager
    def muted(self) -> Iterator[None]:
        self._is_muted = True
        try:
            yield
        finally:
            self._is_muted = False

    def _add_filter(self, add: Callable[..., None], action: str, *args: Any, **kwargs: Any) -> None:
        if action != "ignore" or not called_by_user(self._code):
            add(action, *args, **kwargs)

    def _show(self, show: Callable[[Any], None], warning: Any) -> None:
        if not self._is_muted and len(self._sources) < MAX_WARNINGS:
            with self._log.guard():
                self._note(warning)
        show(warning)

    def _note(self, warning: Any) -> None:
        text, is_native, _ = str(warning.message).partition(_NATIVE)
        packages = (str(frame.f_globals.get("__name__")).partition(".")[0] for frame in stack())
        ours = (*_MACHINERY, str(__package__).partition(".")[0])
        from_torch = is_native or next((p for p in packages if p not in ours), "") == "torch"
        about_the_run = issubclass(warning.category, UserWarning | RuntimeWarning)
        place = self._code.here()
        source = (warning.filename, warning.lineno, repr(place))
        if from_torch and about_the_run and place and source not in self._sources:
            self._sources.add(source)
            self._log.write("warning", message=" ".join(text.split())[:MAX_MESSAGE], place=place)
