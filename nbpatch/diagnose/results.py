"""Plain results of a diagnosis: causes, their mends, and what proves a mend."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nbpatch.model.outcomes import FileOutcome, Plain
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.model.site import Site
from nbpatch.validate.trial_results import PairedComparison, Search

# `mended` is for a file whose every cause has a proven mend, written or not.
Verdict = Literal["healthy", "cause-found", "mended", "inconclusive", "error"]
Blame = Literal["code", "data", "settings"]


@dataclass(frozen=True)
class Mend:
    """A recipe and its parameters: one way to mend a cause."""

    recipe: str
    parameters: Mapping[str, Plain | Site] = field(default_factory=dict)


@dataclass(frozen=True)
class ClosedLeak:
    """A leak's size before its mend. After it, the size is 0."""

    measure: str
    before: float


@dataclass(frozen=True)
class Proof:
    """That a mend helps, or closes a leak. Closing one may make the training loss worse."""

    comparison: PairedComparison | None = None
    leak: ClosedLeak | None = None


@dataclass(frozen=True)
class Cause:
    """Why a run does not learn, and where a person would edit.

    `message` is one sentence for a student. `mends` are candidates, the smallest edit first, and
    `choices` stand in their place where the mend is the user's call. `mend`, `proof` and `patch`
    are set once trials have shown that a candidate helps. `related` are further places.
    `attempt` says why no candidate was proven. One that is not `certain` is a suspect: healthy
    runs show it too, so it counts only if its mend gains much.
    """

    code: str
    place: Place | None
    message: str
    evidence: str
    mends: tuple[Mend, ...] = ()
    choices: tuple[str, ...] = ()
    related: tuple[Note, ...] = ()
    certain: bool = True
    attempt: str = ""
    mend: Mend | None = None
    proof: Proof | None = None
    patch: FileOutcome | None = None

    @property
    def recipe(self) -> str | None:
        """The recipe that was proven, or else the first candidate."""
        mend = self.mend or next(iter(self.mends), None)
        return mend.recipe if mend else None


@dataclass(frozen=True)
class Diagnosis:
    """The causes found in one file, the likeliest first, with places in the file as it was read.

    `patch` holds all the proven mends, and `comparison` is theirs where there are several.
    `losses` are those of the run as it stands, `mended_losses` those after the patch, and `guess`
    is the loss of guessing. `search` is the rate search, if one was made.
    """

    path: Path
    verdict: Verdict
    reason: str = ""
    causes: tuple[Cause, ...] = ()
    notes: tuple[Note, ...] = ()
    ran: bool = False
    blame: Blame | None = None
    patch: FileOutcome | None = None
    comparison: PairedComparison | None = None
    written: bool = False
    saved: Path | None = None
    losses: tuple[float, ...] = ()
    mended_losses: tuple[float, ...] = ()
    guess: float | None = None
    search: Search | None = None
    seconds: float = 0.0
