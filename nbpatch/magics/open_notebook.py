"""The notebook that the kernel serves: its file, and whether that file is up to date."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from nbpatch.magics.history import Execution, comparable, latest_versions
from nbpatch.magics.names import are_asides
from nbpatch.magics.own_writes import OwnWrites
from nbpatch.model.errors import NbpatchError
from nbpatch.model.outcomes import CellChange
from nbpatch.notebook.document import Document
from nbpatch.notebook.files import document_from_sources

_COPY_STEM = "this-notebook"


def find_file(shell: Any) -> Path | None:
    """The file that the front end names. Colab's names none, and VS Code's may be remote."""
    started_in = Path(shell.starting_dir or ".")
    for name in (shell.user_ns.get("__vsc_ipynb_file__"), os.environ.get("JPY_SESSION_NAME")):
        # An older server gives the path from its root, and starts the kernel in the file's folder.
        for path in (started_in / name, started_in / Path(name).name) if name else ():
            if os.path.isfile(path):  # noqa: PTH113 - it raises nothing, whatever the name
                return path
    return None


@contextmanager
def temporary_copy(cells: Sequence[Execution]) -> Iterator[Path]:
    """The cells as a file in the working folder, where their data, modules and config are found."""
    sources = [cell.source for cell in cells]
    content = json.loads(document_from_sources(sources).data)
    # A history holds typing slips and deleted cells, whose errors are not to end a trial.
    for cell, is_aside in zip(content["cells"], are_asides(sources), strict=True):
        cell["metadata"]["tags"] = ["raises-exception"] * is_aside
    for number in count(1):
        path = Path(f"{_COPY_STEM}-{number}.ipynb" if number > 1 else f"{_COPY_STEM}.ipynb")
        try:
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
                break
        except OSError as error:
            raise NbpatchError(
                f"cannot put a copy of the cells in {Path.cwd()}",
                why=str(error.strerror),
                advice="%cd to a folder that you can write to.",
            ) from None
    try:
        path.write_text(json.dumps(content), encoding="utf-8")
        yield path
    finally:
        path.unlink(missing_ok=True)


def unsaved_cells(
    document: Document, executions: Sequence[Execution], writes: OwnWrites
) -> list[Execution]:
    """Cells that ran since the last save, with a text that the file does not hold."""
    known = {comparable(cell.source) for cell in document.cells}
    known |= {comparable(change.before) for changes in writes.changes for change in changes}
    # A later save means that the cell was edited or deleted, unless this is another's file: a
    # kernel keeps the old name of a renamed notebook.
    is_own_file = any(comparable(each.source) in known for each in executions)
    saved_at = writes.last_save(document.path) if is_own_file else 0.0
    saved_count = _last_saved_count(document, executions)
    return [
        each
        for each in latest_versions(executions)
        if comparable(each.source) not in known
        and each.time > saved_at
        and each.count > saved_count
    ]


def _last_saved_count(document: Document, executions: Sequence[Execution]) -> int:
    """The last `In [N]` of this kernel that the file shows. It dates cells that have no time."""
    ran = {(each.count, comparable(each.source)) for each in executions}
    with suppress(ValueError, KeyError, TypeError):  # a script has no counts
        saved = [
            (cell.get("execution_count"), comparable("".join(cell["source"])))
            for cell in json.loads(document.data)["cells"]
        ]
        return max((number for number, _ in ran.intersection(saved)), default=0)
    return 0


def changes_between(before: Document, after: Document) -> tuple[CellChange, ...]:
    old = {cell.number: cell.source for cell in before.cells}
    return tuple(
        CellChange(cell.number, old[cell.number], cell.source)
        for cell in after.cells
        if old.get(cell.number, cell.source) != cell.source
    )
