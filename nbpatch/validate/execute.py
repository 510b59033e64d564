"""Run a document's cells under the probe, and collect the record."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from nbpatch.model.errors import NbpatchError
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.notebook.document import Cell, Document
from nbpatch.validate.expectations import Expectation
from nbpatch.validate.kernel import INSTALL, Kernel, KernelDied, start_kernel
from nbpatch.validate.options import Options
from nbpatch.validate.probe.settings import ProbeSettings
from nbpatch.validate.progress import ProgressBar
from nbpatch.validate.record import Record

# The time that fast-forwarding a schedule may take.
_SECONDS_FOR_CLAIMS = 30
_SECONDS_FOR_THE_PEAK = 2
# The kernel and a DataLoader's workers make sockets in the scratch area, whose paths must be short.
_MAX_TEMPORARY_PATH = 45
_PROBE = "_nbpatch_probe"
_SESSION = f"__import__('{_PROBE}').running"
_LOAD_PROBE = f"""
import importlib.util, sys
if sys.version_info < (3, 11):
    raise LookupError("the kernel needs Python 3.11 or later")
spec = importlib.util.spec_from_file_location("{_PROBE}", path)
probe = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(probe)
from {_PROBE}.session import Session
from {_PROBE}.settings import ProbeSettings
probe.running = Session(shell, ProbeSettings(**given))
"""
# These would hide the cell's line numbers from the probe, and they change nothing that trains.
_WRAPPING_MAGIC = re.compile(r"\A\s*%%(?:time|capture)(?:[ \t]+--[\w-]+)*[ \t]*\n")
_BLANK_LINES = re.compile(r"\A(?:[ \t]*\n)*")


def record_run(
    document: Document,
    options: Options,
    *,
    label: str = "",
    expected: Sequence[Expectation] = (),
) -> Record:
    """Ctrl-C ends the record, and is not raised."""
    record = Record()
    bar = ProgressBar(f"{document.path.name}{label}", options.steps, shown=options.progress)
    with _scratch_area() as name:
        scratch = Path(name).resolve()
        settings = probe_settings(document, options, expected, scratch)
        with settings.record.open("w+", encoding="utf-8") as file:
            new_lines = _follow(file)

            def has_ended() -> bool:
                record.read(new_lines())
                bar.show(record)
                return record.ending is not None

            try:
                with start_kernel(options.kernel, scratch) as kernel:
                    deadline = time.monotonic() + options.timeout
                    _load_probe(kernel, settings, deadline, options.kernel)
                    _run_cells(kernel, document, record, deadline, has_ended)
            except (TimeoutError, KeyboardInterrupt, KernelDied) as ending:
                if not has_ended():
                    _end_from_outside(record, ending)
            finally:
                bar.close()
        with suppress(FileNotFoundError):
            record.saved_batch = _keep(settings.batch)
    return record


def probe_settings(
    document: Document, options: Options, expected: Sequence[Expectation], scratch: Path
) -> ProbeSettings:
    lengths = [expectation.settings.get("total_steps") for expectation in expected]
    return ProbeSettings(
        scratch=str(scratch),
        folder=os.path.realpath(document.path.absolute().parent),
        steps=options.steps,
        run=None if options.run == "all" else options.run,
        device=options.device,
        seed=options.seed,
        allow_shell=options.allow_shell,
        horizon=max((length for length in lengths if isinstance(length, int)), default=0),
        forward_seconds=_SECONDS_FOR_CLAIMS if expected else _SECONDS_FOR_THE_PEAK,
        watch_smoothing=any(expectation.setting == "label_smoothing" for expectation in expected),
    )


def _scratch_area() -> tempfile.TemporaryDirectory[str]:
    too_long = len(os.path.realpath(tempfile.gettempdir())) > _MAX_TEMPORARY_PATH
    parent = "/tmp" if too_long and os.name == "posix" else None
    return tempfile.TemporaryDirectory(prefix="nbpatch-", dir=parent, ignore_cleanup_errors=True)


def _follow(file: TextIO) -> Callable[[], Iterator[str]]:
    unfinished = ""

    def new_lines() -> Iterator[str]:
        nonlocal unfinished
        *lines, unfinished = (unfinished + file.read()).split("\n")
        return iter(lines)

    return new_lines


def _load_probe(kernel: Kernel, settings: ProbeSettings, deadline: float, name: str | None) -> None:
    path = str(Path(__file__).with_name("probe") / "__init__.py")
    code = (
        f"exec({_LOAD_PROBE!r}, dict(path={path!r}, given={vars(settings)!r}, shell=get_ipython()))"
    )
    remedy = "In its environment, run: pip install ipykernel torch" if name else f"Run: {INSTALL}"
    try:
        kernel.wait_until_ready(deadline)
        reply = kernel.execute(code, deadline, lambda: False, silent=True)
    except KernelDied as death:
        raise NbpatchError(f"the kernel did not start ({death}). {remedy}") from None
    if reply and reply["status"] != "ok":
        if reply["ename"] in ("ModuleNotFoundError", "ImportError"):
            raise NbpatchError(f"the kernel lacks a package: {reply['evalue']}. {remedy}")
        raise NbpatchError(f"cannot prepare the run: {reply['evalue']}.")


def _run_cells(
    kernel: Kernel,
    document: Document,
    record: Record,
    deadline: float,
    has_ended: Callable[[], bool],
) -> None:
    for cell in document.cells:
        if cell.source.strip() and "skip-execution" not in cell.tags:
            record.last_cell = cell.number
            code, lines_cut = cell_code(cell, document.path)
            begin = (cell.number, lines_cut, "raises-exception" in cell.tags)
            kernel.execute(f"{_SESSION}.begin_cell{begin}", deadline, has_ended, silent=True)
            kernel.execute(code, deadline, has_ended)
            if has_ended():
                return
    kernel.execute(f"{_SESSION}.stop('finished')", deadline, has_ended, silent=True)


def cell_code(cell: Cell, path: Path) -> tuple[str, int]:
    """What to send, and how many lines were cut from its top. IPython would cut blank ones."""
    if cell.number == SCRIPT_CELL:
        return f"{_SESSION}.run_script({path.name!r}, {cell.source!r})", 0
    code = _BLANK_LINES.sub("", _WRAPPING_MAGIC.sub("", cell.source))
    return code, cell.source.count("\n") - code.count("\n")


def _end_from_outside(record: Record, ending: BaseException) -> None:
    if isinstance(ending, KernelDied):
        record.ending, record.last_words = "died", str(ending)
    else:
        record.ending = "timeout" if isinstance(ending, TimeoutError) else "interrupted"


def _keep(batch: Path) -> str:
    """Out of the scratch area, but not into the user's folder."""
    batch.stat()
    return str(shutil.move(batch, Path(tempfile.mkdtemp(prefix="nbpatch-batch-"), batch.name)))
