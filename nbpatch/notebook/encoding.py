"""Bytes to text and back, and the errors for files that are not what their name says."""

from __future__ import annotations

import codecs
import json
import re

from nbpatch.model.errors import NbpatchError

MARK = "\ufeff"
SAVE_AS_UTF8 = "Save the file again with UTF-8 as its encoding."

# How a file begins, what it is then, and what to do.
_FOREIGN = {
    rb"\s*version https://git-lfs": ("is a Git LFS pointer", "Fetch the file with `git lfs pull`."),
    rb"/annex/objects/": ("is a git-annex pointer", "Fetch the file with `git annex get`."),
    rb"(?i)\s*<(?:!doctype|html|head|body|\?xml)": (
        "is a web page",
        "Download the raw file, not the page that shows it.",
    ),
    rb"PK\x03\x04|\x1f\x8b": ("is a compressed archive", "Unpack it first."),
    rb"%PDF-": ("is a PDF document", "Give the notebook that it was made from."),
    rb"\0\x05\x16\x07": ("holds macOS metadata", "Give the file of the same name without `._`."),
}


def json_encoding(data: bytes) -> str:
    """A codec that leaves a byte-order mark in the text, so that it is written back as it was."""
    name = json.detect_encoding(data).removesuffix("-sig")
    order = "-le" if data.startswith(codecs.BOM_LE) else "-be"
    return name + order if name in ("utf-16", "utf-32") else name


def decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        what = f"line {line} is not valid {error.encoding.upper()} text"
        raise NbpatchError(what, advice=SAVE_AS_UTF8) from None


def reject_foreign(data: bytes) -> None:
    head = data[:1000].removeprefix(codecs.BOM_UTF8)
    for pattern, (what, advice) in _FOREIGN.items():
        if re.match(pattern, head):
            raise NbpatchError(f"this {what}", advice=advice)


def reject_conflict(text: str) -> None:
    start = re.search(r"(?m)^<{7}(?: |\r?$)", text) if "<<<<<<<" in text else None
    if start and "\n>>>>>>>" in text:
        line = text.count("\n", 0, start.start()) + 1
        raise NbpatchError(f"line {line} opens a merge conflict", advice="Resolve it first.")
