"""`nbpatch apply`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from nbpatch.cli import options
from nbpatch.cli.patching import Gate, run_jobs
from nbpatch.cli.run_options import run_options
from nbpatch.engine.policy import Planner
from nbpatch.model.outcomes import RunChoice
from nbpatch.project.config import Configs, Policy
from nbpatch.project.discovery import discover, is_folder
from nbpatch.report.formats import format_names
from nbpatch.report.view import View
from nbpatch.validate.options import Options


@click.command()
@click.argument("recipe", shell_complete=options.complete_recipe)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@options.set_option
@options.run_option
@options.diff_option
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if a file would change.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write the result here, and leave the original as it is.",
)
@click.option("-i", "--interactive", is_flag=True, help="Show each file's diff, and ask.")
@options.format_option(format_names())
@options.jobs_option
@click.option(
    "--validate",
    is_flag=True,
    help="Run the patched code, and write only on a pass. The options below are for that run.",
)
@run_options
def command(
    recipe: str,
    paths: tuple[Path, ...],
    arguments: dict[str, str],
    run: RunChoice,
    diff: bool,
    check: bool,
    output: Path | None,
    interactive: bool,
    validate: bool,
    running: Options,
    format_name: str,
    processes: int | None,
) -> None:
    """Patch notebooks with a recipe.

    RECIPE is a name (see `nbpatch recipes list`) or a YAML file. PATH is a notebook, a .py file
    or a folder. A file is patched in full or not at all, and `nbpatch undo` takes it back.

    \b
    Examples:
      nbpatch apply fix-stuck-loss pretrain.ipynb --diff
      nbpatch apply set-lr experiments/ --set lr=3e-4
    """
    if output:
        _check_output(output, paths)
    if interactive and (diff or check):
        raise click.UsageError("--interactive asks before it writes. Leave out --diff and --check.")
    if not validate and replace(running, progress=False) != Options():
        raise click.UsageError(
            "--steps, --override and the like are for --validate. For a recipe's values, use --set."
        )
    configs = Configs()
    files = discover(paths, configs)
    planner = Planner(Policy((recipe,), arguments, run), configs)
    planner.check_names(files)
    jobs = [replace(planner.job(file), output=output) for file in files]
    gates: list[Gate] = []
    if interactive or validate:
        from nbpatch.cli.gates import AskUser, RequirePass

        gates += [AskUser()] * interactive + [RequirePass(running)] * validate
    view = View(
        dry_run=diff or check,
        diff=diff,
        show_skipped=not any(map(is_folder, paths)),
        title=f"nbpatch apply {recipe}",
    )
    raise SystemExit(
        run_jobs(jobs, view, format_name, fail_on_change=check, gates=gates, processes=processes)
    )


def _check_output(output: Path, paths: tuple[Path, ...]) -> None:
    if len(paths) > 1 or is_folder(paths[0]):
        raise click.UsageError("-o writes one file, so name one notebook or script.")
    if str(output) == "-":
        raise click.UsageError("-o takes a file's name. To see the changes, use --diff.")
    if {output.suffix.lower(), paths[0].suffix.lower()} == {".py", ".ipynb"}:
        raise click.UsageError(f"-o does not convert a file. End its name in {paths[0].suffix}.")
