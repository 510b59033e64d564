"""`nbpatch learn`."""

from __future__ import annotations

from pathlib import Path

import click

from nbpatch.cli import exits, options
from nbpatch.cli.selection import configured_run
from nbpatch.cli.terminal import say, show
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import RunChoice
from nbpatch.notebook.files import parse_document, read_document
from nbpatch.project.failures import explain
from nbpatch.project.git import content_at
from nbpatch.report.lesson import RENDERERS, LessonFiles
from nbpatch.transfer.authoring import check_recipe_path, save_recipe
from nbpatch.transfer.learn.lesson import learn


@click.command()
@click.argument("first", metavar="BEFORE", type=options.ANY_PATH)
@click.argument("second", metavar="[AFTER]", required=False, type=options.ANY_PATH)
@click.option("--since", metavar="REF", help="Learn from one notebook's edits since this commit.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=options.ANY_PATH,
    help="The recipe's file.  [default: standard output]",
)
@options.run_option
@options.format_option(list(RENDERERS))
def command(
    first: Path,
    second: Path | None,
    since: str | None,
    output: Path | None,
    run: RunChoice,
    format_name: str,
) -> None:
    """Turn a hand edit into a recipe.

    The recipe is replayed on BEFORE, and whatever it does not capture is listed. No notebook is
    run or written.

    \b
    Examples:
      nbpatch learn stuck.ipynb fixed.ipynb -o fix.yaml
      nbpatch learn pretrain.ipynb --since HEAD -o fix.yaml
    """
    if (second is None) == (since is None):
        raise click.UsageError("Give BEFORE and AFTER, or one notebook and --since REF.")
    if output:
        check_recipe_path(output)
    after = read_document(second or first)
    if since is None:
        before, name = read_document(first), str(first)
    else:
        name = f"{first} at {since}"
        data = content_at(since, first)
        try:
            before = parse_document(first, data)
        except NbpatchError as error:
            raise NbpatchError(explain(first, error).under(name)) from None
    try:
        lesson = learn(before, after, run or configured_run(after.path))
    except (Refusal, NbpatchError) as error:
        raise type(error)(error.problem.under(after.path)) from None
    written = output if lesson.recipe else None
    if written:
        save_recipe(written, lesson.recipe)
    report = RENDERERS[format_name](lesson, LessonFiles(name, str(after.path), written))
    if output or format_name != "text":
        show(report, for_terminal=format_name == "text")
    else:
        show(lesson.recipe, for_terminal=False)
        say(report.rstrip("\n"))
    is_sound = lesson.recipe and lesson.replay.status in ("changed", "unchanged")
    raise SystemExit(exits.EXIT_DONE if is_sound else exits.EXIT_REFUSED)
