"""`nbpatch inspect`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from nbpatch.cli import exits, options
from nbpatch.cli.terminal import Progress, say, show
from nbpatch.engine.batch import inspect_files
from nbpatch.model.outcomes import Inspection, RunChoice
from nbpatch.model.wording import counted
from nbpatch.project.discovery import discover, is_folder
from nbpatch.report.inspection import RENDERERS, error_text


@click.command(cls=options.GroupedHelp)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@options.run_option
@options.format_option(list(RENDERERS))
@options.jobs_option
@options.cache_option
def command(
    paths: tuple[Path, ...],
    run: RunChoice,
    format_name: str,
    processes: int | None,
    use_cache: bool,
) -> None:
    """Show each training run and where its settings come from. Nothing is run or written.

    One file is shown in full. A folder, or several files, get a row for each run.

    \b
    Examples:
      nbpatch inspect pretrain.ipynb
      nbpatch inspect experiments/ --format csv
    """
    files = discover(paths)
    overview = len(files) != 1 or any(map(is_folder, paths))
    progress = Progress(len(files))
    inspections = list(progress.over(inspect_files(files, processes, use_cache)))
    if isinstance(run, int):
        inspections = [_only_run(each, run, required=not overview) for each in inspections]
    report = RENDERERS[format_name](inspections, overview=overview)
    show(report, for_terminal=format_name == "text", results=[inspections])
    failed = [each for each in inspections if each.error]
    if failed and format_name == "csv":
        say("\n".join(map(error_text, failed)))
    if progress.interrupted:
        raise SystemExit(exits.EXIT_INTERRUPTED)
    raise SystemExit(exits.EXIT_BAD_INPUT if failed else exits.EXIT_DONE)


def _only_run(inspection: Inspection, number: int, *, required: bool) -> Inspection:
    runs = tuple(run for run in inspection.runs if run.number == number)
    if required and not runs and not inspection.error:
        has = counted(len(inspection.runs), "training run")
        return Inspection(
            inspection.path, error=f"there is no run {number}: it has {has}. Leave out --run."
        )
    return replace(inspection, runs=runs)
