"""Patch these files with these steps: ask, write, report, and choose the exit code."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from nbpatch.cli import exits
from nbpatch.cli.terminal import Progress, say, show
from nbpatch.engine.batch import patch_files
from nbpatch.engine.job import Draft, Job, draft_patch, write_draft
from nbpatch.model.outcomes import FileResult, Status
from nbpatch.notebook.schema import NBFORMAT
from nbpatch.project import journal
from nbpatch.project.processes import deferred_interrupt
from nbpatch.report.formats import FORMATS, text
from nbpatch.report.view import View


@dataclass(frozen=True)
class Veto:
    """Why a patch that could be written is not."""

    status: Status
    reason: str
    exit_code: int


# Is shown each patch before it is written, and may give another to take its place.
Gate = Callable[[Draft], Veto | Draft | None]


def run_jobs(
    jobs: Sequence[Job],
    view: View,
    format_name: str = "text",
    *,
    fail_on_change: bool = False,
    must_match: bool = True,
    gates: Sequence[Gate] = (),
    processes: int | None = None,
    use_cache: bool = False,
) -> int:
    """Writes unless `view.dry_run`. With `must_match`, it fails if every file is skipped."""
    render, keep_contents, locate = FORMATS[format_name]
    if keep_contents:
        view = replace(view, dry_run=True)
    fail_on_change = fail_on_change and view.dry_run
    codes: list[int | None] = []
    done: list[FileResult] = []

    def judged(results: Iterable[tuple[FileResult, Veto | None]]) -> Iterator[FileResult]:
        for result, veto in results:
            codes.append(veto.exit_code if veto else exit_code(result, fail_on_change))
            if keep_contents and result.outcome.status in exits.OF_STATUS:
                say("\n".join(text.file_lines(result, view)))  # A patch has no room for these.
            done.append(result)
            yield result

    results: Iterable[tuple[FileResult, Veto | None]]
    if gates:
        results = _through_gates(jobs, gates, view, keep_contents, locate)
    else:
        batch = patch_files(
            jobs,
            write=not view.dry_run,
            keep_contents=keep_contents,
            locate=locate,
            processes=processes,
            use_cache=use_cache,
        )
        results = ((result, None) for result in batch)
    progress = Progress(len(jobs), bar=not gates)
    writes_one = not view.dry_run and [job.path.suffix for job in jobs] == [".ipynb"]
    # Shown only when all is done, so that a closed pipe cannot stop a batch half way.
    with NBFORMAT.started() if writes_one and not gates else nullcontext():
        report = render(judged(progress.over(results)), view)
    show(report, for_terminal=format_name == "text", results=[view, *done])
    if progress.interrupted:
        return exits.EXIT_INTERRUPTED
    has_said_why = len(jobs) == 1 and format_name == "text" and not view.brief
    if must_match and all(code is None for code in codes) and not has_said_why:
        say(_nothing_matched(len(jobs)))
    return exits.overall(codes, must_match=must_match)


def exit_code(result: FileResult, fail_on_change: bool = False) -> int | None:
    """None for a file that had nothing to match."""
    status = result.outcome.status
    if status == "changed" and fail_on_change:
        return exits.EXIT_DIFFERENCES
    return None if status == "skipped" else exits.OF_STATUS.get(status, exits.EXIT_DONE)


def _nothing_matched(files: int) -> str:
    if files:
        return (
            "No file had anything for the recipe to match. `nbpatch inspect` shows what is found."
        )
    return "Found no notebooks or scripts. Check the path, .gitignore and the config's `exclude`."


def _through_gates(
    jobs: Sequence[Job], gates: Sequence[Gate], view: View, keep_contents: bool, locate: bool
) -> Iterator[tuple[FileResult, Veto | None]]:
    try:
        for job in jobs:
            draft, veto = draft_patch(job, keep_contents=keep_contents, locate=locate), None
            for gate in gates:
                if draft.result.outcome.status in ("changed", "unchanged") and not veto:
                    answer = gate(draft) or draft
                    draft, veto = (draft, answer) if isinstance(answer, Veto) else (answer, None)
            if veto:
                outcome = replace(draft.result.outcome, status=veto.status, reason=veto.reason)
                yield FileResult(replace(outcome, steps=(), changes=())), veto
            else:
                with deferred_interrupt():
                    yield draft.result if view.dry_run else write_draft(draft), None
    finally:
        journal.prune()
