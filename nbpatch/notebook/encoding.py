"""Bytes to text and back, and what to say of bytes that are not what their name promises."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from nbpatch.model.errors import NbpatchError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_UNMARKED = {rb"[^\0]\0[^\0]\0": "utf-16-le", rb"\0[^\0]\0[^\0]": "utf-16-be"}
_FOREIGN = {
    rb"\s*version https://git-lfs": "is a Git LFS pointer. Fetch the file with `git lfs pull`.",
    rb"/annex/objects/": "is a git-annex pointer. Fetch the file with `git annex get`.",
    rb"(?i)\s*<(?:!doctype|html|head|body|\?xml)": (
        "is a web page. Download the raw file, not the page that shows it."
    ),
    rb"PK\x03\x04|\x1f\x8b": "is a compressed archive. Unpack it first.",
    rb"%PDF-": "is a PDF document. Give the notebook that it was made from.",
    rb"\0\x05\x16\x07": "holds macOS metadata. Give the file of the same name without the `._`.",
}


@dataclass(frozen=True)
class Encoding:
    name: str = "utf-8"
    mark: bytes = b""

    def decode(self, path: Path, data: bytes) -> str:
        try:
            return str(memoryview(data)[len(self.mark) :], self.name)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start + len(self.mark)) + 1
            raise NbpatchError(
                f"{path}: line {line} is not valid {self.name.upper()} text. "
                "Save the file again with UTF-8 as its encoding."
            ) from None

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name)


def detect_encoding(data: bytes) -> Encoding:
    for mark, name in _MARKS.items():
        if data.startswith(mark):
            return Encoding(name, mark)
    unmarked = (name for pattern, name in _UNMARKED.items() if re.match(pattern, data))
    return Encoding(next(unmarked, "utf-8"))


def reject_foreign(path: Path, data: bytes) -> None:
    head = data[:1000].removeprefix(codecs.BOM_UTF8)
    for pattern, problem in _FOREIGN.items():
        if re.match(pattern, head):
            raise NbpatchError(f"{path}: this {problem}")


def reject_conflict(path: Path, text: str) -> None:
    start = re.search(r"(?m)^<{7}(?: |\r?$)", text) if "<<<<<<<" in text else None
    if start and "\n>>>>>>>" in text:
        line = text.count("\n", 0, start.start()) + 1
        raise NbpatchError(f"{path}: line {line} opens a merge conflict. Resolve it first.")
