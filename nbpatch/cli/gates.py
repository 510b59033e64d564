"""What may stand between a patch and its write: the user's word, and a validating run."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import click

from nbpatch.cli import exits
from nbpatch.cli.patching import Veto
from nbpatch.cli.terminal import say
from nbpatch.engine.job import Draft
from nbpatch.model.wording import counted
from nbpatch.report.formats import text
from nbpatch.report.safe import one_line
from nbpatch.report.view import View

if TYPE_CHECKING:
    from nbpatch.validate.options import Options

_ANSWERS = {
    "y": "patch this file",
    "n": "leave this file",
    "a": "patch this file and all that follow",
    "q": "leave this file and all that follow",
}
_SPELLED_OUT = {"yes": "y", "no": "n", "all": "a", "quit": "q", "d": "q"}


class AskUser:
    """Shows each file's diff and asks, as `git add -p` does."""

    def __init__(self) -> None:
        self._answer = ""

    def __call__(self, draft: Draft) -> Veto | None:
        if self._answer not in ("a", "q"):
            say("\n".join(text.file_lines(draft.result, View(dry_run=True, diff=True))))
            self._answer = _ask(f"Patch {one_line(str(draft.job.path))} [y,n,a,q,?]? ")
        return None if self._answer in "ya" else Veto("skipped", "declined.", exits.EXIT_DONE)


def _ask(question: str) -> str:
    while True:
        click.echo(question, nl=False, err=True)
        line = sys.stdin.readline() if sys.stdin else ""
        if not line:
            say("\nNo answer, so nothing more is patched.")
            return "q"
        if not sys.stdin.isatty():
            say("")
        answer = line.strip().lower()
        if (answer := _SPELLED_OUT.get(answer, answer)) in _ANSWERS:
            return answer
        say("\n".join(f"{key} - {meaning}" for key, meaning in _ANSWERS.items()))


@dataclass(frozen=True)
class RequirePass:
    """Runs the patched notebook, and lets it be written only if the run passes."""

    options: Options

    def __call__(self, draft: Draft) -> Veto | None:
        from nbpatch.validate.notebook import validate_notebook

        job = draft.job
        name = one_line(str(job.path))
        say(f"{name}: validating the patch")
        result = validate_notebook(job.path, replace(self.options, recipe=job.steps, run=job.run))
        if result.verdict == "pass":
            say(f"{name}: validation passed, over {counted(result.steps, 'step')}")
            return None
        findings = [f"{finding.code}: {finding.message}" for finding in result.findings]
        details = "".join(f"\n{line}" for line in (result.reason, *findings) if line)
        if result.verdict == "error":
            return Veto("error", f"it could not be validated.{details}", exits.EXIT_BAD_INPUT)
        if result.verdict == "fail":
            reason = f"validation failed, so the patch was not written.{details}"
            return Veto("refused", reason, exits.EXIT_DIFFERENCES)
        reason = f"validation was inconclusive, so the patch was not written.{details}"
        return Veto("refused", reason, exits.EXIT_REFUSED)
