"""`nbpatch undo`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click

from nbpatch.cli import exits, options
from nbpatch.cli.patching import exit_code
from nbpatch.cli.terminal import Progress, say, show
from nbpatch.engine.batch import FileResult
from nbpatch.project.processes import deferred_interrupt
from nbpatch.project.undo import undo_file, undoable
from nbpatch.report.formats import load_format
from nbpatch.report.view import View


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@click.option("--dry-run", is_flag=True, help="Say what would be taken back, and write nothing.")
@options.format_option(["text", "json"])
def command(paths: tuple[Path, ...], dry_run: bool, format_name: str) -> None:
    """Take back nbpatch's last write of each file, byte for byte. Repeat it to go further back.

    A file that has changed since is refused. A folder stands for every file in it that nbpatch
    has written.

    \b
    Example:
      nbpatch undo pretrain.ipynb
    """
    files = undoable(paths)
    progress = Progress(len(files))
    results = list(progress.over(_undo_each(files, write=not dry_run)))
    view = View(dry_run=dry_run, show_skipped=True)
    report = load_format(format_name).render(results, view)
    show(report, for_terminal=format_name == "text", results=[view, *results])
    if progress.interrupted:
        raise SystemExit(exits.EXIT_INTERRUPTED)
    if not files:
        say("Nothing to undo: the journal holds no write of a file there.")
    raise SystemExit(exits.overall([exit_code(result) for result in results], must_match=True))


def _undo_each(files: list[Path], *, write: bool) -> Iterator[FileResult]:
    for file in files:
        with deferred_interrupt():
            yield undo_file(file, write=write)
