"""What a `%nbpatch` line asks for, as the terminal's own parser reads it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from glob import glob
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from nbpatch.cli.main import cli
from nbpatch.model.errors import NbpatchError

# Given all of these, a command is whole although a path could still follow.
_WHOLE_WITH = {"migrate": ("source", "save"), "learn": ("first", "since")}
_ALWAYS_WRITE = ("apply", "migrate", "undo")
_WRITE_NOTHING = ("diff", "check", "dry_run", "output")
_ALWAYS_RUN = ("validate", "tune", "diagnose")


@dataclass(frozen=True)
class CommandLine:
    """`given` holds the parameters that were typed. With `lacks_path`, it is for this notebook."""

    words: tuple[str, ...]
    name: str = ""  # of a command that acts on files
    given: Mapping[str, Any] = field(default_factory=dict)
    paths: tuple[Path, ...] = ()
    lacks_path: bool = False

    @property
    def writes(self) -> bool:
        if any(map(self.given.get, _WRITE_NOTHING)) or self.given.get("format_name") == "patch":
            return False
        if self.name == "migrate" and "save" in self.given and "targets" not in self.given:
            return False
        return self.name in _ALWAYS_WRITE or bool(self.given.get("fix"))

    @property
    def runs_here(self) -> bool:
        """Whether it runs a notebook's code on this machine."""
        elsewhere = self.given.get("executor") == "slurm"
        if elsewhere or self.given.get("no_run") or self.given.get("reference"):
            return False
        return self.name in _ALWAYS_RUN or bool(self.given.get("validate"))

    def reaches(self, file: Path) -> bool:
        """Whether it acts on this file. The source of a migration is only read."""
        targets = self.paths[1:] if self.name == "migrate" else self.paths
        real = file.resolve()
        return self.lacks_path or any(real.is_relative_to(path.resolve()) for path in targets)


def read_line(line: str) -> CommandLine:
    """Wrong usage is left for the command itself to report."""
    words = _split(line) or ("--help",)
    command = cli.get_command(click.Context(cli), words[0])
    if command is None or isinstance(command, click.Group) or {"-h", "--help"} & set(words):
        return CommandLine(words)
    context = command.make_context(words[0], list(words[1:]), resilient_parsing=True)
    given = {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE and value
    }
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    paths: list[Path] = []
    for argument in arguments:
        value = given.get(argument.name or "", ())
        if isinstance(argument.type, click.Path):
            paths += map(Path, value if isinstance(value, tuple) else [value])
        elif not value:
            return CommandLine(words, words[0], given)
    is_whole = all(map(given.get, _WHOLE_WITH.get(words[0], ("",))))
    lacks_path = bool(arguments) and arguments[-1].name not in given and not is_whole
    return CommandLine(words, words[0], given, tuple(paths), lacks_path)


def _split(line: str) -> tuple[str, ...]:
    """As a shell would, with `~` and wildcards, and up to a comment."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.escape = ""
    try:
        words = list(takewhile(lambda word: not word.startswith("#"), lexer))
    except ValueError:
        raise NbpatchError(
            "a quote is not closed", advice="Close it, and run this again."
        ) from None
    return tuple(path for word in words for path in _expanded(word))


def _expanded(word: str) -> list[str]:
    word = os.path.expanduser(word)  # noqa: PTH111
    is_pattern = "*" in word and word.endswith((".ipynb", ".py"))
    return (sorted(glob(word)) if is_pattern else []) or [word]  # noqa: PTH207
