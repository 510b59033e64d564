"""A project's policy, from `nbpatch.toml` or the `[tool.nbpatch]` table of `pyproject.toml`."""

# pathlib raises for a name that is too long or out of reach, where os.path answers.
# ruff: noqa: PTH111, PTH112, PTH113

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import field
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.model.outcomes import RunChoice
from nbpatch.model.wording import unknown
from nbpatch.project.patterns import Patterns, absolute

VERSION = 1
MAX_BYTES = 1_000_000
_POLICY_KEYS = ("recipes", "set", "run", "follow")
_TOP_KEYS = (*_POLICY_KEYS, "recipe-paths", "exclude", "overrides", "version")


@frozen
class Policy:
    """What applies to one file. None means that the config does not say."""

    recipes: tuple[str, ...] | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)
    run: RunChoice = None
    follow: bool | None = None

    def overridden_by(self, other: Policy) -> Policy:
        return Policy(
            self.recipes if other.recipes is None else other.recipes,
            {**self.arguments, **other.arguments},
            other.run or self.run,
            self.follow if other.follow is None else other.follow,
        )


@frozen
class Config:
    """`path` is the file that it was read from, or None where a project has none."""

    path: Path | None = None
    policy: Policy = field(default_factory=Policy)
    recipe_paths: tuple[Path | str, ...] = ()
    exclude: Patterns | None = None
    overrides: tuple[tuple[Patterns, Policy], ...] = ()

    def excludes(self, file: Path) -> bool:
        return self.exclude is not None and bool(self.exclude.match(file))

    def policy_for(self, file: Path) -> Policy:
        policy = self.policy
        for files, override in self.overrides:
            if files.match(file):
                policy = policy.overridden_by(override)
        return policy


class Configs:
    """Finds the config of many files, and reads each folder once."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, Config] = {}
        self._by_start: dict[Path, Config] = {}

    def of(self, start: Path) -> Config:
        if start not in self._by_start:
            path = absolute(start)
            self._by_start[start] = self._at(path if os.path.isdir(path) else path.parent)
        return self._by_start[start]

    def _at(self, folder: Path) -> Config:
        if folder in self._by_folder:
            return self._by_folder[folder]
        unseen = []
        config = Config()
        for candidate in chain([folder], folder.parents):
            found = self._by_folder.get(candidate) or _config_in(candidate)
            unseen.append(candidate)
            if found:
                config = found
                break
        self._by_folder.update(dict.fromkeys(unseen, config))
        return config


def find_config(start: Path) -> Config:
    """The nearest config at or above `start`, a file or a folder."""
    return Configs().of(start)


def parse_run(text: str) -> RunChoice:
    """A run's number or `all`; None for anything else."""
    text = text.strip().lower()
    if text == "all":
        return "all"
    return (int(text) or None) if text.isdecimal() and len(text) < 10 else None


def _config_in(folder: Path) -> Config | None:
    for name in ("nbpatch.toml", "pyproject.toml"):
        path = folder / name
        if os.path.isfile(path) and (table := _read_table(path)) is not None:
            return _TableChecker(path).config(table)
    return None


def _read_table(path: Path) -> object:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise NbpatchError(f"cannot read the config: {error.strerror}", file=path) from None
    is_shared = path.name == "pyproject.toml"
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if utf16 else "utf-8-sig"
    if is_shared and "nbpatch" not in data.decode(encoding, "replace"):
        return None  # Another tool's trouble in this file is none of ours.
    if len(data) > MAX_BYTES:
        raise NbpatchError(
            f"a config may have at most {MAX_BYTES:,} bytes", advice="Shorten it.", file=path
        )
    document = _parse(path, data, encoding)
    tool = document.get("tool")
    table = tool.get("nbpatch") if isinstance(tool, dict) else None
    if is_shared:
        return table
    if table is not None:
        raise NbpatchError(
            "keys stand at the top level here", advice="Remove `tool.nbpatch`.", file=path
        )
    return document


@frozen
class _Float:
    """Keeps a number's spelling, so that `3e-4` is not written into a notebook as `0.0003`."""

    text: str


def _parse(path: Path, data: bytes, encoding: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(data.decode(encoding), parse_float=_Float)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise NbpatchError(
            f"line {line} is not UTF-8", advice="Save the file as UTF-8.", file=path
        ) from None
    except RecursionError:
        raise NbpatchError(
            "the TOML is nested too deeply", advice="Flatten it.", file=path
        ) from None
    except ValueError as error:
        raise NbpatchError(
            f"not valid TOML: {error}", advice=_typing_hint(data.decode(encoding)), file=path
        ) from None


def _typing_hint(text: str) -> str:
    """Names the cause of a syntax error where the eye would not find it."""
    causes = {
        "\u201c\u201d\u2018\u2019": "curly quotes; use straight ones",
        "\xa0\u202f\u3000": "non-breaking spaces; use plain ones",
        "\u200b\ufeff": "invisible zero-width characters; remove them",
        "\u2212\u2013": "a typographic minus or dash; use a plain -",
        "\0": "NUL bytes, as UTF-16 has; save it as UTF-8",
    }
    for characters, cause in causes.items():
        if any(character in text for character in characters):
            return f"The file has {cause}."
    if text.lstrip().startswith("```"):
        return "The file starts with a Markdown fence; remove it."
    if "\r" in text.replace("\r\n", ""):
        return "The file has bare CR line ends; save it with LF or CRLF."
    return ""


class _TableChecker:
    """Checks the shape of a config's table, and names the key of whatever is wrong."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def config(self, value: object) -> Config:
        table = self.table(value, "tool.nbpatch")
        if table.get("version", VERSION) != VERSION:
            self.fail("version", f"must be {VERSION}. A later one needs a newer nbpatch.")
        self.check_keys(table, _TOP_KEYS, "")
        overrides = table.get("overrides", [])
        if not isinstance(overrides, list):
            self.fail("overrides", "must be a list of tables. Give its header double brackets.")
        folders = self.strings(table.get("recipe-paths", []), "recipe-paths")
        return Config(
            self.path,
            self.policy(table, ""),
            tuple(self.recipe_folder(folder) for folder in folders),
            self.patterns(table["exclude"], "exclude") if "exclude" in table else None,
            tuple(self.override(item, n) for n, item in enumerate(overrides, 1)),
        )

    def override(self, value: object, number: int) -> tuple[Patterns, Policy]:
        name = f"overrides[{number}]"
        table = self.table(value, name)
        self.check_keys(table, ("files", *_POLICY_KEYS), f"{name}.")
        if not table.get("files"):
            self.fail(name, 'needs the files that it is for, such as files = ["finetune/**"].')
        return self.patterns(table["files"], f"{name}.files"), self.policy(table, f"{name}.")

    def policy(self, table: dict[str, Any], prefix: str) -> Policy:
        recipes = self.strings(table["recipes"], f"{prefix}recipes") if "recipes" in table else None
        arguments = {
            name: self.argument(value, f"{prefix}set.{name}")
            for name, value in self.table(table.get("set", {}), f"{prefix}set").items()
        }
        run = parse_run(self.argument(table.get("run", ""), f"{prefix}run"))
        if "run" in table and run is None:
            self.fail(f"{prefix}run", 'must be a number from 1, or "all".')
        if not isinstance(table.get("follow", False), bool):
            self.fail(f"{prefix}follow", "must be true or false.")
        return Policy(recipes, arguments, run, table.get("follow"))

    def argument(self, value: object, key: str) -> str:
        """The value as it would be typed after `--set`."""
        if isinstance(value, list) and not any(isinstance(item, list) for item in value):
            return ", ".join(self.argument(item, key) for item in value)
        if isinstance(value, _Float):
            return value.text
        if not isinstance(value, int | str):
            self.fail(key, "must be a number, a string, true, false or a list of numbers.")
        if isinstance(value, int) and abs(value) >= 2**63:
            self.fail(key, "is beyond the 64 bits that TOML gives a whole number.")
        return str(value).lower() if isinstance(value, bool) else str(value)

    def recipe_folder(self, name: str) -> Path | str:
        return name if name.startswith("git+") else self.path.parent / os.path.expanduser(name)

    def patterns(self, value: object, key: str) -> Patterns:
        lines = [
            line.removeprefix(".") if line[:2] == "./" else line
            for line in self.strings(value, key)
        ]
        if windows := [line for line in lines if re.search(r"\\[\w*]", line)]:
            self.fail(key, f"has a backslash in '{windows[0]}'. Separate folders with /.")
        try:
            return Patterns(self.path.parent, lines)
        except ValueError as error:
            self.fail(key, f"has a bad pattern: {error}. Write it as in .gitignore.")

    def strings(self, value: object, key: str) -> tuple[str, ...]:
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            self.fail(key, 'must be a list of strings, such as ["name"].')
        if not all(item.strip() for item in value):
            self.fail(key, "has an empty string. Remove it.")
        return tuple(item.strip() for item in value)

    def table(self, value: object, key: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.fail(key, "must be a table, such as { name = value }.")
        return value

    def check_keys(self, table: dict[str, Any], known: tuple[str, ...], prefix: str) -> None:
        for key in table:
            if key not in known:
                place = f"in `{prefix.rstrip('.')}`: " if prefix else ""
                raise NbpatchError(f"{place}{unknown('key', key, known)}", file=self.path)

    def fail(self, key: str, problem: str) -> NoReturn:
        raise NbpatchError(f"`{key}` {problem}", file=self.path)
