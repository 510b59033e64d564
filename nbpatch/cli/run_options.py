"""The options that say how to run a notebook, for every command that validates."""

from __future__ import annotations

import functools
import math
import re
import signal
import threading
from collections.abc import Callable, Sequence
from typing import Any

import click

from nbpatch.cli.options import RareOption
from nbpatch.cli.stand_in_options import STAND_IN_OPTIONS
from nbpatch.cli.terminal import say
from nbpatch.notebook.syntax import try_parse
from nbpatch.validate.live_kernel import is_trial
from nbpatch.validate.options import Options

_DEFAULTS = Options()
_FIELDS = (
    *("steps", "metric", "budget", "overrides", "stand_in", "data"),
    *("kernel", "device", "timeout", "seed", "allow_shell", "ranks"),
)


def _read_overrides(
    _: click.Context, __: click.Parameter, pairs: Sequence[str]
) -> tuple[tuple[str, str], ...]:
    split = [pair.partition("=") for pair in pairs]
    for pair, (name, equals, _value) in zip(pairs, split, strict=True):
        if not equals or not name.strip():
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE, such as BATCH_SIZE=4.")
    return tuple((name.strip(), value) for name, _equals, value in split)


def _read_device(_: click.Context, __: click.Parameter, text: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]+)?", text.lower()):
        raise click.BadParameter(f"{text!r} is not auto, cpu, mps, cuda or cuda:N.")
    return text.lower()


def _read_seconds(_: click.Context, __: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and (math.isnan(seconds) or seconds <= 0):
        raise click.BadParameter("give a number of seconds above 0.")
    return seconds


def _read_metric(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is not None and isinstance(error := try_parse(text.strip(), "eval"), SyntaxError):
        raise click.BadParameter(f"{text!r} is not a Python expression ({error.msg}).")
    return text and text.strip()


_OPTIONS = (
    click.option(
        "--steps",
        type=click.IntRange(min=1),
        default=_DEFAULTS.steps,
        show_default=True,
        metavar="N",
        help="Judge the run by this many optimizer steps.",
    ),
    click.option(
        "--metric",
        metavar="EXPR",
        callback=_read_metric,
        help="Score trials by this Python expression in the notebook's names. Lower is better.",
    ),
    click.option(
        "--budget",
        type=float,
        metavar="SECONDS",
        callback=_read_seconds,
        help="The time for all of a file's trials.  [default: 120 to compare, else 300]",
    ),
    click.option(
        "--override",
        "overrides",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_read_overrides,
        help="Give a variable, field or key another value, for the run only.",
    ),
    *STAND_IN_OPTIONS,
    click.option(
        "--kernel",
        cls=RareOption,
        metavar="NAME|PYTHON",
        help="A Jupyter kernel, or the path of a Python.  [default: the Python of nbpatch]",
    ),
    click.option(
        "--device",
        cls=RareOption,
        default=_DEFAULTS.device,
        show_default=True,
        metavar="auto|cpu|mps|cuda[:N]",
        callback=_read_device,
        help="The device that the notebook is shown.",
    ),
    click.option(
        "--timeout",
        cls=RareOption,
        type=float,
        default=_DEFAULTS.timeout,
        show_default=True,
        metavar="SECONDS",
        callback=_read_seconds,
        help="The time allowed for each run.",
    ),
    click.option(
        "--seed",
        cls=RareOption,
        type=click.IntRange(0, 2**32 - 1),
        default=_DEFAULTS.seed,
        show_default=True,
        metavar="N",
        help="Seeds Python, NumPy and torch before the first cell.",
    ),
    click.option(
        "--processes",
        "ranks",
        cls=RareOption,
        type=click.IntRange(min=1),
        metavar="N",
        help="Run a script under torchrun with N processes.  [default: only if it needs that]",
    ),
    click.option(
        "--allow-shell", cls=RareOption, is_flag=True, help="Run shell and install lines too."
    ),
)


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and hands them to the command as one argument, `running: Options`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> Any:
        if is_trial() and given.get("validate", True):
            say("Not started: nbpatch is already running this notebook.")
            return None
        # A request to end takes the way of Ctrl-C, which kills the kernel and clears the scratch.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        running = Options(progress=True, **{name: given.pop(name) for name in _FIELDS})
        return command(running=running, **given)

    return functools.reduce(lambda inner, add: add(inner), reversed(_OPTIONS), with_options)
