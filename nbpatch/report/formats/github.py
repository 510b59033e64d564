"""Workflow commands, which GitHub Actions shows as annotations on a pull request."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.model.outcomes import FileResult
from nbpatch.report.findings import Annotation, findings
from nbpatch.report.safe import printable
from nbpatch.report.view import View

MAX_MESSAGE = 4096  # where the runner would cut it
_CUT = "\n... (cut)"
_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(results: Iterable[FileResult], view: View) -> str:
    results = list(results)
    lines = [command(finding) for result in results for finding in findings(result, view)]
    return "\n".join([*lines, view.summary(result.outcome.status for result in results)]) + "\n"


def command(finding: Annotation) -> str:
    message = finding.message
    if len(message) > MAX_MESSAGE:
        message = message[: MAX_MESSAGE - len(_CUT)] + _CUT
    properties = {"file": finding.path, "line": finding.line, "title": f"nbpatch ({finding.rule})"}
    listed = ",".join(
        f"{k}={str(value).translate(_IN_PROPERTY)}" for k, value in properties.items()
    )
    return f"::{_COMMANDS[finding.level]} {printable(listed)}::{message.translate(_IN_MESSAGE)}"
