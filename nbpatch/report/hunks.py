"""Unified diffs of lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from nbpatch.notebook.line_diff import Lines, differences

CONTEXT = 3


@dataclass(frozen=True)
class Hunk:
    """Each row is a sign, and the index of its line: in the new text for `+`, else in the old."""

    old: range
    new: range
    rows: tuple[tuple[str, int], ...]

    @property
    def header(self) -> str:
        return f"@@ -{_span(self.old)} +{_span(self.new)} @@"


def hunks(old: Lines, new: Lines) -> Iterator[Hunk]:
    group: list[tuple[range, range]] = []
    for removed, added in differences(old, new):
        if group and removed.start - group[-1][0].stop > 2 * CONTEXT:
            yield _hunk(group, len(old))
            group = []
        group.append((removed, added))
    if group:
        yield _hunk(group, len(old))


def _hunk(group: list[tuple[range, range]], old_length: int) -> Hunk:
    (first_old, first_new), (last_old, last_new) = group[0], group[-1]
    above, below = min(CONTEXT, first_old.start), min(CONTEXT, old_length - last_old.stop)
    old = range(first_old.start - above, last_old.stop + below)
    new = range(first_new.start - above, last_new.stop + below)
    rows: list[tuple[str, int]] = []
    position = old.start
    for removed, added in group:
        rows += [(" ", index) for index in range(position, removed.start)]
        rows += [("-", index) for index in removed] + [("+", index) for index in added]
        position = removed.stop
    rows += [(" ", index) for index in range(position, old.stop)]
    return Hunk(old, new, tuple(rows))


def _span(lines: range) -> str:
    return f"{lines.start + bool(lines)},{len(lines)}"
