"""A patch for `git apply`. It is exact, so nothing in it is masked."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator

from nbpatch.model.outcomes import FileResult
from nbpatch.project.git import repository_path
from nbpatch.report.hunks import hunks
from nbpatch.report.view import View


def render(results: Iterable[FileResult], view: View) -> bytes:
    return b"".join(
        line
        for result in results
        for path, contents in result.contents.items()
        for line in _file_patch(repository_path(path), *contents)
    )


def _file_patch(name: str, before: bytes, after: bytes) -> Iterator[bytes]:
    # git ends a line at LF alone, and so does a binary stream.
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    old_name, new_name = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    end = "\t" if " " in name else ""
    yield f"diff --git {old_name} {new_name}\n--- {old_name}{end}\n+++ {new_name}{end}\n".encode()
    for hunk in hunks(old, new):
        yield f"{hunk.header}\n".encode()
        for sign, index in hunk.rows:
            line = new[index] if sign == "+" else old[index]
            yield sign.encode() + line
            if not line.endswith(b"\n"):
                yield b"\n\\ No newline at end of file\n"


def _quoted(name: str) -> str:
    """As git writes a name: in quotes, with octal escapes, unless it is plain ASCII."""
    escaped = "".join(
        chr(byte) if 0x20 <= byte < 0x7F and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(name)
    )
    return name if escaped == name else f'"{escaped}"'
