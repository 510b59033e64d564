"""Turn an exception into one file's outcome, so that it stops no other file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from nbpatch.model.errors import OtherLanguage, ProblemError, Refusal
from nbpatch.model.outcomes import FileOutcome, FileResult, Status
from nbpatch.model.problem import Problem


def failure(path: Path, error: Exception) -> FileResult:
    status: Status = "refused" if isinstance(error, Refusal) else "error"
    status = "skipped" if isinstance(error, OtherLanguage) else status
    return FileResult(FileOutcome.stopped(path, status, explain(path, error)))


def explain(path: Path, error: Exception) -> Problem:
    """The problem with a file, less its name, which the report puts in front."""
    if isinstance(error, ProblemError):
        return replace(error.problem, file="") if error.problem.file == str(path) else error.problem
    if isinstance(error, OSError):
        return Problem(str(error.strerror or error))
    if isinstance(error, MemoryError):
        return Problem("there is not enough memory", advice="Clear its outputs, or use --jobs 1.")
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Problem(
        "nbpatch failed on this file, and left it as it was",
        why=f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})",
        advice="This is a bug in nbpatch. Please report it, with the file if you can.",
    )
