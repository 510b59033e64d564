"""Follow a line from one version of a document to another."""

from __future__ import annotations

from difflib import SequenceMatcher
from functools import lru_cache

from nbpatch.model.place import Place
from nbpatch.notebook.document import Document


def move_place(place: Place | None, source: Document, target: Document) -> Place | None:
    """A line that is new or gone maps to the nearest one that both have."""
    if not place or place.module or source is target:
        return place
    try:
        before, after = source.cell(place.cell).source, target.cell(place.cell).source
    except LookupError:
        return place
    lines = _line_map(before, after) if before != after else []
    return Place(place.cell, lines[place.line - 1]) if 0 < place.line <= len(lines) else place


@lru_cache(maxsize=64)
def _line_map(before: str, after: str) -> list[int]:
    old, new = before.split("\n"), after.split("\n")
    return [
        min(new_start + offset + 1, max(new_end, new_start + 1), len(new))
        for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
        for offset in range(end - start)
    ]
