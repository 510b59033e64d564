"""Carry the probe into each Python that the run starts, through a `sitecustomize` on its path."""

from __future__ import annotations

import importlib
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .hooks import on_import
from .log import Log
from .protection.files import ProtectedFiles
from .settings import ProbeSettings
from .source import UserCode
from .trackers import switch_off_trackers

_PACKAGE = Path(__file__).parents[2]
# Any Python may run this, so it keeps to what the oldest can parse.
_SITE_CUSTOMIZE = """\
import os, sys, types
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = ours
if sys.version_info >= (3, 11):
    sys.modules["_nbpatch"] = types.ModuleType("_nbpatch")
    sys.modules["_nbpatch"].__path__ = [{package!r}]
    from _nbpatch.validate.probe.children import begin
    begin({inheritance!r})
"""


class Inheritance:
    """What a new Python needs to know of the run. It reads this as it starts."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._folder = Path(settings.scratch, "site")
        self._file = self._folder / "inheritance.json"
        self._content: dict[str, Any] = {
            "settings": {**vars(settings), "files": {}},
            "kernel": os.getpid(),
            "cells": {},
            "calls": [],
        }

    def install(self) -> None:
        self._folder.mkdir()
        source = _SITE_CUSTOMIZE.format(package=str(_PACKAGE), inheritance=str(self._file))
        (self._folder / "sitecustomize.py").write_text(source, encoding="utf-8")
        self._save()
        os.environ.update(self.added_to(os.environ))

    def added_to(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment, also if the notebook has set a PYTHONPATH of its own."""
        paths = [str(self._folder), *environment.get("PYTHONPATH", "").split(os.pathsep)]
        return {**environment, "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(paths)))}

    def add_cell(self, file: Path, number: int, line_offset: int) -> None:
        """A file that holds a cell's code, so that its places are given as the cell's."""
        self._content["cells"][str(file)] = (number, line_offset)
        self._save()

    def add_call(self, module: str, function: str, *arguments: Any) -> None:
        """Have each child call `function(process, *arguments)` once it has imported torch.

        `module` is a path under this package's root, and `process` a `ProbedProcess`.
        """
        self._content["calls"].append((module, function, arguments))
        self._save()

    def _save(self) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps(self._content), encoding="utf-8")
        draft.replace(self._file)


def begin(inheritance: str) -> None:
    given = json.loads(Path(inheritance).read_bytes())
    settings = ProbeSettings(**given["settings"])
    scratch, log = Path(settings.scratch), Log(settings.record)
    log.leave()
    files = ProtectedFiles(scratch, Path(settings.folder), log)
    files.follow()
    code = UserCode(files.folders)
    for name, (code.cell, code.line_offset) in given["cells"].items():
        code.add_cell(name)
    switch_off_trackers(scratch, code, log)

    def follow_training(_: Any) -> None:
        from .process import ProbedProcess

        process = ProbedProcess(settings, files, code, log, given["kernel"])
        process.install_in_child()
        for module, function, arguments in given["calls"]:
            getattr(importlib.import_module(f"_nbpatch.{module}"), function)(process, *arguments)

    if "torch" not in sys.modules:
        on_import("torch", follow_training)
