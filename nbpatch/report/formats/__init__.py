"""The formats of a patch report: one module each, and a row in FORMATS."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from nbpatch.model.outcomes import FileResult
from nbpatch.report.formats import github, json, junit, markdown, patch, sarif, text
from nbpatch.report.view import View


class Format(NamedTuple):
    """A result has its `contents` and its `file_lines` only for a format that needs them."""

    render: Callable[[Iterable[FileResult], View], str | bytes]
    needs_contents: bool = False
    needs_file_lines: bool = False


FORMATS = {
    "github": Format(github.render, needs_file_lines=True),
    "json": Format(json.render),
    "junit": Format(junit.render),
    "markdown": Format(markdown.render),
    "patch": Format(patch.render, needs_contents=True),
    "sarif": Format(sarif.render, needs_file_lines=True),
    "text": Format(text.render),
}
