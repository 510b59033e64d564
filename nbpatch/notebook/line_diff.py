"""Compare two lists of lines. difflib is quadratic on a notebook's long, repetitive outputs."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

Lines = Sequence[str] | Sequence[bytes]


def differences(old: Lines, new: Lines) -> Iterator[tuple[range, range]]:
    """Each stretch of lines that was removed, with the lines that were added in its place."""
    head, tail = common_ends(old, new)
    old_stop, new_stop = len(old) - tail, len(new) - tail
    marks = _landmarks(old[head:old_stop], new[head:new_stop])
    ends = [(head - 1, head - 1), *((head + i, head + j) for i, j in marks), (old_stop, new_stop)]
    for (old_mark, new_mark), (old_end, new_end) in pairwise(ends):
        i, j = old_mark + 1, new_mark + 1
        for removed, added in _differences_between(old[i:old_end], new[j:new_end]):
            yield range(i + removed.start, i + removed.stop), range(j + added.start, j + added.stop)


def common_ends(old: Lines, new: Lines) -> tuple[int, int]:
    """How many items the two share at the front, and how many more at the back."""
    shortest = min(len(old), len(new))
    head = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    rest = shortest - head
    return head, next((at for at in range(rest) if old[~at] != new[~at]), rest)


def _differences_between(old: Lines, new: Lines) -> Iterator[tuple[range, range]]:
    i = j = 0
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and old[i] == new[j]:
            i, j = i + 1, j + 1
        else:
            removed, added = _until_agreement(old, i, new, j)
            while removed and added and old[i + removed - 1] == new[j + added - 1]:
                removed, added = removed - 1, added - 1
            yield range(i, i + removed), range(j, j + added)
            i, j = i + removed, j + added


def _until_agreement(old: Lines, i: int, new: Lines, j: int) -> tuple[int, int]:
    """How many lines to remove and to add, to reach the nearest line that both have."""
    seen_old: dict[Hashable, int] = {}
    seen_new: dict[Hashable, int] = {}
    for distance in range(max(len(old) - i, len(new) - j)):
        # A blank line says nothing of where the two agree.
        if i + distance < len(old) and (line := old[i + distance]).strip():
            if line in seen_new:
                return distance, seen_new[line]
            seen_old.setdefault(line, distance)
        if j + distance < len(new) and (line := new[j + distance]).strip():
            if line in seen_old:
                return seen_old[line], distance
            seen_new.setdefault(line, distance)
    return len(old) - i, len(new) - j


def _landmarks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The most lines that occur once on each side and in one order, as in a patience diff."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if old_counts[line] == new_counts[line] == 1}
    tops: list[tuple[int, int]] = []
    earlier = {}
    for pair in ((at, places[line]) for at, line in enumerate(old) if line in places):
        pile = bisect_left(tops, pair[1], key=lambda top: top[1])
        earlier[pair] = tops[pile - 1 : pile] if pile else []
        tops[pile : pile + 1] = [pair]
    chain = tops[-1:]
    while chain and earlier[chain[-1]]:
        chain += earlier[chain[-1]]
    return chain[::-1]
