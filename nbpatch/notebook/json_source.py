"""Find the cells' `source` values in a notebook's JSON, and splice them in the file's own style."""

from __future__ import annotations

import json
import re
from array import array
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from nbpatch.model.frozen import frozen
from nbpatch.notebook.text import Splice, line_starts, splice, splices_between

# Values are only skipped, and an integer may be too long to convert.
_DECODER = json.JSONDecoder(parse_int=str)
_PUNCTUATION = re.compile(r"[ \t\r\n,:]*")
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_CHARACTER = re.compile(r"(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.DOTALL)
_NON_ASCII_ESCAPE = re.compile(rb"\\u(?!00[0-7])[0-9a-fA-F]{4}")


def find_sources(data: bytes) -> dict[int, StoredSource]:
    """Each cell's source by its number. `data` is known to be a notebook's JSON, in UTF-8."""
    # A character for a byte: offsets stay true, and one emoji does not quadruple the memory.
    text = data.decode("latin-1")
    found: dict[int, StoredSource] = {}
    number, line, counted = 0, 1, 0

    def skip(position: int) -> int:
        return _DECODER.raw_decode(text, position)[1]

    def read_source(position: int) -> int:
        nonlocal line, counted
        line, counted = line + text.count("\n", counted, position), position
        before = text[max(position - 200, 0) : position]
        end = skip(position)
        found[number] = StoredSource(data[position:end].decode(), position, end, line, before)
        return end

    def read_object(position: int, wanted: str, read: Callable[[int], int]) -> int:
        position = _next(text, position + 1)
        while text[position] != "}":
            key, position = _DECODER.raw_decode(text, position)
            position = _next(text, (read if key == wanted else skip)(_next(text, position)))
        return position + 1

    def read_cells(position: int) -> int:
        nonlocal number
        if text[position] != "[":
            return skip(position)
        found.clear()  # of two equal keys, JSON readers take the last
        number, position = 0, _next(text, position + 1)
        while text[position] != "]":
            number += 1
            is_cell = text[position] == "{"
            end = read_object(position, "source", read_source) if is_cell else skip(position)
            position = _next(text, end)
        return position + 1

    read_object(text.index("{"), "cells", read_cells)
    return found


def _next(text: str, position: int) -> int:
    match = _PUNCTUATION.match(text, position)
    return match.end() if match else position


class Escapes:
    """How one file's writer spells characters that JSON lets it escape or not."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._known: dict[str, str] = {}

    def spell(self, character: str) -> str:
        if character not in self._known:
            self._known[character] = self._find_spelling(character)
        return self._known[character]

    @cached_property
    def _escapes_non_ascii(self) -> bool:
        text = self._data.removeprefix(BOM_UTF8)
        return text.isascii() and bool(_NON_ASCII_ESCAPE.search(text))

    def _find_spelling(self, character: str) -> str:
        data = self._data
        if not character.isascii():
            escaped = "\ud800" <= character <= "\udfff" or self._escapes_non_ascii
            return json.dumps(character, ensure_ascii=escaped)[1:-1]
        if character == "/" and 0 < data.count(b"\\/") == data.count(b"/"):
            return "\\/"
        if character in "<>&'=+`" and character.encode() not in data:
            for escape in (f"\\u{ord(character):04x}", f"\\u{ord(character):04X}"):
                if escape.encode() in data:
                    return escape
        return json.dumps(character)[1:-1]


@frozen
class StoredSource:
    """One `source` value as it is written: a string, or a list of strings that are mostly lines."""

    raw: str
    start: int  # in bytes
    end: int
    line: int
    before: str  # what precedes it in the file, which shows the indentation

    def file_line(self, line: int) -> int:
        return self._file_lines[max(min(line, len(self._file_lines)) - 1, 0)]

    def rewrite(self, wanted: str, escapes: Escapes, line_end: str) -> str:
        """What to put in the place of `raw`, for it to read as `wanted`."""
        raw, value = self._opened, self._value
        boundary = f'"{self._separator()}"' if self._holds_lines() else ""
        # In a list of lines, each newline is followed by `", "`. A final newline is not, so it
        # gets a temporary one, unless the list really ends with an empty item.
        ends_with_empty_item = bool(value) and not self._items[-1][1]
        lends_boundary = bool(boundary) and not ends_with_empty_item
        last_quote = raw.rindex('"')
        body, closing = raw[:last_quote], raw[last_quote:]
        if lends_boundary and value.endswith("\n"):
            body += boundary

        starts, ends = self._offsets
        spelled = {letter: raw[starts[at] : ends[at]] for at, letter in enumerate(value)}
        splices = []
        for start, end, text in splices_between(value, wanted, line_end):
            written = "".join(
                (spelled.get(letter) or escapes.spell(letter)) + boundary * (letter == "\n")
                for letter in text
            )
            if end and not (boundary and value[end - 1] == "\n"):
                stop = ends[end - 1]
            else:
                stop = starts[end] if end < len(value) else len(body)
            splices.append(Splice(starts[start] if start < end else stop, stop, written))
        body = splice(body, splices)
        if lends_boundary and wanted.endswith("\n"):
            body = body.removesuffix(boundary)
        return body + closing

    @cached_property
    def _items(self) -> list[re.Match[str]]:
        return list(_STRING.finditer(self.raw))

    @cached_property
    def _offsets(self) -> tuple[Sequence[int], Sequence[int]]:
        """Where the spelling of each character of the value starts, and where it ends."""
        starts, ends = array("L"), array("L")
        for item in self._items:
            for character in _CHARACTER.finditer(self.raw, *item.span(1)):
                starts.append(character.start())
                ends.append(character.end())
        return starts, ends

    @cached_property
    def _file_lines(self) -> list[int]:
        offsets = [self._offsets[0][index] for index in line_starts(self._value)[:-1]]
        breaks = (self.raw.count("\n", start, end) for start, end in pairwise([0, *offsets]))
        return list(accumulate(breaks, initial=self.line))[1:] or [self.line]

    @cached_property
    def _value(self) -> str:
        return "".join(json.loads(self.raw))

    def _holds_lines(self) -> bool:
        items = json.loads(self.raw)
        return isinstance(items, list) and not any("\n" in item[:-1] for item in items)

    def _separator(self) -> str:
        if len(self._items) > 1:
            return self.raw[self._items[0].end() : self._items[1].start()]
        opening = self._opened.partition('"')[0][1:]
        return "," + (opening or " " * self.before.endswith(" "))

    @cached_property
    def _opened(self) -> str:
        """`raw`, with an empty string in it if it is `[]`. Its key is indented three levels."""
        if self._items:
            return self.raw
        key_line = re.search(r'(\r?\n)([ \t]*)"source"\s*:\s*\Z', self.before)
        if not key_line:
            return '[""]'
        line_end, indent = key_line.groups()
        return f'[{line_end}{indent}{indent[: len(indent) // 3]}""{line_end}{indent}]'
