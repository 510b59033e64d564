"""The cells that this kernel has run, and the notebook that their latest versions amount to."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from nbpatch.magics.names import names_of
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.text import with_newlines

_OWN_LINE = re.compile(r"\s*(%nbpatch\b.*|%(re)?load_ext\s+nbpatch\b.*|#.*|)\s*")
_NUMBER_OR_COMMENT = re.compile(r"(?<![\w.])\d[\w.]*(?:(?<=[eE])[-+]\d+)?|#.*")
# The share of their tokens that two versions of a cell have in common. Cells that only act on
# what exists, such as `df = df.dropna()`, often look alike, and so must match more closely.
_ALIKE = 0.6
_ALIKE_IF_ONLY_ACTING = 0.9
_MOST_TOKENS_COMPARED = 1000


@dataclass(frozen=True)
class Execution:
    """`count` is the N of `In [N]`. It ran no later than `time`. Not all front ends give an id."""

    count: int
    source: str
    time: float
    cell_id: str = ""


class History:
    """IPython keeps each cell's text. This adds its time and id, from when it is loaded."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._loaded = shell, time.time()
        self._seen: dict[int, tuple[float, str]] = {}

    def note_execution(self, info: Any) -> None:
        """For IPython's `pre_run_cell` event."""
        if info.store_history:
            count = len(self._shell.history_manager.input_hist_raw)
            self._seen[count] = (time.time(), self.current_cell_id())

    def current_count(self) -> int:
        return len(self._shell.history_manager.input_hist_raw) - 1

    def current_cell_id(self) -> str:
        """IPython 7 does not pass the id on, so it is read from the kernel's request."""
        kernel = getattr(self._shell, "kernel", None)
        metadata = kernel.get_parent().get("metadata", {}) if kernel else {}
        return str(metadata.get("cellId") or metadata.get("colab", {}).get("cell_id") or "")

    def executions(self) -> list[Execution]:
        sources = enumerate(self._shell.history_manager.input_hist_raw)
        return [
            Execution(count, source, *self._seen.get(count, (self._loaded, "")))
            for count, source in sources
            if source.strip()
        ]


def comparable(source: str) -> str:
    """IPython and the file differ in a cell's line ends and outer blanks."""
    return with_newlines(source).strip()


def is_only_nbpatch(source: str) -> bool:
    return all(map(_OWN_LINE.fullmatch, source.split("\n")))


def latest_versions(executions: Sequence[Execution]) -> list[Execution]:
    """Each cell once, as it ran last, in the order in which the cells first ran."""
    cells: list[Execution] = []
    for new in executions:
        if is_only_nbpatch(new.source):
            continue
        index = _earlier_version(new, cells)
        if index is None:
            cells.append(new)
            continue
        # It may have failed at first for want of a cell that was only run afterwards.
        missing = names_of(new.source).needs.difference(
            *(names_of(cell.source).sets for cell in cells[:index])
        )
        del cells[index]
        suppliers = [
            position
            for position, cell in enumerate(cells[index:], index + 1)
            if missing & (names_of(cell.source).sets - names_of(cell.source).needs)
        ]
        cells.insert(max(suppliers, default=index), new)
    return cells


def _earlier_version(new: Execution, cells: Sequence[Execution]) -> int | None:
    likeness = [(_likeness(old, new), index) for index, old in enumerate(cells)]
    best, index = max(likeness, default=(0, None))
    return index if best else None


def _likeness(old: Execution, new: Execution) -> float:
    """0 for different cells. An id settles it, and so outranks any likeness of text."""
    if old.cell_id and new.cell_id:
        return 3 * (old.cell_id == new.cell_id)
    if old.source == new.source:
        return 2
    if parse_cell(old.source).written_file != parse_cell(new.source).written_file:
        return 0
    before, after = names_of(old.source), names_of(new.source)
    fewer, more = sorted((before.sets, after.sets), key=len)
    if not fewer <= more or 2 * len(fewer) < len(more):
        return 0
    least = _ALIKE if after.sets - after.needs else _ALIKE_IF_ONLY_ACTING
    matcher = SequenceMatcher(None, _tokens(old.source), _tokens(new.source), autojunk=False)
    ratio = matcher.ratio() if matcher.quick_ratio() >= least else 0
    return ratio if ratio >= least else 0


@lru_cache(maxsize=4096)
def _tokens(source: str) -> list[str]:
    """Without numbers and comments, since those are what changes between two tries."""
    return re.findall(r"\w+|\S", _NUMBER_OR_COMMENT.sub("", source))[:_MOST_TOKENS_COMPARED]
