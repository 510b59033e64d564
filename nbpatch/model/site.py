"""The exact place of an expression, as a diagnosis names it and a recipe takes it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nbpatch.model.place import SCRIPT_CELL, Place

_SITE = re.compile(r"(?:(\d{1,9}):|(.+\.py):)?(\d{1,9})(?::(\d{1,9})-(\d{1,9}):(\d{1,9}))?")


@dataclass(frozen=True, order=True)
class Site:
    """One expression or statement of the user's code. Columns are those of `ast`."""

    place: Place
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        """As a recipe takes it: `3:5:4-5:21`, or `model.py:5:4-5:21` in a module."""
        where = self.place.module or self.place.cell
        return f"{where}:{self.place.line}:{self.column}-{self.end_line}:{self.end_column}"


Location = Site | Place  # a Place stands for whatever is on its line


def parse_locations(text: str) -> tuple[Location, ...]:
    """Read `3:5`, `12` (a script's line) or `3:5:4-5:21`, joined by commas. `auto` is none."""
    if text.strip().lower() == "auto":
        return ()
    locations: list[Location] = []
    for part in text.split(","):
        match = _SITE.fullmatch(part.strip())
        if not match:
            raise ValueError(
                f"{part.strip()[:40]!r} is not a place. Write CELL:LINE, as in 3:12, or in a "
                "script the line alone."
            )
        place = Place(int(match[1] or SCRIPT_CELL), int(match[3]), match[2] or "")
        locations.append(Site(place, *map(int, match.group(4, 5, 6))) if match[4] else place)
    return tuple(locations)


def place_of(location: Location) -> Place:
    return location.place if isinstance(location, Site) else location
