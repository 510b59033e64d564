"""What a recipe tells a mend besides the place: numbers, words and further places."""

from __future__ import annotations

from collections.abc import Mapping

from nbpatch.faults.code import Code
from nbpatch.faults.fragment import Fragment
from nbpatch.model.frozen import frozen
from nbpatch.model.site import Location

Option = int | float | str | tuple[Location, ...]


@frozen
class Options:
    """One that the recipe left at `auto` is not among `given`."""

    code: Code
    given: Mapping[str, Option]

    def number(self, name: str) -> float | None:
        value = self.given.get(name)
        return value if isinstance(value, int | float) else None

    def whole(self, name: str) -> int | None:
        value = self.given.get(name)
        return value if isinstance(value, int) else None

    def word(self, name: str) -> str:
        value = self.given.get(name)
        return value if isinstance(value, str) else ""

    def fragments(self, name: str) -> list[Fragment]:
        value = self.given.get(name)
        locations = value if isinstance(value, tuple) else ()
        return [each for location in locations for each in self.code.at(location)]
