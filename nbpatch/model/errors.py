"""The ways in which nbpatch says no. Each holds a `Problem`, and takes the same fields."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.model.place import Place
from nbpatch.model.problem import Note, Problem


class ProblemError(Exception):
    def __init__(
        self,
        what: str | Problem,
        at: Place | None = None,
        why: str = "",
        advice: str = "",
        related: Iterable[Note] = (),
        file: object = "",
    ) -> None:
        if not isinstance(what, Problem):
            what = Problem(what, at, why, advice, tuple(related), str(file))
        self.problem = what
        super().__init__(self.problem)


class NbpatchError(ProblemError):
    """Bad usage, recipe, config or file."""


class OtherLanguage(NbpatchError):
    """A sound notebook whose code is not Python."""


class Refusal(ProblemError):
    """The input is sound, but the change cannot be made with certainty."""


class NoMatch(Refusal):
    """The file holds nothing for a step to act on."""
