"""Patch one file: work the patch out as a draft, and then write it."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.model.outcomes import FileOutcome, FileResult, RunChoice
from nbpatch.model.place import Place
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.document import Document
from nbpatch.notebook.files import parse_document, write_document
from nbpatch.notebook.other_files import open_document
from nbpatch.project import journal
from nbpatch.project.failures import failure
from nbpatch.recipe.model import Step


@frozen
class Job:
    """The steps for one file. With `skip`, it is not read, and that is the reason.

    A `patcher` is for steps that depend on what the file holds: it fits them, and applies them.
    With `exemptions`, a setting that is marked to be ignored is left out, and not refused.
    """

    path: Path
    steps: tuple[Step, ...]
    run: RunChoice = None
    output: Path | None = None
    skip: str = ""
    patcher: Callable[[Document, RunChoice], tuple[FileOutcome, Document]] | None = None
    follow: bool = False
    exemptions: bool = False


@frozen
class Draft:
    """A patch that is worked out and not written. `document` is None if there is none to write."""

    job: Job
    result: FileResult
    document: Document | None = None


def draft_patch(
    job: Job,
    *,
    keep_contents: bool = False,
    locate: bool = False,
    disk: Disk | None = None,
    name_readers: bool = True,
) -> Draft:
    if job.skip:
        return Draft(job, FileResult(FileOutcome(job.path, "skipped", job.skip)))
    try:
        # Whoever names an output wants the originals left as they are.
        original = open_document(job.path, disk or Disk(), job.follow and not job.output)
        outcome, patched = _patch(job, original)
        if name_readers and patched.others:
            from nbpatch.engine.readers import other_readers

            outcome = outcome.with_notes(*other_readers(patched))
        files = (patched, *patched.others.values()) if keep_contents else ()
        edited = (each for each in files if each.changed_sources())
        result = FileResult(
            outcome,
            file_lines=_file_lines(patched, outcome, is_written=False) if locate else {},
            contents={each.path: (each.data, each.to_bytes()) for each in edited},
        )
    except Exception as error:
        return Draft(job, failure(job.path, error))
    # An output must exist, even if there was nothing left to change.
    copied = job.output is not None and outcome.status == "unchanged"
    return Draft(job, result, patched if outcome.status == "changed" or copied else None)


def _patch(job: Job, document: Document) -> tuple[FileOutcome, Document]:
    if job.patcher:
        return job.patcher(document, job.run)
    if job.exemptions:
        from nbpatch.engine.exempt import patch_unless_exempt

        return patch_unless_exempt(document, job.steps, job.run)
    from nbpatch.engine.patch import patch_document

    return patch_document(document, job.steps, job.run)


def write_draft(draft: Draft) -> FileResult:
    """Writes its files, all or none, and their entries in the undo journal."""
    job, result, document = draft.job, draft.result, draft.document
    if document is None:
        return result
    recipes = ", ".join(dict.fromkeys(step.recipe for step in job.steps or result.outcome.steps))
    others = [each for each in document.others.values() if each.changed_sources()]
    try:
        document = _on_latest_save(document)
        # The named file is recorded even if only others change, so that `undo` can be given it.
        writes = [journal.Write(d.path, d.data, d.to_bytes()) for d in (document, *others)]
        if job.output:
            before = job.output.read_bytes() if job.output.is_file() else None
            writes[0] = journal.Write(job.output, before, writes[0].after)
        if result.file_lines:
            result = replace(result, file_lines=_file_lines(document, result.outcome, True))
        with journal.recorded(writes, recipes) as notes:
            if others:
                from nbpatch.notebook.together import write_documents

                write_documents([document, *others])
            else:
                write_document(document, job.output)
    except Exception as error:
        return failure(job.path, error)
    is_written = job.output or document.changed_sources()
    written = writes[0].path if is_written else Path(os.path.normpath(others[0].path))
    return replace(result, outcome=result.outcome.with_notes(*notes), written=written)


def _on_latest_save(document: Document) -> Document:
    """An open notebook is saved again and again. That is no conflict while its code is the same."""
    with suppress(OSError, NbpatchError):
        if (data := document.path.read_bytes()) != document.data:
            saved = parse_document(document.path, data)
            if saved.cells == document.form.cells:
                return replace(document, form=saved.form)
    return document


def _file_lines(patched: Document, outcome: FileOutcome, is_written: bool) -> dict[Place, int]:
    places = {outcome.place, *(each.place for each in outcome.changes)}
    places |= {place for step in outcome.steps for place in (step.place, step.original_place)}
    places |= {note.place for note in outcome.notes}
    lines = {}
    for module, document in {"": patched, **patched.others}.items():
        form = document.form
        if is_written and document.path.suffix.lower() == ".ipynb":
            form = parse_document(document.path, document.to_bytes()).form
        cells = document.cells if is_written else form.cells
        lengths = {cell.number: cell.source.count("\n") + 1 for cell in cells}
        for place in places:
            if place and place.module == module and place.cell in lengths:
                lines[place] = form.file_line(place.cell, min(place.line, lengths[place.cell]))
    return lines
