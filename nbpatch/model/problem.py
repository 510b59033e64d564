"""Problems and notes as data. A place stays a `Place` until a report prints it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from nbpatch.model.place import Place

Move = Callable[[Place], Place | None]


@dataclass(frozen=True)
class Note:
    """Something worth knowing about a run, and the recipe that mends it if there is one."""

    message: str
    place: Place | None = None
    recipe: str = ""
    asks_for_run: bool = False  # it is settled once the change has been measured
    quotes_comment: bool = False

    def moved(self, move: Move) -> Note:
        return replace(self, place=self.place and move(self.place))

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


@dataclass(frozen=True)
class Problem:
    """What could not be done, where, why, and what to do next. It prints as:

    cannot tell how long the run is.
    cell 7, line 12: train_loader has no length.
    Give it with --set total_steps=N.

    `what` and `why` are clauses with no full stop; `advice` is whole sentences. Each of `related`
    is a line of its own, for a further place that matters. `file` is printed in front, where no
    report does that already.
    """

    what: str
    at: Place | None = None
    why: str = ""
    advice: str = ""
    related: tuple[Note, ...] = ()
    file: str = ""

    @property
    def place(self) -> Place | None:
        """The first place that it names."""
        return self.at or next((note.place for note in self.related if note.place), None)

    def moved(self, move: Move) -> Problem:
        related = tuple(note.moved(move) for note in self.related)
        return replace(self, at=self.at and move(self.at), related=related)

    def under(self, heading: object) -> Problem:
        """With a file's name, or some other heading, in front."""
        return replace(self, file=f"{heading}: {self.file}" if self.file else str(heading))

    def __str__(self) -> str:
        if self.why:
            head = [_sentence(self.what), str(Note(_sentence(self.why), self.at))]
        else:
            head = [str(Note(_sentence(self.what), self.at))]
        text = "\n".join(filter(None, (*head, *map(str, self.related), self.advice)))
        return f"{self.file}: {text}" if self.file else text


def _sentence(clause: str) -> str:
    return clause if clause.endswith((".", "?", "!")) else f"{clause}."
