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
from nbpatch.report.formats import FORMATS
from nbpatch.report.view import View
from nbpatch.validate.options import Options


@click.command(cls=options.GroupedHelp)
@click.argument("recipe", shell_complete=options.complete_recipe)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@options.set_option
@options.run_option
@options.follow_option
@options.diff_option
@options.check_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write the result here, and leave the original as it is.",
)
@options.interactive_option
@options.format_option(list(FORMATS))
@options.jobs_option
@options.cache_option
@click.option(
    "--validate",
    is_flag=True,
    help="Run the patched code, and write only on a pass.",
)
@run_options
def command(
    recipe: str,
    paths: tuple[Path, ...],
    arguments: dict[str, str],
    run: RunChoice,
    follow: bool | None,
    diff: bool,
    check: bool,
    output: Path | None,
    interactive: bool,
    validate: bool,
    running: Options,
    format_name: str,
    processes: int | None,
    use_cache: bool,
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
    if output and follow:
        raise click.UsageError("-o leaves the originals as they are. Leave out --follow.")
    if interactive and (diff or check):
        raise click.UsageError("--interactive asks before it writes. Leave out --diff and --check.")
    if not validate and replace(running, progress=False) != Options():
        raise click.UsageError(
            "--steps, --override and the like are for --validate. For a recipe's values, use --set."
        )
    configs = Configs()
    files = discover(paths, configs)
    planner = Planner(Policy((recipe,), arguments, run, follow), configs)
    planner.check_names(files)
    jobs = [replace(planner.job(file), output=output) for file in files]
    gates: list[Gate] = []
    if interactive or validate:
        from nbpatch.cli.gates import AskUser, RequirePass

        gates += [RequirePass(running)] * validate + [AskUser()] * interactive
    view = View(
        dry_run=diff or check,
        diff=diff,
        show_skipped=not any(map(is_folder, paths)),
        title=f"nbpatch apply {recipe}",
    )
    raise SystemExit(
        run_jobs(
            jobs,
            view,
            format_name,
            fail_on_change=check,
            gates=gates,
            processes=processes,
            use_cache=use_cache,
        )
    )


def _check_output(output: Path, paths: tuple[Path, ...]) -> None:
    if len(paths) > 1 or is_folder(paths[0]):
        raise click.UsageError("-o writes one file, so name one notebook or script.")
    if str(output) == "-":
        raise click.UsageError("-o takes a file's name. To see the changes, use --diff.")
    if {output.suffix.lower(), paths[0].suffix.lower()} == {".py", ".ipynb"}:
        raise click.UsageError(f"-o does not convert a file. End its name in {paths[0].suffix}.")
