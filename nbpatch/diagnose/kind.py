"""What a file in `causes/` defines, and the helpers that those files share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.examination.evidence import Located
from nbpatch.diagnose.results import Cause, Mend
from nbpatch.model.outcomes import Plain
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.model.site import parse_locations, place_of

Area = Literal["Loop", "Data", "Loss", "Model", "Settings"]


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One cause. `summary` is the student's sentence; `test` and `mend` are for the docs.

    `leak` is set for a cause whose mend may raise the training loss. It names a measure and takes
    it, and the mend is proven when that is 0. The place of a `setting` is where its value is
    written. A cause `of_data` is not named when the data was a stand-in, and one that
    `is_last_resort` only where no other explains the run.
    """

    code: str
    area: Area
    summary: str
    test: str
    mend: str
    check: Callable[[Case], Cause | None]
    leak: tuple[str, Callable[[Case], float | None]] | None = None
    setting: str = ""
    of_data: bool = False
    is_last_resort: bool = False

    def found(
        self,
        at: str | Place | None,
        evidence: str,
        *mends: Mend | None,
        choices: Sequence[str] = (),
        related: Iterable[tuple[str, str | None]] = (),
        certain: bool = True,
        message: str = "",
    ) -> Cause:
        """`related` pairs a remark with a site. Those on the cause's own line are left out."""
        place = at if isinstance(at, Place) else place_at(at)
        notes = (Note(remark, place_at(site)) for remark, site in related)
        return Cause(
            self.code,
            place,
            message or self.summary,
            evidence,
            tuple(filter(None, mends)),
            tuple(choices),
            tuple(note for note in notes if note.place not in (None, place)),
            certain,
        )


def place_at(site: str | None) -> Place | None:
    return place_of(parse_locations(site)[0]) if site else None


def mend(recipe: str, **parameters: Plain) -> Mend:
    """Parameters that the run could not supply are left for the recipe to find."""
    return Mend(recipe, {name: value for name, value in parameters.items() if value is not None})


def name_of(operation: Located) -> str:
    return operation["layer"] or operation["name"]


def shape(sizes: Sequence[int]) -> str:
    return str(tuple(sizes))
