"""A cause of a stuck loss that shows without running the notebook."""

from __future__ import annotations

from nbpatch.faults.fragment import Fragment
from nbpatch.model.frozen import frozen
from nbpatch.model.place import Place
from nbpatch.model.problem import Note

OUTDATED = "this output may be older than the code"


@frozen
class Fault:
    """`code` names the cause, and `message` says it in one clause. A mend edits at `sites`.

    One that is `minor` can be mended, but stalls no run, so it is not reported as a cause.
    """

    code: str
    place: Place | None
    message: str
    evidence: str
    recipe: str = ""
    sites: tuple[Fragment, ...] = ()
    related: tuple[Note, ...] = ()
    minor: bool = False
    outdated: bool = False  # the saved output that shows it may be older than the code
    run: int | None = None

    @property
    def note(self) -> Note:
        doubt = f"; {OUTDATED}" if self.outdated else ""
        return Note(f"{self.message} ({self.evidence}{doubt})", self.place, self.recipe)
