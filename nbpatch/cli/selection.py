"""Which settings, and which run, a command that reads two experiments is to look at."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from nbpatch.cli.options import Command
from nbpatch.model.outcomes import RunChoice
from nbpatch.model.settings import SETTINGS
from nbpatch.model.wording import unknown
from nbpatch.project.config import find_config

_SHORT_NAMES = {alias: name for name, kind in SETTINGS.items() for alias in kind.aliases}
_PART_OF = {"min_lr_ratio": "schedule"}


def selection_options(command: Command) -> Command:
    only = click.option(
        "--only", multiple=True, metavar="NAMES", help="Just these settings, as in lr,warmup."
    )
    excepted = click.option(
        "--except", "excepted", multiple=True, metavar="NAMES", help="All but these settings."
    )
    return only(excepted(command))


def select(known: Sequence[str], only: Sequence[str], excepted: Sequence[str]) -> list[str]:
    wanted = _names(known, only, "--only") if only else set(known)
    wanted -= _names(known, excepted, "--except")
    if not wanted:
        raise click.UsageError("--only and --except leave no setting.")
    return [name for name in known if name in wanted]


def configured_run(path: Path) -> RunChoice:
    return find_config(path).policy_for(path).run


def _names(known: Sequence[str], lists: Sequence[str], option: str) -> set[str]:
    words = [word.lower() for text in lists for word in text.replace(",", " ").split()]
    names = {_SHORT_NAMES.get(word, word) for word in (word.replace("-", "_") for word in words)}
    for name in sorted(names - set(known)):
        problem = unknown("setting", name, known)
        if name in _PART_OF:
            problem = f"{name} goes with {_PART_OF[name]}. Name that."
        raise click.BadParameter(problem, param_hint=option)
    return names | {part for part, whole in _PART_OF.items() if whole in names}
