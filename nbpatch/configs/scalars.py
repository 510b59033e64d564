"""The values of a config file, each with the place where it is written."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Hashable

from nbpatch.analysis.files import Excerpt
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.overrides import Overridable
from nbpatch.analysis.values import Const, Value, Word
from nbpatch.analysis.words import word_at
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.text import byte_length, line_starts

MOST_VALUES = 10_000
RATE = re.compile(r"(?i)(?<![a-z])(?:lr|rate|eta)(?![a-z])")


class Entry(Overridable):
    """What one key holds. Several keys may hold the same value, through anchors."""

    def __init__(self, source: Value, key: Hashable, file: str, is_top_level: bool) -> None:
        super().__init__(source, f"`{key}` in {file}")
        self.key, self.is_top_level = str(key), is_top_level


class Reference(Word):
    """Text that stands for another value: an alias, an interpolation, or a whole list."""

    def __init__(self, spelling: Value, target: Value) -> None:
        super().__init__(target.known, spelling.node, spelling.moment)
        self.source, self.root = target, target.root


class ConfigText:
    def __init__(self, machine: Machine, text: Value, name: str) -> None:
        self.machine, self.name = machine, name
        self.text: str = text.known
        self._excerpt = text.root if isinstance(text.root, Excerpt) else None
        self._starts = line_starts(self.text + "\n")
        self._count = 0

    def scalar(self, constant: object, start: int, end: int) -> Value:
        """It can be edited only if it is on one line of a file or cell."""
        self._count += 1
        if self._count > MOST_VALUES:
            raise NbpatchError(f"it holds more than {MOST_VALUES:,} values")
        spelling = self.text[start:end]
        if not (self._excerpt and spelling) or "\n" in spelling:
            return Const(constant)
        line = bisect_right(self._starts, start)
        column = byte_length(self.text[self._starts[line - 1] : start])
        line += self._excerpt.first_line - 1
        return word_at(constant, self._excerpt.moment, line, column, column + byte_length(spelling))

    def entry(self, value: Value, key: Hashable, is_top_level: bool = False) -> Value:
        is_scalar = isinstance(value, Const)
        return Entry(value, key, self.name, is_top_level) if is_scalar else value


def share(machine: Machine, origin: Value, reference: Value, key: str) -> None:
    """Two keys hold one value, so that an edit for the one must not change the other unseen."""
    machine.trace.shared.append(reference)
    if not isinstance(origin, Entry):
        return
    # A top-level `base_lr` is there only to be referred to, like a variable.
    words = [set(re.findall(r"[a-z]+", RATE.sub("lr", each).lower())) for each in (origin.key, key)]
    if not (origin.is_top_level and words[0] & words[1]):
        machine.trace.shared.append(origin)
