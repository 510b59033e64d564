"""Plain results that the engine produces and the reports render."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nbpatch.model.place import Place
from nbpatch.model.problem import Note

NOT_FOR_THIS_RUN = "its `when` does not hold"  # the detail of a step that is skipped for that

Status = Literal["changed", "unchanged", "refused", "skipped", "error"]
RunChoice = int | Literal["all"] | None
Plain = bool | int | float | str | list["Plain"] | None


@dataclass(frozen=True)
class Reading:
    """What one setting of a run comes to, and the trail from its use back to its origin."""

    status: Literal["found", "absent", "unknown"]
    value: Plain = None
    place: Place | None = None
    reason: str = ""
    trail: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunSummary:
    number: int
    framework: str
    optimizer: str
    place: Place
    settings: Mapping[str, Reading]
    notes: tuple[Note, ...] = ()
    rate_curve: tuple[float, ...] = ()  # factors of the peak, evenly spaced over the run


@dataclass(frozen=True)
class Inspection:
    """The runs of one file. `error` says why the file could not be read, if it could not."""

    path: Path
    runs: tuple[RunSummary, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str = ""


@dataclass(frozen=True)
class StepOutcome:
    """What became of one setting, or of one step of another kind.

    `place` is in the patched file and `original_place` in the file as it was read.
    """

    name: str
    status: Status
    old: str = ""
    new: str = ""
    detail: str = ""
    place: Place | None = None
    original_place: Place | None = None
    run: int | None = None
    recipe: str = ""


@dataclass(frozen=True)
class CellChange:
    cell: int
    before: str
    after: str


@dataclass(frozen=True)
class FileOutcome:
    """What a recipe did to one file. In a dry run, `changed` means that it would change."""

    path: Path
    status: Status
    reason: str = ""
    place: Place | None = None
    steps: tuple[StepOutcome, ...] = ()
    warnings: tuple[str, ...] = ()
    changes: tuple[CellChange, ...] = ()
