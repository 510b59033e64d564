"""Two versions of a document: the cells that differ, and where each line went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache

from nbpatch.model.outcomes import CellChange
from nbpatch.model.place import Place
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import other_document


def cell_changes(original: Document, patched: Document) -> Iterator[CellChange]:
    for module, document in {"": patched, **patched.others}.items():
        before = other_document(original, module) if module else original
        for old, new in zip(before.cells if before else (), document.cells, strict=True):
            if old.source != new.source:
                yield CellChange(old.number, old.source, new.source, module)


@lru_cache(maxsize=64)
def differing_lines(change: CellChange) -> tuple[str, str]:
    """The lines that a cell has lost, and those that it has gained."""
    old, new = Counter(change.before.split("\n")), Counter(change.after.split("\n"))
    return "\n".join((old - new).elements()), "\n".join((new - old).elements())


def move_place(place: Place | None, source: Document, target: Document) -> Place | None:
    """A line that is new or gone maps to the nearest one that both have."""
    if not place or source is target:
        return place
    if place.module and not any(place.module in each.others for each in (source, target)):
        return place
    old, new = (other_document(d, place.module) if place.module else d for d in (source, target))
    if not (old and new and any(cell.number == place.cell for cell in old.cells)):
        return place
    before, after = old.cell(place.cell).source, new.cell(place.cell).source
    lines = _line_map(before, after) if before != after else []
    return replace(place, line=lines[place.line - 1]) if 0 < place.line <= len(lines) else place


@lru_cache(maxsize=64)
def _line_map(before: str, after: str) -> list[int]:
    old, new = before.split("\n"), after.split("\n")
    return [
        min(new_start + offset + 1, max(new_end, new_start + 1), len(new))
        for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
        for offset in range(end - start)
    ]
