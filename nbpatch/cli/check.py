"""`nbpatch check`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from nbpatch.cli import options
from nbpatch.cli.patching import run_jobs
from nbpatch.engine.helper_modules import without_helper_runs
from nbpatch.engine.job import Job
from nbpatch.engine.policy import Planner
from nbpatch.model.outcomes import RunChoice
from nbpatch.project.config import Configs, Policy
from nbpatch.project.discovery import discover, is_folder, only_changed
from nbpatch.report.formats import FORMATS
from nbpatch.report.view import View


@click.command(cls=options.GroupedHelp)
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=options.ANY_PATH)
@click.option("--fix", is_flag=True, help="Patch the files that drift.")
@click.option("--since", metavar="REF", help="Check only what has changed since this git revision.")
@click.option(
    "--recipe",
    "recipes",
    multiple=True,
    metavar="RECIPE",
    shell_complete=options.complete_recipe,
    help="Enforce this recipe, and not the config's. Repeat it for several.",
)
@options.set_option
@options.run_option
@options.follow_option
@click.option(
    "--diff/--no-diff",
    default=None,
    help="Show the changes, and write nothing.  [default: shown, unless --fix]",
)
@options.format_option(list(FORMATS))
@options.jobs_option
@options.cache_option
def command(
    paths: tuple[Path, ...],
    fix: bool,
    since: str | None,
    recipes: tuple[str, ...],
    arguments: dict[str, str],
    run: RunChoice,
    follow: bool | None,
    diff: bool | None,
    format_name: str,
    processes: int | None,
    use_cache: bool,
) -> None:
    """Find the notebooks that drift from the project's policy, and exit 1 if any does.

    The policy is in nbpatch.toml, or under [tool.nbpatch] in pyproject.toml, at or above each
    file. Without PATH, the current folder is checked.

    \b
    Examples:
      nbpatch check
      nbpatch check --since origin/main --format github
      nbpatch check --fix
    """
    paths = paths or (Path(),)
    configs = Configs()
    files = discover(paths, configs)
    planner = Planner(Policy(recipes or None, arguments, run, follow), configs)
    planner.check_names([*paths, *files])
    if since is not None:
        files = only_changed(files, since, paths[0])
    # Unlike `apply`, it passes over an excluded file that is named: pre-commit names them all.
    jobs = [
        Job(file, (), skip="the config excludes it.")
        if configs.of(file).excludes(file)
        else replace(planner.job(file), exemptions=True)
        for file in files
    ]
    diff = not fix if diff is None else diff
    view = View(
        dry_run=diff or not fix,
        diff=diff,
        brief=True,
        remedy="Mend that with `nbpatch check --fix`.",
        title="nbpatch check",
    )
    raise SystemExit(
        run_jobs(
            without_helper_runs(jobs),
            view,
            format_name,
            fail_on_change=True,
            must_match=since is None and all(map(is_folder, paths)),
            processes=processes,
            use_cache=use_cache,
        )
    )
