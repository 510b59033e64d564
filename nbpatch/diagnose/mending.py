"""Apply a mend's recipe to a document in memory, and join several mends into one patch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nbpatch.analysis.codegen import spell
from nbpatch.diagnose.results import Cause, Mend
from nbpatch.engine.patch import patch_document
from nbpatch.engine.places import cell_changes
from nbpatch.model.errors import NbpatchError
from nbpatch.model.outcomes import FileOutcome, RunChoice
from nbpatch.notebook.document import Document
from nbpatch.transfer.authoring import Outline


@dataclass(frozen=True)
class Mended:
    """`document` is the one that was given, unless `patch` changed it."""

    mend: Mend
    patch: FileOutcome
    document: Document

    @property
    def is_changed(self) -> bool:
        return self.patch.status == "changed"


def arguments_of(mend: Mend) -> dict[str, str]:
    """As a user would type them after `--set`."""

    def typed(value: object) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return spell(value) if isinstance(value, float) else str(value)

    return {name: typed(value) for name, value in mend.parameters.items()}


def outline_of(mends: Sequence[Mend]) -> Outline:
    steps = [{"use": mend.recipe, "with": arguments_of(mend)} for mend in mends]
    return Outline(steps=[{key: item for key, item in step.items() if item} for step in steps])


def apply_mend(document: Document, mend: Mend, run: RunChoice) -> Mended:
    try:
        steps = outline_of([mend]).bound("diagnose")
    except NbpatchError as error:
        return Mended(mend, FileOutcome.stopped(document.path, "error", error.problem), document)
    return Mended(mend, *patch_document(document, steps, run))


def attempts(document: Document, cause: Cause, run: RunChoice) -> Iterator[Mended]:
    """Each candidate, with no patch twice. If none fits, the recipe looks for the place itself."""
    seen: list[Document] = []
    for mend in cause.mends:
        mended = apply_mend(document, mend, run)
        if not (mended.is_changed and mended.document in seen):
            yield mended
        seen += [mended.document] if mended.is_changed else []
    if not seen and cause.mends and "at" in (first := cause.mends[0]).parameters:
        unplaced = {name: value for name, value in first.parameters.items() if name != "at"}
        mended = apply_mend(document, replace(first, parameters=unplaced), run)
        if mended.is_changed:
            yield mended


def joined_patch(original: Document, mended: Sequence[Mended]) -> FileOutcome:
    """The mends were made one after the other, starting from `original`."""
    outcome = FileOutcome(
        original.path,
        "changed",
        steps=tuple(step for each in mended for step in each.patch.steps),
        changes=tuple(cell_changes(original, mended[-1].document)),
    )
    return outcome.with_notes(*(note for each in mended for note in each.patch.notes))
