"""Plain results that the engine produces and the reports render."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from nbpatch.model.place import Place
from nbpatch.model.problem import Note, Problem
from nbpatch.model.settings import ADAPTER_SETTINGS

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
    pretrained: Place | None = None  # where its model's weights are loaded
    warmup_share: float | None = None  # where the notebook gives it as a share of the run

    @property
    def shown_settings(self) -> dict[str, Reading]:
        """For people: without an adapter's settings where there is no adapter."""
        rows = self.settings.items()
        return {n: r for n, r in rows if n not in ADAPTER_SETTINGS or r.status != "absent"}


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
    `value` is what a setting comes to afterwards, as data.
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
    value: Plain = None


@dataclass(frozen=True)
class CellChange:
    """`module` names the file, as in `Place`, where it is not the one that was asked for."""

    cell: int
    before: str
    after: str
    module: str = ""

    @property
    def place(self) -> Place:
        """The first line of the old cell that it touches."""
        pairs = zip(self.before.split("\n"), self.after.split("\n"), strict=False)
        line = next((n for n, (old, new) in enumerate(pairs, 1) if old != new), None)
        return Place(self.cell, line or self.before.count("\n") + 1, self.module)


@dataclass(frozen=True)
class FileOutcome:
    """What a recipe did to one file. In a dry run, `changed` means that it would change.

    `reason` and `place` are `problem` as text and its first place, and `warnings` are `notes`.
    """

    path: Path
    status: Status
    reason: str = ""
    place: Place | None = None
    steps: tuple[StepOutcome, ...] = ()
    warnings: tuple[str, ...] = ()
    changes: tuple[CellChange, ...] = ()
    problem: Problem | None = None
    notes: tuple[Note, ...] = ()

    @classmethod
    def stopped(cls, path: Path, status: Status, problem: Problem) -> FileOutcome:
        return cls(path, status, str(problem), problem.place, problem=problem)

    def with_notes(self, *notes: Note) -> FileOutcome:
        warnings = tuple(dict.fromkeys((*self.warnings, *map(str, notes))))
        return replace(self, warnings=warnings, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def file_of(self, module: str) -> Path:
        return Path(os.path.normpath(self.path.parent / module)) if module else self.path

    @property
    def changed_files(self) -> list[Path]:
        return [*dict.fromkeys(self.file_of(change.module) for change in self.changes)]


@dataclass(frozen=True)
class FileResult:
    """An outcome, and what reports need of the files themselves.

    `file_lines` maps places to true lines of their file, as it now stands on disk.
    `contents` holds each changed file's bytes, old and new, where they were asked for.
    """

    outcome: FileOutcome
    written: Path | None = None
    file_lines: Mapping[Place, int] = field(default_factory=dict)
    contents: Mapping[Path, tuple[bytes, bytes]] = field(default_factory=dict)
