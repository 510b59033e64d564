"""Patch or inspect files on disk. One file's trouble becomes its result, and stops no other."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from nbpatch.model.errors import NbpatchError, OtherLanguage, Refusal
from nbpatch.model.outcomes import CellChange, FileOutcome, Inspection, RunChoice, Status
from nbpatch.model.place import SCRIPT_CELL, Place
from nbpatch.notebook.document import Document
from nbpatch.notebook.files import parse_document, read_document, write_document
from nbpatch.project import journal
from nbpatch.project.processes import map_in_order
from nbpatch.recipe.model import Step

_CRASHED = "the process that read it died, perhaps for lack of memory. Try this file alone."


@dataclass(frozen=True)
class Job:
    """The steps for one file. With `skip`, it is not read, and that is the reason.

    A `patcher` is for steps that depend on what the file holds: it fits them, and applies them.
    """

    path: Path
    steps: tuple[Step, ...]
    run: RunChoice = None
    output: Path | None = None
    skip: str = ""
    patcher: Callable[[Document, RunChoice], tuple[FileOutcome, Document]] | None = None


@dataclass(frozen=True)
class FileResult:
    """An outcome, and what reports need of the file itself.

    `file_lines` maps places to true lines of the file, as it now stands on disk.
    `contents` holds a changed file's bytes, old and new, where they were asked for.
    """

    outcome: FileOutcome
    written: Path | None = None
    file_lines: Mapping[Place, int] = field(default_factory=dict)
    contents: tuple[bytes, bytes] | None = None


@dataclass(frozen=True)
class Draft:
    """A patch that is worked out and not written. `document` is None if there is none to write."""

    job: Job
    result: FileResult
    document: Document | None = None


def patch_files(
    jobs: Sequence[Job],
    *,
    write: bool,
    keep_contents: bool = False,
    locate: bool = False,
    processes: int | None = None,
) -> Iterator[FileResult]:
    work = partial(_patch_file, write=write, keep_contents=keep_contents, locate=locate)
    try:
        yield from map_in_order(work, jobs, lambda job: failure(job.path, _CRASHED), processes)
    finally:
        if write:
            journal.prune()


def inspect_files(paths: Sequence[Path], processes: int | None = None) -> Iterator[Inspection]:
    return map_in_order(
        _inspect_file, paths, lambda path: Inspection(path, error=_CRASHED), processes
    )


def draft_patch(job: Job, *, keep_contents: bool = False, locate: bool = False) -> Draft:
    if job.skip:
        return Draft(job, FileResult(FileOutcome(job.path, "skipped", job.skip)))
    try:
        from nbpatch.engine.patch import patch_document

        original = read_document(job.path)
        if job.patcher:
            outcome, patched = job.patcher(original, job.run)
        else:
            outcome, patched = patch_document(original, job.steps, job.run)
        changed = outcome.status == "changed"
        result = FileResult(
            outcome,
            file_lines=_file_lines(original, outcome) if locate else {},
            contents=(original.data, patched.to_bytes()) if changed and keep_contents else None,
        )
    except Exception as error:
        return Draft(job, failure(job.path, error))
    # Whoever names an output expects it to exist, even if there was nothing left to change.
    copied = job.output is not None and outcome.status == "unchanged"
    return Draft(job, result, patched if changed or copied else None)


def write_draft(draft: Draft) -> FileResult:
    """Writes the file, and its entry in the undo journal."""
    if draft.document is None:
        return draft.result
    job, outcome = draft.job, draft.result.outcome
    entry = None
    try:
        try:
            entry = _record(job, outcome, draft.document)
        except OSError as error:
            warning = f"cannot be undone: the journal in {journal.folder()} was not written"
            warnings = (*outcome.warnings, f"This write {warning} ({error.strerror}).")
            outcome = replace(outcome, warnings=warnings)
        file_lines = draft.result.file_lines
        if file_lines:
            file_lines = _file_lines(parse_document(job.path, draft.document.to_bytes()), outcome)
        write_document(draft.document, job.output)
    except Exception as error:
        if entry:
            entry.discard()
        return failure(job.path, error)
    return replace(
        draft.result, outcome=outcome, written=job.output or job.path, file_lines=file_lines
    )


def _record(job: Job, outcome: FileOutcome, document: Document) -> journal.Entry:
    before: bytes | None = document.data
    if job.output:
        before = job.output.read_bytes() if job.output.is_file() else None
    recipes = ", ".join(dict.fromkeys(step.recipe for step in job.steps or outcome.steps))
    return journal.record(job.output or job.path, before, document.to_bytes(), recipes)


def _patch_file(job: Job, *, write: bool, keep_contents: bool, locate: bool) -> FileResult:
    draft = draft_patch(job, keep_contents=keep_contents, locate=locate)
    return write_draft(draft) if write else draft.result


def _inspect_file(path: Path) -> Inspection:
    try:
        from nbpatch.engine.inspect import inspect_document

        return inspect_document(read_document(path))
    except Exception as error:
        return Inspection(path, error=explain(path, error))


def _file_lines(document: Document, outcome: FileOutcome) -> dict[Place, int]:
    places = {outcome.place}
    places |= {place for step in outcome.steps for place in (step.place, step.original_place)}
    places |= {change_place(change) for change in outcome.changes}
    places |= {leading_place(warning) for warning in outcome.warnings}
    lengths = {cell.number: cell.source.count("\n") + 1 for cell in document.cells}
    return {
        place: document.file_line(place.cell, min(place.line, lengths[place.cell]))
        for place in places
        if place and not place.module and place.cell in lengths
    }


def leading_place(message: str) -> Place | None:
    """The place that a message opens with, as a warning does."""
    match = re.match(r"(?:cell (\d+), )?line (\d+):", message)
    return Place(int(match[1] or SCRIPT_CELL), int(match[2])) if match else None


def change_place(change: CellChange) -> Place:
    """The first line of the old cell that a change touches."""
    pairs = zip(change.before.split("\n"), change.after.split("\n"), strict=False)
    line = next((n for n, (old, new) in enumerate(pairs, 1) if old != new), None)
    return Place(change.cell, line or change.before.count("\n") + 1)


def failure(path: Path, problem: Exception | str) -> FileResult:
    status: Status = "refused" if isinstance(problem, Refusal) else "error"
    status = "skipped" if isinstance(problem, OtherLanguage) else status
    reason = problem if isinstance(problem, str) else explain(path, problem)
    return FileResult(FileOutcome(path, status, reason))


def explain(path: Path, error: Exception) -> str:
    """The reason to give for a file, whose name the report puts in front."""
    if isinstance(error, NbpatchError | Refusal):
        return str(error).removeprefix(f"{path}: ")
    if isinstance(error, OSError):
        return f"{error.strerror or error}."
    if isinstance(error, MemoryError):
        return "there is not enough memory for it. Clear its outputs, or use --jobs 1."
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"nbpatch failed on this file, and left it as it was.\n"
        f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})\n"
        "This is a bug in nbpatch. Please report it, with the file if you can."
    )
