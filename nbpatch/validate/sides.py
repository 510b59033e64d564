"""Patch in memory, then judge: what a notebook's own runs and the reference trainer share."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from nbpatch.engine.policy import follows
from nbpatch.model.errors import NbpatchError, ProblemError, Refusal
from nbpatch.model.outcomes import FileOutcome
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import open_document
from nbpatch.recipe.model import Step
from nbpatch.validate.options import Options
from nbpatch.validate.results import Validation


@dataclass(frozen=True)
class Sides:
    """A file before and after a recipe, without the overrides. With no recipe, they are one."""

    before: Document
    after: Document
    recipe: tuple[Step, ...] = ()
    patch: FileOutcome | None = None


def with_sides(path: Path, options: Options, judge: Callable[[Sides], Validation]) -> Validation:
    """Trouble with this one file comes back as a verdict: `error`, or `inconclusive` if refused."""
    started, patch = time.monotonic(), None
    try:
        document = read_for_run(path, options)
        sides = Sides(document, document)
        if options.recipe is not None:
            sides = patched(document, options.recipe, options)
        if (patch := sides.patch) and patch.status == "error":
            result = Validation(path, "error", patch.reason)
        elif patch and patch.status in ("refused", "skipped"):
            lead = "was refused" if patch.status == "refused" else "has nothing to match"
            reason = f"Nothing was run, as the recipe {lead}: {patch.reason}"
            result = Validation(path, "inconclusive", reason)
        else:
            result = judge(sides)
    except NbpatchError as error:
        result = Validation(path, "error", without_path(error, path))
    except Refusal as refusal:
        result = Validation(path, "inconclusive", without_path(refusal, path))
    return replace(result, patch=result.patch or patch, seconds=time.monotonic() - started)


def read_for_run(path: Path, options: Options) -> Document:
    return open_document(path, Disk(), follows(path, options.follow))


def patched(document: Document, recipe: tuple[Step, ...], options: Options) -> Sides:
    from nbpatch.engine.patch import patch_document

    patch, after = patch_document(document, recipe, options.run)
    return Sides(document, after, recipe, patch)


def as_measured(patch: FileOutcome) -> FileOutcome:
    """Without the notes that only ask for the run that has now been made."""
    settled = [note for note in patch.notes if note.asks_for_run]
    return replace(
        patch,
        notes=tuple(note for note in patch.notes if note not in settled),
        warnings=tuple(text for text in patch.warnings if text not in map(str, settled)),
    )


def without_path(error: ProblemError, path: Path) -> str:
    """The report names the file itself."""
    problem = error.problem
    return str(replace(problem, file="") if problem.file == str(path) else problem)
