"""The file system as one analysis sees it. Each answer is kept, since the result depends on it."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, KeysView, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from nbpatch.model.errors import NbpatchError

Kind = Literal["file", "folder", ""]
Question = tuple[str, str]  # a key of _LOOKUPS, and a path
Layout = dict[Question, Any]


@dataclass
class Disk:
    """`unwritten` holds, by real path, the bytes that a dry run would have written by now.

    The files of a batch share their `layout`: what is where, which no patch changes.
    """

    unwritten: Mapping[Path, bytes] = field(default_factory=dict)
    layout: Layout = field(default_factory=dict)
    answers: dict[Question, Any] = field(default_factory=dict)
    forms: list[object] = field(default_factory=list)  # of the documents that were read from it

    def close(self) -> None:
        """Free the files' bytes, and leave their documents unusable.

        A trace refers to its document, and is cyclic garbage that waits long to be collected.
        """
        self.answers.clear()
        while self.forms:
            vars(self.forms.pop()).clear()

    def kind(self, path: Path) -> Kind:
        answer: Kind = self.ask("kind", path)
        return answer

    def listing(self, folder: Path) -> KeysView[str]:
        names: dict[str, None] = self.ask("listing", folder)
        return names.keys()

    def real(self, path: Path) -> Path:
        answer: Path = self.ask("real", path)
        return answer

    def read(self, path: Path, limit: int) -> bytes | None:
        """None where there is no regular file."""
        if self.kind(path) != "file":
            return None
        if self.ask("size", path) > limit:
            raise NbpatchError(f"it is larger than the limit of {limit:,} bytes", file=path)
        if isinstance(content := self.ask("content", path), bytes):
            return content
        raise NbpatchError(f"cannot read it: {content}", file=path)

    def remember(self, path: Path, data: bytes) -> None:
        """For a file that was read in some other way."""
        for lookup, answer in (("kind", "file"), ("size", len(data)), ("content", data)):
            self.answers[lookup, os.fspath(path)] = answer

    def ask(self, lookup: str, path: Path | str) -> Any:
        question = lookup, os.fspath(path)
        if question in self.layout:
            self.answers[question] = self.layout[question]
        elif question not in self.answers:
            look, if_missing = _LOOKUPS[lookup]
            try:
                answer = look(question[1])
            except (OSError, ValueError) as error:
                answer = getattr(error, "strerror", "") if if_missing is None else if_missing
            if lookup == "content" and self.unwritten:
                answer = self.unwritten.get(self.real(Path(path)), answer)
            self.answers[question] = answer
            if lookup not in ("size", "content"):
                self.layout[question] = answer
        return self.answers[question]


def _kind(path: str) -> Kind:
    mode = os.stat(path).st_mode  # noqa: PTH116 - a Path for each of thousands is slow
    return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else ""


# How to answer each question, and the answer if that fails. None stands for the error's words.
_LOOKUPS: dict[str, tuple[Callable[[str], object], object]] = {
    "kind": (_kind, ""),
    "listing": (lambda path: dict.fromkeys(sorted(os.listdir(path))), {}),  # noqa: PTH208
    "real": (lambda path: Path(os.path.realpath(path)), Path()),
    "size": (os.path.getsize, 0),
    "content": (lambda path: Path(path).read_bytes(), None),
}
