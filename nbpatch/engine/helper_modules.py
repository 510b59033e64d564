"""A module's loop that only its importers start is checked with them, and not by itself."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nbpatch.engine.job import Job
from nbpatch.model.errors import ProblemError
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.limits import MAX_FILE_BYTES
from nbpatch.notebook.other_files import open_document

if TYPE_CHECKING:
    from nbpatch.training.run import Run

_UNREADABLE = (ProblemError, OSError, RecursionError)
_TRAINS = re.compile(rb"backward\(|Trainer\(|\.fit\(")


def without_helper_runs(jobs: Sequence[Job]) -> list[Job]:
    callers = [job.path for job in jobs if not job.skip]
    return [_narrowed(job) if _is_helper(job, callers) else job for job in jobs]


def _narrowed(job: Job) -> Job:
    from nbpatch.steps.registry import uses_runs

    steps = tuple(step for step in job.steps if not uses_runs(step))
    return replace(job, steps=steps, skip="" if steps else "it is checked with its callers.")


def _is_helper(job: Job, checked: Sequence[Path]) -> bool:
    if job.skip or job.path.suffix != ".py" or not _TRAINS.search(_content(job.path)):
        return False
    name = job.path.parent.absolute().name if job.path.stem == "__init__" else job.path.stem
    imports = re.compile(rb"(?:from|import) [\w., ]*\b%b\b" % re.escape(os.fsencode(name)))
    uncalled: list[Run] | None = None
    for path in (path for path in checked if path != job.path and imports.search(_content(path))):
        uncalled = _library_runs(job.path) if uncalled is None else uncalled
        if not uncalled:
            return False
        lines = _lines_run(path, job.path)
        spans = ((run, run.moment.span) for run in uncalled)
        uncalled = [r for r, s in spans if lines.isdisjoint(range(s.line, s.end_line + 1))]
        if not uncalled:
            return True
    return False


def _library_runs(path: Path) -> list[Run]:
    """A file's runs, if each lies in a function that nothing in the file calls."""
    runs = _runs(path)
    starts = (run.moment.at_depth(0).statement for run in runs)
    return runs if all(isinstance(start, ast.FunctionDef) for start in starts) else []


def _lines_run(caller: Path, module: Path) -> set[int]:
    """The lines of a module at which a file that trains makes calls."""
    real = Disk().real
    return {
        call.moment.statement.lineno
        for run in _runs(caller)[:1]
        for call in run.program.trace.calls
        if call.moment.unit.module and real(caller.parent / call.moment.unit.module) == real(module)
    }


def _runs(path: Path) -> list[Run]:
    from nbpatch.frameworks.discovery import analyse

    with suppress(*_UNREADABLE):
        return analyse(open_document(path, Disk()))[1]
    return []


def _content(path: Path) -> bytes:
    with suppress(*_UNREADABLE):
        return Disk().read(path, MAX_FILE_BYTES) or b""
    return b""
