"""Loading a config file, from the disk or from what the program has written itself."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable
from functools import partial

from nbpatch.analysis import copies, files
from nbpatch.analysis.files import Excerpt
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.moments import Moment, Unit
from nbpatch.analysis.values import Call, Table, Value
from nbpatch.configs import json_toml
from nbpatch.configs.scalars import ConfigText
from nbpatch.model.errors import NbpatchError

LARGEST_CONFIG = 250_000  # bytes
Parse = Callable[[ConfigText], Value]


class UnreadableConfig(Exception):
    """Says why settings are unknown, and names the file."""


class Dump(Value):
    """The text that an object has been written as."""

    def __init__(self, machine: Machine, content: Value) -> None:
        super().__init__()
        self.content, self.original = copies.deep_copy(machine, content), content.root


def parse_yaml(config: ConfigText, reads_exponents: bool = False) -> Value:
    from nbpatch.configs import yaml  # PyYAML is slow to import

    return yaml.parse(config, reads_exponents)


parse_yaml_12 = partial(parse_yaml, reads_exponents=True)


def text_of(machine: Machine, name: str) -> Value:
    known = machine.modules.files
    if any(posixpath.basename(name) in re.split(r"[^\w.-]", each) for each in known.commands):
        raise UnreadableConfig(f"a shell command may change {name}")
    if written := known.written.get(name):
        return written
    try:
        cell = known.read(name, LARGEST_CONFIG).cells[0]
    except NbpatchError as error:
        raise UnreadableConfig(f"{name} cannot be read: {error.problem.what}") from None
    now, unit = machine.moment, Unit(cell.number, cell.source, ast.Module([], []), name)
    start = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
    return Excerpt(cell.source, Moment(unit, start, now.scope, now.path, now.time, now.live))


def load_file(machine: Machine, name: str | None, parse: Parse) -> Value:
    if not name:
        raise UnreadableConfig("the path of its config file is only known when the code runs")
    return load_text(machine, text_of(machine, name), parse, name)


def load_path(machine: Machine, path: Value | None, parse: Parse) -> Value:
    known = machine.modules.files
    name = known.name_of(path.known) or files.path_read(machine, path) if path else None
    return load_file(machine, name, parse)


def load_text(machine: Machine, text: Value, parse: Parse, name: str = "the config") -> Value:
    if isinstance(dump := text.root, Dump):
        copy = copies.deep_copy(machine, dump.content)
        if isinstance(copy, Table):  # a new key belongs in the dict that was written
            copy.node, copy.moment = dump.original.node, dump.original.moment
        return copy
    if not isinstance(text.known, str) or len(text.known) > LARGEST_CONFIG:
        raise UnreadableConfig(f"what {name} holds is only known when the code runs")
    try:
        content = parse(ConfigText(machine, text, name))
    except NbpatchError as error:
        raise UnreadableConfig(f"{name} cannot be read: {error.problem.what}") from None
    except RecursionError:
        raise UnreadableConfig(f"{name} cannot be read: it is nested too deeply") from None
    if not text.known.strip():  # which is sound, until a key is looked up
        content.failure = f"{name} is empty"
    return content


def _load(parse: Parse, invocation: Invocation) -> Value | None:
    """`json.load(file)`, `yaml.safe_load(text)` and their like."""
    machine, source = invocation.machine, next(iter(invocation.args), None)
    source = source or invocation.keywords.get("stream") or invocation.keywords.get("fp")
    if not source or set(invocation.keywords) - {"stream", "fp", "Loader", "strict", "encoding"}:
        return None
    if name := files.path_read(machine, source):
        return invocation.alias(load_file(machine, name, parse))
    is_text = isinstance(source.known, str) or isinstance(source.root, Dump)
    return invocation.alias(load_text(machine, source, parse)) if is_text else None


def _load_toml(invocation: Invocation) -> Value | None:
    """The `toml` package also takes a path."""
    path = invocation.argument("f", 0)
    return invocation.alias(load_path(invocation.machine, path, json_toml.parse_toml))


def note_dump(machine: Machine, call: Call) -> Value | None:
    """Keep what `json.dump` and its like write, for the code that reads it again."""
    if not (call.args and isinstance(call.args[0].root, Table)):
        return None
    target = call.argument("fp", 1) or call.keywords.get("stream")
    if call.short_name not in ("dump", "safe_dump", "dumps") or call.args[0].root.kind != "dict":
        return None
    dump = Dump(machine, call.args[0])
    if not target:
        return dump
    written, name = machine.modules.files.written, files.path_opened(machine, target)
    if name and (before := written.get(name, call.time)) and before.known == "":
        machine.write(written, name, dump)
    return call


FORMATS: dict[str, Parse] = {
    "yaml": parse_yaml,
    "json": json_toml.parse_json,
    **dict.fromkeys(("tomllib", "tomli", "toml", "tomlkit"), json_toml.parse_toml),
}
LOADERS = ("load", "loads", "safe_load", "full_load", "unsafe_load", "parse")
FUNCTIONS: dict[str, Callable[[Invocation], Value | None]] = {
    **{
        f"{each}.{name}": partial(_load, parse)
        for each, parse in FORMATS.items()
        for name in LOADERS
    },
    "toml.load": _load_toml,
}
load_ruamel = partial(_load, parse_yaml_12)
