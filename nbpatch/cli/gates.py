"""What may stand between a patch and its write: the user's word, and a validating run."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import click

from nbpatch.cli import exits
from nbpatch.cli.patching import Veto
from nbpatch.cli.terminal import say
from nbpatch.engine.job import Draft, draft_patch
from nbpatch.model.wording import counted
from nbpatch.report.formats import text
from nbpatch.report.safe import one_line, readable
from nbpatch.report.view import View

if TYPE_CHECKING:
    from nbpatch.validate.options import Options
    from nbpatch.validate.results import Validation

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
        if draft.result.outcome.status != "changed":
            return None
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
    """Runs the notebook before and after, and lets the patch through only if it is safe.

    It may hand on another draft, in which `lr: auto` has become a measured rate.
    """

    options: Options

    def __call__(self, draft: Draft) -> Veto | Draft | None:
        from nbpatch.report.comparison_line import sentence
        from nbpatch.report.tuning import measured_rate
        from nbpatch.validate.notebook import validate_notebook
        from nbpatch.validate.sides import as_measured
        from nbpatch.validate.trials.auto_rate import asks_for_auto

        job, name = draft.job, one_line(str(draft.job.path))
        is_changed = draft.result.outcome.status == "changed"
        if not (is_changed or any(map(asks_for_auto, job.steps))):
            return None
        say(f"{name}: validating the patch")
        options = replace(self.options, recipe=job.steps, run=job.run, follow=job.follow)
        result = validate_notebook(job.path, options)
        found = [measured_rate(result.rate_search)] if result.rate_search else []
        found += [sentence(result.comparison)] if result.comparison else []
        if not is_changed and result.recipe in ((), job.steps):
            return None
        if veto := _veto(result, found):
            return veto
        for line in (*found, f"validation passed, over {counted(result.steps, 'step')}"):
            say(f"{name}: {readable(line)}")
        if result.recipe != job.steps:
            draft = draft_patch(
                replace(job, steps=result.recipe),
                keep_contents=bool(draft.result.contents),
                locate=bool(draft.result.file_lines),
            )
        outcome = as_measured(draft.result.outcome)
        return replace(draft, result=replace(draft.result, outcome=outcome))


def _veto(result: Validation, found: list[str]) -> Veto | None:
    comparison = result.comparison
    findings = [f"{finding.code}: {finding.message}" for finding in result.findings]
    details = "".join(f"\n{line}" for line in (*found, result.reason, *findings) if line)
    if result.verdict == "error":
        return Veto("error", f"it could not be validated.{details}", exits.EXIT_BAD_INPUT)
    if result.verdict == "fail":
        reason = f"validation failed, so the patch was not written.{details}"
        return Veto("refused", reason, exits.EXIT_DIFFERENCES)
    if result.verdict == "inconclusive":
        reason = f"validation was inconclusive, so the patch was not written.{details}"
        return Veto("refused", reason, exits.EXIT_REFUSED)
    if comparison and comparison.doubt:
        lines = [*found, *([comparison.doubt] if comparison.before is not None else [])]
        advice = "To write it all the same, leave out --validate."
        reason = "\n".join(["the patch may learn worse, so it was not written.", *lines, advice])
        return Veto("refused", reason, exits.EXIT_REFUSED)
    return None
