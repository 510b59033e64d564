"""`nbpatch validate`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from nbpatch.cli import exits, options
from nbpatch.cli.job_options import Runner, job_options
from nbpatch.cli.page import page_option, write_page
from nbpatch.cli.reference_options import reference_options
from nbpatch.cli.run_options import run_options
from nbpatch.cli.terminal import show
from nbpatch.diagnose.in_validate import EXAMINER
from nbpatch.model.errors import NbpatchError
from nbpatch.model.outcomes import RunChoice
from nbpatch.project.config import Configs, find_config
from nbpatch.project.discovery import discover
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from nbpatch.report import validation_json, validation_text
from nbpatch.validate.notebook import Interrupted, validate_notebook
from nbpatch.validate.options import Options
from nbpatch.validate.reference.options import ReferenceOptions
from nbpatch.validate.results import Validation, Verdict

_RENDERERS = {"text": validation_text.render, "json": validation_json.render}
_EXIT_CODES: dict[Verdict, int] = {
    "pass": exits.EXIT_DONE,
    "fail": exits.EXIT_DIFFERENCES,
    "inconclusive": exits.EXIT_REFUSED,
    "error": exits.EXIT_BAD_INPUT,
}


@click.command(cls=options.GroupedHelp)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@click.option(
    "--recipe",
    metavar="RECIPE",
    shell_complete=options.complete_recipe,
    help="Patch in memory, say whether it helps, and check what the recipe claims.",
)
@options.set_option
@options.run_option
@options.follow_option
@run_options
@reference_options
@job_options
@page_option
@options.format_option(list(_RENDERERS))
def command(
    paths: tuple[Path, ...],
    recipe: str | None,
    arguments: dict[str, str],
    run: RunChoice,
    follow: bool | None,
    running: Options,
    reference: ReferenceOptions | None,
    runner: Runner,
    page: Path | None,
    format_name: str,
) -> None:
    """Run notebooks for a few steps, and say whether they train.

    This runs the notebook's code. What it writes goes to a scratch area, and shell lines are
    skipped: that guards against accidents, and is no security sandbox.

    \b
    Examples:
      nbpatch validate pretrain.ipynb
      nbpatch validate pretrain.ipynb --recipe fix-stuck-loss --override BATCH_SIZE=2
      nbpatch validate pretrain.ipynb --recipe fix-stuck-loss --reference --report report.html
    """
    if arguments and not recipe:
        raise click.UsageError(
            "--set is for a recipe's parameters. For a variable, use --override."
        )
    if (running.metric or running.budget) and (reference or not recipe):
        raise click.UsageError(
            "--metric and --budget are for comparing the notebook's own runs. "
            + ("Leave out --reference." if reference else "Add --recipe.")
        )
    files = discover(paths, Configs())
    if not files:
        raise NbpatchError("found no notebooks or scripts. Check the path.")
    running = replace(running, run=run, follow=follow)
    if recipe:
        found = find_recipe(recipe, find_config(files[0]).recipe_paths)
        running = replace(running, recipe=bind(found, arguments))
    validate: Callable[..., Validation] = partial(validate_notebook, examiner=EXAMINER)
    if reference:
        from nbpatch.validate.reference.notebook import validate_reference

        validate = partial(validate_reference, reference=reference)
    results: list[Validation] = []
    codes: list[int] = []
    try:
        for result in runner.results(validate, files, running):
            results.append(result)
    except KeyboardInterrupt as interrupt:
        results += [interrupt.partial] if isinstance(interrupt, Interrupted) else []
        codes.append(exits.EXIT_INTERRUPTED)
    results.sort(key=lambda result: files.index(result.path))
    show(_RENDERERS[format_name](results), for_terminal=format_name == "text", results=results)
    if page and results:
        from nbpatch.report.html import html_report

        write_page(page, html_report(results))
    raise SystemExit(exits.worst([*codes, *(_EXIT_CODES[result.verdict] for result in results)]))
