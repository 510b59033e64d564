"""Set a shell up with the probe and the plug-ins, and run a trial's cells in it."""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ... import probe
from ...probe.hooks import wrap
from ...probe.session import Session
from ...probe.settings import ProbeSettings
from .seeds import offset_seeds

_ROOT = __name__.partition(".")[0]


def begin(shell: Any, request: dict[str, Any]) -> None:
    """Raises LookupError for a device that is not there."""
    settings = ProbeSettings(**request["settings"])
    session = vars(probe)["running"] = Session(shell, settings)
    _silence_own_magics(shell)
    if request.get("seed"):
        offset_seeds(session, request["seed"])
        session.children.add_call("validate.trials.inside.seeds", "offset_seeds", request["seed"])
    for module, arguments in request["plugins"]:
        report = importlib.import_module(f"{_ROOT}.{module}").install(session, **arguments)
        session.at_end.append(_saving(report, Path(settings.scratch, f"{module}.json")))
    gc.freeze()  # the libraries, which are never garbage
    gc.enable()


def run_trial(shell: Any, request: dict[str, Any], watcher: threading.Thread | None) -> None:
    """Returns only if it cannot begin. Else the probe ends the record, and waits to be killed."""
    os.environ.update(request["environment"])
    os.chdir(request["settings"]["scratch"])
    try:
        begin(shell, request)
    except LookupError as error:
        Path(request["settings"]["scratch"], "refusal").write_text(str(error), encoding="utf-8")
        return
    if watcher:  # only now, since a process with threads cannot enter the sandbox
        watcher.start()
    if (threads := os.environ["OMP_NUM_THREADS"]).isdecimal():  # torch read it before the fork
        torch.set_num_threads(max(1, int(threads)))
    sys.path.insert(0, "")
    session: Session = vars(probe)["running"]
    for cell in request["cells"]:
        session.begin_cell(*cell["begin"])
        session.log.write("cell", number=session.code.cell)
        shell.run_cell(cell["code"], store_history=True)
    session.stop("finished")


def _silence_own_magics(shell: Any) -> None:
    """`%nbpatch validate` in the notebook would validate itself without end."""

    def unless_ours(load: Callable[[str], Any], name: str) -> Any:
        return None if name.strip() == "nbpatch" else load(name)

    for name in ("load_extension", "reload_extension"):
        wrap(shell.extension_manager, name, unless_ours)
    shell.register_magic_function(lambda line: None, "line", "nbpatch")


def _saving(report: Callable[[], Any], path: Path) -> Callable[[], None]:
    def save() -> None:
        path.write_text(json.dumps(report()), encoding="utf-8")

    return save
