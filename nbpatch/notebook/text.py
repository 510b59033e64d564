"""Changes to text as splices, so that what lies between them is never rewritten."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from nbpatch.notebook.line_diff import common_ends, differences

# Python's own line ends. `str.splitlines` would also split at a form feed and at U+2028.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\r|\n")


class Splice(NamedTuple):
    """Put `text` in the place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def splice(text: str, splices: Iterable[Splice]) -> str:
    """Carry out splices that are in order and do not overlap."""
    pieces, position = [], 0
    for start, end, replacement in splices:
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])


def split_lines(text: str) -> list[str]:
    """The lines as Python counts them, each with its line end."""
    return _LINE.findall(text)


def line_starts(text: str) -> list[int]:
    """The offset of each line, and then the length of the text."""
    return [0, *accumulate(map(len, split_lines(text)))]


def with_newlines(text: str) -> str:
    return _LINE_END.sub("\n", text) if "\r" in text else text


def byte_length(text: str) -> int:
    """The width of `text` as `ast` counts columns."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def splices_between(stored: str, wanted: str, default_line_end: str = "\n") -> list[Splice]:
    """Small splices that turn `stored` into `wanted`, whose "\\n" become the stored line ends."""
    stored_lines = split_lines(stored)
    starts = line_starts(stored)
    first_end = _LINE_END.search(stored)
    line_end = first_end.group() if first_end else default_line_end
    old_lines, new_lines = split_lines(with_newlines(stored)), split_lines(wanted)
    splices = []
    for first, last, text in _changed_lines(old_lines, new_lines):
        own_end = _LINE_END.search(stored_lines[first]) if first < last else None
        new = text.replace("\n", own_end.group() if own_end else line_end)
        old = stored[starts[first] : starts[last]]
        # A lone "\r" must not meet a "\n", or the two lines that they end would become one.
        if stored.endswith("\r", 0, starts[first]) and new.startswith("\n"):
            new = "\r" + new
        last_written = new[-1:] or stored[starts[first] - 1 : starts[first]]
        if last_written == "\r" and stored.startswith("\n", starts[last]):
            new += "\r"
        head, tail = common_ends(old, new)
        splices.append(
            Splice(starts[first] + head, starts[last] - tail, new[head : len(new) - tail])
        )
    return splices


def _changed_lines(old: list[str], new: list[str]) -> Iterator[Splice]:
    """Like splices, but counted in lines."""
    for removed, added in differences(old, new):
        if len(removed) == len(added):
            pairs = zip(removed, added, strict=True)
            yield from (Splice(at, at + 1, new[to]) for at, to in pairs if old[at] != new[to])
        else:
            yield Splice(removed.start, removed.stop, "".join(new[added.start : added.stop]))
