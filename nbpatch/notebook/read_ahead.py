"""Read the cells of large notebooks on another core, while this process is busy importing."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.files import read_document
from nbpatch.notebook.jupyter import READ_AHEAD
from nbpatch.notebook.spare_core import forked, has_spare_core

SMALLEST_BYTES = 200_000  # a smaller notebook is read about as quickly as it is handed over
MOST_BYTES_KEPT = 10_000_000  # Markdown may hold whole images


@contextmanager
def reading_ahead(paths: Sequence[Path]) -> Iterator[None]:
    """Leaves in `READ_AHEAD` what is done by the end of the block, and waits for nothing."""
    with ExitStack() as stack:
        with suppress(OSError):  # with no room for the results, the workers read it all
            if paths and has_spare_core():
                results = stack.enter_context(tempfile.TemporaryFile())
                stack.callback(_collect, results)
                stack.enter_context(forked(lambda: _read(paths, results)))
        yield


def _read(paths: Sequence[Path], results: IO[bytes]) -> None:
    parent = os.getppid()
    sizes = {path: _size(path) for path in paths if path.suffix == ".ipynb"}
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if sizes[path] >= SMALLEST_BYTES and os.getppid() == parent:
            with suppress(NbpatchError):  # its worker will report it
                form = read_document(path).form
                record = pickle.dumps({hash(form.data): (form.cells, form.prose)})
                if results.tell() + len(record) <= MOST_BYTES_KEPT:
                    results.write(record)
                    results.flush()


def _size(path: Path) -> int:
    return path.stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 - it never raises


def _collect(results: IO[bytes]) -> None:
    READ_AHEAD.clear()
    results.seek(0)
    with suppress(EOFError, pickle.UnpicklingError):  # the last may be cut short
        while True:
            READ_AHEAD.update(pickle.load(results))
