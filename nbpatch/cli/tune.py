"""`nbpatch tune`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from nbpatch.cli import exits, options
from nbpatch.cli.job_options import Runner, job_options
from nbpatch.cli.page import page_option, write_page
from nbpatch.cli.run_options import run_options
from nbpatch.cli.selection import configured_run
from nbpatch.cli.terminal import say, show
from nbpatch.model.outcomes import RunChoice
from nbpatch.report import tuning_json, tuning_text
from nbpatch.validate.options import Options
from nbpatch.validate.trial_results import SearchOutcome
from nbpatch.validate.trials.tune import tune_notebook
from nbpatch.validate.trials.variants import split_values

_EXIT_CODES: dict[SearchOutcome, int] = {
    "changed": exits.EXIT_DONE,
    "kept": exits.EXIT_DONE,
    "none learned": exits.EXIT_DIFFERENCES,
    "unknown": exits.EXIT_REFUSED,
    "error": exits.EXIT_BAD_INPUT,
}


def _read_grid(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for text in given:
        name, _equals, listed = text.partition("=")
        if not (name.strip() and (values := split_values(listed))):
            raise click.BadParameter(f"{text!r} is not NAME=V1,V2, such as lr=1e-4,1e-3.")
        grid[name.strip()] = list(dict.fromkeys([*grid.get(name.strip(), ()), *values]))
    return grid


@click.command(cls=options.GroupedHelp)
@click.argument("path", type=options.ANY_PATH)
@click.option(
    "--over",
    "grid",
    multiple=True,
    metavar="NAME=V1,V2,...",
    callback=_read_grid,
    help="Try these values of a setting or variable. Repeat it for a grid.",
)
@click.option("--fix", is_flag=True, help="Write the winner, if fresh seeds confirm it.")
@options.diff_option
@click.option(
    "--save",
    metavar="RECIPE.yaml",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the winner as a recipe.",
)
@options.run_option
@options.follow_option
@run_options
@job_options
@page_option
@options.format_option(["text", "json"])
def command(
    path: Path,
    grid: dict[str, list[str]],
    fix: bool,
    diff: bool,
    save: Path | None,
    run: RunChoice,
    follow: bool | None,
    running: Options,
    runner: Runner,
    page: Path | None,
    format_name: str,
) -> None:
    """Find the learning rate, or the best of some values, by trials of the notebook itself.

    This runs the notebook's code many times. What it writes goes to a scratch area.

    \b
    Examples:
      nbpatch tune stuck.ipynb --fix
      nbpatch tune pretrain.ipynb --over weight_decay=0,0.1 --over DROPOUT=0,0.1,0.2
    """
    running = replace(running, run=run or configured_run(path), follow=follow, jobs=runner.jobs)
    if runner.cluster:
        say("Each trial is a job. Ctrl-C cancels them.")
    tuning = tune_notebook(
        path, running, grid, fix=fix and not diff, save=save, cluster=runner.cluster
    )
    if format_name == "text":
        show(tuning_text.render([tuning], diff), results=[tuning])
    else:
        show(tuning_json.render([tuning]), for_terminal=False)
    if save and not tuning.saved:
        say(f"There is no value to keep, so {save} was not written.")
    if page:
        from nbpatch.report import html
        from nbpatch.report.tuning_html import article

        write_page(page, html.page("tune", path.name, [article(tuning, "tune")]))
    is_unwritable = tuning.patch and tuning.patch.status == "error"
    raise SystemExit(exits.EXIT_BAD_INPUT if is_unwritable else _EXIT_CODES[tuning.search.outcome])
