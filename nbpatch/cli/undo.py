"""`nbpatch undo`."""

from __future__ import annotations

from itertools import takewhile
from pathlib import Path

import click

from nbpatch.cli import exits, options
from nbpatch.cli.patching import exit_code
from nbpatch.cli.terminal import say, show
from nbpatch.project.processes import deferred_interrupt
from nbpatch.project.undo import undo_files, undoable
from nbpatch.report.formats import FORMATS
from nbpatch.report.view import View


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@click.option("--dry-run", is_flag=True, help="Say what would be taken back, and write nothing.")
@options.format_option(["text", "json"])
def command(paths: tuple[Path, ...], dry_run: bool, format_name: str) -> None:
    """Take back nbpatch's last write of each file, byte for byte. Repeat it to go further back.

    A file that has changed since is refused. A folder stands for every file in it that nbpatch
    has written. Files that were patched together, with --follow, are taken back together.

    \b
    Example:
      nbpatch undo pretrain.ipynb
    """
    files = undoable(paths)
    with deferred_interrupt() as interrupted:
        waiting = takewhile(lambda _: not interrupted.is_set(), files)
        results = list(undo_files(waiting, write=not dry_run))
        view = View(dry_run=dry_run, show_skipped=True)
        report = FORMATS[format_name].render(results, view)
        show(report, for_terminal=format_name == "text", results=[view, *results])
    if not files:
        say("Nothing to undo: the journal holds no write of a file there.")
    raise SystemExit(exits.overall([exit_code(result) for result in results], must_match=True))
