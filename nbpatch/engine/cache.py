"""Results of earlier dry runs, each kept with the answers from the disk that it depends on.

An entry is found by its job and by nbpatch's own code, and counts only if the disk still gives
every one of those answers. It is a checksum and plain JSON. Any trouble with it is a miss.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

from nbpatch.model import outcomes
from nbpatch.model.place import Place
from nbpatch.model.problem import Note, Problem
from nbpatch.notebook.disk import Disk, Question
from nbpatch.project.private import keep_within, make_private, user_folder, write_private

FOLDER = "outcomes-v1"
MAX_BYTES = 50_000_000
MAX_ENTRY_BYTES = 2_000_000

Answers = Mapping[Question, str]

_RECORDS = {
    kind.__name__: kind
    for kind in (
        *(Place, Note, Problem, outcomes.Reading, outcomes.RunSummary, outcomes.Inspection),
        *(outcomes.StepOutcome, outcomes.CellChange, outcomes.FileOutcome, outcomes.FileResult),
    )
}


class Fingerprinter:
    """For one batch: its files share a layout, in which a folder's listing may be long."""

    def __init__(self) -> None:
        self._of_layout: dict[Question, str] = {}

    def __call__(self, disk: Disk) -> Answers:
        digests = {}
        for question, answer in disk.answers.items():
            digests[question] = self._of_layout.get(question) or _digest(answer)
            if question in disk.layout:
                self._of_layout[question] = digests[question]
        return digests


class Cache:
    """For one batch: it asks the disk each question once."""

    def __init__(self) -> None:
        self._now: dict[Question, str] = {}
        self._has_grown = False

    def get(self, key: str) -> tuple[Any, Answers] | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            file = self._file(key)
            checksum, _, stored = file.read_bytes().partition(b"\n")
            if checksum.decode() == _digest(file.name.encode() + stored):
                listed, result = json.loads(stored)
                answers = {(lookup, path): digest for lookup, path, digest in listed}
                # In the order of asking, so that only what is still a small file is read.
                if all(self._answer(question) == digest for question, digest in answers.items()):
                    return _decoded(result), answers
        return None

    def put(self, key: str, result: object, answers: Answers) -> None:
        with suppress(OSError, TypeError):
            listed = [[*question, digest] for question, digest in answers.items()]
            stored = json.dumps([listed, _encoded(result)]).encode()
            if len(stored) <= MAX_ENTRY_BYTES:
                file, self._has_grown = self._file(key), True
                write_private(file, _digest(file.name.encode() + stored).encode() + b"\n" + stored)

    def prune(self) -> None:
        if self._has_grown:
            with suppress(OSError):
                files = sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True)
                keep_within(MAX_BYTES, files)

    def _answer(self, question: Question) -> str:
        if question not in self._now:
            self._now[question] = _digest(Disk().ask(*question))
        return self._now[question]

    def _file(self, key: str) -> Path:
        return self._folder / _digest((self._installation, key))

    @cached_property
    def _folder(self) -> Path:
        make_private(folder := user_folder("cache", FOLDER))
        return folder

    @cached_property
    def _installation(self) -> str:
        """Python, nbpatch's code and tables, when packages were last installed, and the cwd."""
        installed = [
            (folder, Path(folder).stat().st_mtime_ns)
            for folder in sys.path
            if folder.endswith("-packages") and Path(folder).is_dir()
        ]
        return _digest((sys.version, _digest(b"\0".join(_own_code())), installed, Path.cwd()))


def _own_code() -> Iterator[bytes]:
    for folder, below, names in os.walk(Path(__file__).parents[1]):
        below[:] = sorted(set(below) - {"__pycache__"})
        for name in sorted(names):
            yield from (os.fsencode(name), Path(folder, name).read_bytes())


def _digest(value: object) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).hexdigest()


def _encoded(value: Any) -> object:
    """A scalar as it is, and all else as a list that starts with its type. Raises TypeError."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Path):
        return ["Path", str(value)]
    if isinstance(value, dict):
        return ["dict", *map(_encoded, value.items())]
    if type(value) in (list, tuple):
        return [type(value).__name__, *map(_encoded, value)]
    if type(value) not in _RECORDS.values():
        raise TypeError(value)
    return [type(value).__name__, *(_encoded(getattr(value, each.name)) for each in fields(value))]


def _decoded(stored: object) -> Any:
    if not isinstance(stored, list):
        return stored
    kind, parts = stored[0], [_decoded(part) for part in stored[1:]]
    if kind in ("dict", "list", "tuple"):
        return dict(parts) if kind == "dict" else parts if kind == "list" else tuple(parts)
    return Path(*parts) if kind == "Path" else _RECORDS[kind](*parts)
