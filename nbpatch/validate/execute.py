"""Run a document's cells under the probe, and collect the record."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from nbpatch.model.errors import NbpatchError
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.model.settings import LABEL_SMOOTHING, TOTAL_STEPS
from nbpatch.notebook.document import Cell, Document
from nbpatch.notebook.other_files import changed_files
from nbpatch.validate.kernel import Kernel, KernelDied, how_to_install, start_kernel
from nbpatch.validate.options import Options
from nbpatch.validate.probe.settings import ProbeSettings
from nbpatch.validate.progress import ProgressBar
from nbpatch.validate.record import Record
from nbpatch.validate.stand_in import write_stand_in
from nbpatch.validate.trial import Plugin, Trial, TrialResult

# The time that fast-forwarding a schedule may take.
_SECONDS_FOR_CLAIMS = 30
_SECONDS_FOR_THE_PEAK = 2
_BUDGET_SHARE_FOR_FORWARD = 0.15
# The kernel and a DataLoader's workers make sockets in the scratch area, whose paths must be short.
_MAX_TEMPORARY_PATH = 45
START = Path(__file__).with_name("trials") / "inside" / "start.py"
_SESSION = "__import__('sys').modules['_nbpatch.validate.probe'].running"
_LOAD_PROBE = (
    "__import__('runpy').run_path({start!r})['load']('cells').begin(get_ipython(), {request!r})"
)
# These would hide the cell's line numbers from the probe, and they change nothing that trains.
_WRAPPING_MAGIC = re.compile(r"\A\s*%%(?:(?:time|capture)(?:[ \t]+--[\w-]+)*[ \t]*|nbpatch\b.*)\n")
_BLANK_LINES = re.compile(r"\A(?:[ \t]*\n)*")


def record_run(trial: Trial, options: Options) -> TrialResult:
    """In a Jupyter kernel, and with no scores. Ctrl-C ends the record, and is not raised."""
    record = Record()
    bar = ProgressBar(trial.document.path.name, options.steps, shown=options.progress)
    with scratch_area() as name:
        scratch = Path(name).resolve()
        stand_in = prepare_stand_in(trial.document, options, scratch)
        settings = replace(probe_settings(trial, options, scratch), stand_in=stand_in)
        with settings.record.open("w+", encoding="utf-8") as file:
            new_lines = follow(file)

            def has_ended() -> bool:
                record.read(new_lines())
                bar.show(record)
                return record.ending is not None

            try:
                with start_kernel(options.kernel, scratch, Path(settings.folder)) as kernel:
                    deadline = time.monotonic() + options.timeout
                    request = probe_request(settings, trial.plugins)
                    _load_probe(kernel, request, deadline, options.kernel)
                    _run_cells(kernel, trial.document, record, deadline, has_ended)
            except (TimeoutError, KeyboardInterrupt, KernelDied) as ending:
                if not has_ended():
                    end_from_outside(record, ending)
            finally:
                bar.close()
        keep_batch(record, settings)
        return TrialResult(record, reports=read_reports(scratch, trial.plugins))


def prepare_stand_in(document: Document, options: Options, scratch: Path) -> str:
    if not (options.stand_in or options.data):
        return ""
    return write_stand_in(document, options.data, scratch)


def probe_request(settings: ProbeSettings, plugins: Sequence[Plugin]) -> dict[str, Any]:
    listed = [(plugin.module, dict(plugin.arguments)) for plugin in plugins]
    return {"settings": vars(settings), "plugins": listed}


def read_reports(scratch: Path, plugins: Sequence[Plugin]) -> dict[str, Any]:
    files = {plugin.module: scratch / f"{plugin.module}.json" for plugin in plugins}
    return {name: json.loads(file.read_bytes()) for name, file in files.items() if file.exists()}


def probe_settings(trial: Trial, options: Options, scratch: Path) -> ProbeSettings:
    document, expected = trial.document, trial.expected
    lengths = [expectation.settings.get(TOTAL_STEPS) for expectation in expected]
    forward_seconds = min(
        _SECONDS_FOR_CLAIMS if expected else _SECONDS_FOR_THE_PEAK,
        (options.budget or math.inf) * _BUDGET_SHARE_FOR_FORWARD,
    )
    return ProbeSettings(
        scratch=str(scratch),
        folder=os.path.realpath(document.path.absolute().parent),
        steps=trial.steps,
        run=None if options.run == "all" else options.run,
        device=options.device,
        synchronous=trial.synchronous,
        seed=(options.seed + trial.seed) % 2**32,
        allow_shell=options.allow_shell,
        processes=options.ranks,
        files={str(path): data.decode("latin-1") for path, data in changed_files(document).items()},
        horizon=max((length for length in lengths if isinstance(length, int)), default=0),
        forward_seconds=forward_seconds if trial.steps else 0,
        watch_smoothing=any(expectation.setting == LABEL_SMOOTHING for expectation in expected),
    )


def scratch_area() -> tempfile.TemporaryDirectory[str]:
    too_long = len(os.path.realpath(tempfile.gettempdir())) > _MAX_TEMPORARY_PATH
    parent = "/tmp" if too_long and os.name == "posix" else None
    return tempfile.TemporaryDirectory(prefix="nbpatch-", dir=parent, ignore_cleanup_errors=True)


def follow(file: TextIO) -> Callable[[], Iterator[str]]:
    unfinished = ""

    def new_lines() -> Iterator[str]:
        nonlocal unfinished
        *lines, unfinished = (unfinished + file.read()).split("\n")
        return iter(lines)

    return new_lines


def _load_probe(kernel: Kernel, request: dict[str, Any], deadline: float, name: str | None) -> None:
    code = _LOAD_PROBE.format(start=str(START), request=request)
    remedy = how_to_install(name)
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
    for cell in cells_to_run(document):
        record.last_cell = cell["begin"][0]
        kernel.execute(f"{_SESSION}.begin_cell{cell['begin']}", deadline, has_ended, silent=True)
        kernel.execute(cell["code"], deadline, has_ended)
        if has_ended():
            return
    kernel.execute(f"{_SESSION}.stop('finished')", deadline, has_ended, silent=True)


def cells_to_run(document: Document) -> Iterator[dict[str, Any]]:
    """Each cell's code, and the arguments of the session's `begin_cell` for it."""
    for cell in document.cells:
        if cell.source.strip() and "skip-execution" not in cell.tags:
            code, lines_cut = _code(cell, document.path)
            yield {"code": code, "begin": (cell.number, lines_cut, "raises-exception" in cell.tags)}


def _code(cell: Cell, path: Path) -> tuple[str, int]:
    """What to send, and how many lines were cut from its top. IPython would cut blank ones."""
    if cell.number == SCRIPT_CELL:
        return f"{_SESSION}.run_script({path.name!r}, {cell.source!r})", 0
    code = _BLANK_LINES.sub("", _WRAPPING_MAGIC.sub("", cell.source))
    return code, cell.source.count("\n") - code.count("\n")


def end_from_outside(record: Record, ending: BaseException) -> None:
    if isinstance(ending, KernelDied):
        record.ending, record.last_words = "died", str(ending)
    else:
        record.ending = "timeout" if isinstance(ending, TimeoutError) else "interrupted"


def keep_batch(record: Record, settings: ProbeSettings) -> None:
    """Move a batch that gave NaN out of the scratch area, but not into the user's folder."""
    if settings.batch.exists():
        folder = tempfile.mkdtemp(prefix="nbpatch-batch-")
        record.saved_batch = str(shutil.move(settings.batch, Path(folder, settings.batch.name)))
