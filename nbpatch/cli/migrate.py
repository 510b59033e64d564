"""`nbpatch migrate`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import click

from nbpatch.cli import options
from nbpatch.cli.gates import AskUser
from nbpatch.cli.patching import run_jobs
from nbpatch.cli.selection import configured_run, select, selection_options
from nbpatch.cli.terminal import say
from nbpatch.engine.job import Job
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import RunChoice
from nbpatch.notebook.disk import Disk
from nbpatch.notebook.files import read_document
from nbpatch.notebook.other_files import open_document
from nbpatch.project.config import Configs, Policy
from nbpatch.project.discovery import discover
from nbpatch.project.failures import explain
from nbpatch.report.formats import FORMATS
from nbpatch.report.safe import one_line, readable
from nbpatch.report.view import View
from nbpatch.transfer.authoring import check_recipe_path, save_recipe
from nbpatch.transfer.migrate import MIGRATABLE, MIGRATED, Migration, Scaling, read_source


@click.command(cls=options.GroupedHelp)
@click.argument("source", type=options.ANY_PATH)
@click.argument("targets", metavar="TARGET...", nargs=-1, type=options.ANY_PATH)
@selection_options
@click.option(
    "--scale-lr",
    "scaling",
    type=click.Choice(["linear", "sqrt"]),
    help="Scale the rate by the ratio of the effective batches, or by its root.",
)
@options.set_option
@options.run_option
@options.follow_option
@click.option(
    "--source-run",
    cls=options.RareOption,
    type=click.IntRange(min=1),
    metavar="N",
    help="The source's run.",
)
@click.option("--save", metavar="FILE", type=options.ANY_PATH, help="Write the recipe here too.")
@options.diff_option
@options.check_option
@options.interactive_option
@options.format_option(list(FORMATS))
@options.jobs_option
def command(
    source: Path,
    targets: tuple[Path, ...],
    only: tuple[str, ...],
    excepted: tuple[str, ...],
    scaling: Scaling | None,
    arguments: dict[str, str],
    run: RunChoice,
    follow: bool | None,
    source_run: int | None,
    save: Path | None,
    diff: bool,
    check: bool,
    interactive: bool,
    format_name: str,
    processes: int | None,
) -> None:
    """Give notebooks another one's optimisation set-up.

    That is SOURCE's lr, weight_decay, max_grad_norm, label_smoothing, warmup_steps and schedule,
    and LoRA's rank, alpha and dropout; seed and lora_targets too if --only names them.
    Each TARGET, a file or a folder, keeps its data, batch size and run length. What does not
    carry over is left and reported.

    \b
    Examples:
      nbpatch migrate good.ipynb experiments/ --diff
      nbpatch migrate good.ipynb big_batch.ipynb --only lr,warmup --scale-lr sqrt
      nbpatch migrate good.ipynb --save good.yaml
    """
    if not (targets or save):
        raise click.UsageError("Name a TARGET, or keep the source's set-up with --save FILE.")
    if interactive and (diff or check):
        raise click.UsageError("--interactive asks before it writes. Leave out --diff and --check.")
    if save:
        check_recipe_path(save)
    names = select(MIGRATABLE if only else MIGRATED, only, excepted)
    try:
        chosen = source_run or configured_run(source)
        migration = read_source(read_document(source), chosen, names, arguments, scaling, run)
    except (Refusal, NbpatchError) as error:
        raise type(error)(explain(source, error).under(source)) from None
    jobs = _jobs(migration, source, targets, Policy(run=run, follow=follow))
    if save:
        _save(migration, source, jobs, save)
    if targets:
        view = View(dry_run=diff or check, diff=diff, title=f"nbpatch migrate {source}")
        gates = [AskUser()] * interactive
        raise SystemExit(
            run_jobs(
                jobs, view, format_name, fail_on_change=check, gates=gates, processes=processes
            )
        )


def _jobs(migration: Migration, source: Path, targets: Sequence[Path], flags: Policy) -> list[Job]:
    configs, jobs = Configs(), []
    for file in discover(targets, configs):
        policy = configs.of(file).policy_for(file).overridden_by(flags)
        # Naming a run carries one run's set-up to another in the same file.
        is_source = os.path.realpath(file) == os.path.realpath(source) and not flags.run
        skip = "it is the source." if is_source else ""
        jobs.append(Job(file, (), policy.run, None, skip, migration.patch, bool(policy.follow)))
    return jobs


def _save(migration: Migration, source: Path, jobs: Sequence[Job], path: Path) -> None:
    """The values that the targets get, if they all get the same; else the source's own."""
    fitted: list[Mapping[str, str]] = []
    for job in (job for job in jobs if not job.skip):
        with suppress(Refusal, NbpatchError):  # the report tells of these
            fitted.append(
                migration.fit(open_document(job.path, Disk(), job.follow), job.run).values
            )
    agree = all(values == fitted[0] for values in fitted)
    values = fitted[0] if fitted and agree and fitted[0] else migration.source.values
    if not values:
        raise Refusal(
            "none of the chosen settings carries over, so there is no recipe", file=source
        )
    description = f"The optimisation set-up of {readable(source.name)}."
    save_recipe(path, migration.outline(values).text(description))
    remark = "" if agree else " The targets get different values, so it holds the source's own."
    say(f"Wrote {one_line(str(path))}.{remark}")
    for name, why in () if jobs else migration.source.left.items():
        say(readable(f"warning: {name} is left out: {why}."))
