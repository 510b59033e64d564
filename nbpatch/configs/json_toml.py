"""JSON and TOML. Their parsers give no positions, so each text is parsed again with every value
replaced by its number."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from nbpatch.analysis.values import Value
from nbpatch.configs.scalars import ConfigText, Reference
from nbpatch.model.errors import NbpatchError

STRING = r'"(?:[^"\\]|\\.)*+"'
JSON_TOKEN = re.compile(rf'{STRING}(?P<key>\s*:)?|[^\s\[\]{{}},"]+')
TOML_TOKEN = re.compile(
    rf'''#.*|"""(?:[^\\]|\\[\s\S])*?"{{3,5}}|{STRING}'''
    r"""|'''[\s\S]*?'{3,5}|'[^']*'|[\[\]{},=]|\d{4}-\d\d-\d\d \d\d:[\w:.+-]+|[^\s\[\]{},=#"']+"""
)


def parse_json(config: ConfigText) -> Value:
    tokens = JSON_TOKEN.finditer(config.text)
    return _parse(config, json.loads, (each.span() for each in tokens if not each["key"]))


def parse_toml(config: ConfigText) -> Value:
    import tomllib

    return _parse(config, tomllib.loads, _toml_values(config.text))


def _toml_values(text: str) -> Iterator[tuple[int, int]]:
    brackets: list[str] = []
    is_due = False  # whether a value comes next, and not a key
    for match in TOML_TOKEN.finditer(text):
        token = match[0]
        if token in ("=", ","):
            is_due = token == "=" or brackets[-1:] == ["["]
        elif token in ("]", "}"):
            brackets, is_due = brackets[:-1], False
        elif is_due and token in ("[", "{"):
            brackets, is_due = [*brackets, token], token == "["
        elif is_due and not token.startswith("#"):
            is_due = False
            yield match.span()


def _parse(
    config: ConfigText, loads: Callable[[str], Any], found: Iterator[tuple[int, int]]
) -> Value:
    text, machine = config.text, config.machine
    try:
        content, spans = loads(text), list(found)
        ends = [0, *(end for _, end in spans)]
        pieces = (f"{text[ends[n] : start]}{n}" for n, (start, _) in enumerate(spans))
        numbers = loads("".join(pieces) + text[ends[-1] :])
    except ValueError as error:
        raise NbpatchError(str(error)) from None

    def build(part: Any, number: Any, key: Hashable) -> Value:
        if isinstance(part, dict):
            return machine.table("dict", [(k, build(v, number[k], k)) for k, v in part.items()])
        if not isinstance(part, list):
            constant = part if isinstance(part, int | float | str | None) else str(part)
            return config.entry(config.scalar(constant, *spans[number]), key)
        table = machine.table("list", [(n, build(v, number[n], key)) for n, v in enumerate(part)])
        if not (number and all(isinstance(each, int) for each in number)):
            return table
        start, end = text.rindex("[", 0, spans[number[0]][0]), text.index("]", spans[number[-1]][1])
        return config.entry(Reference(config.scalar(None, start, end + 1), table), key)

    return build(content, numbers, None)
