"""An IPython shell that runs cells as a kernel would, with no front end."""

from __future__ import annotations

import builtins
import getpass
import sys
from typing import Any, NoReturn

from IPython.core.error import StdinNotImplementedError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


class HeadlessShell(InteractiveShell):
    def enable_gui(self, gui: Any = None) -> None:
        """`%matplotlib` asks for an event loop, and there is nothing to show."""

    def ask_exit(self) -> NoReturn:
        sys.exit()


def make_shell() -> Any:
    builtins.input = getpass.getpass = _no_input
    return HeadlessShell.instance(config=Config(HistoryManager={"enabled": False}))


def _no_input(*_: Any, **__: Any) -> NoReturn:
    raise StdinNotImplementedError("raw_input was called, but nobody is there to answer.")
