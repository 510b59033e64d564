"""The options that say where validations run: here, in several processes, or on a cluster."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from nbpatch.cli.options import RareOption
from nbpatch.cli.reference_options import given_flags
from nbpatch.cli.terminal import say
from nbpatch.report.safe import one_line
from nbpatch.validate.cluster import Cluster, run_on_cluster
from nbpatch.validate.options import Options
from nbpatch.validate.process_pool import find_gpus, guarded, validate_in_processes
from nbpatch.validate.results import Validation

_DEFAULTS = Cluster()
_FIELDS = ("partition", "gpus", "cpus", "minutes", "folder")
_CLUSTER_KINDS = {"slurm": "slurm", "submitit-local": "local"}


@dataclass(frozen=True)
class Runner:
    jobs: int | None
    cluster: Cluster | None

    def results(
        self, validate: Callable[..., Validation], files: Sequence[Path], options: Options
    ) -> Iterator[Validation]:
        """`validate(path, options=...)` for each file, in the order that they finish."""
        side_by_side = min(self.jobs or 1, len(files)) > 1
        has_bar = options.progress and not (self.cluster or side_by_side)
        # Where files run side by side, --jobs counts them. Else it counts a file's trials.
        trials = None if self.cluster else (1 if side_by_side else self.jobs)
        work = functools.partial(validate, options=replace(options, progress=has_bar, jobs=trials))
        if self.cluster:
            say("Waiting for the jobs. Ctrl-C cancels them.")
            jobs = run_on_cluster(
                functools.partial(guarded, work), files, _failed, self.cluster, self.jobs
            )
            results: Iterator[Validation] = (result for _, result in jobs)
        elif self.jobs and side_by_side:
            gpus = find_gpus() if options.device in ("auto", "cuda") else []
            results = validate_in_processes(work, files, self.jobs, gpus)
        else:
            results = (guarded(work, file) for file in files)
        for done, result in enumerate(results, 1):
            if len(files) > 1:
                say(f"[{done}/{len(files)}] {one_line(str(result.path))}: {result.verdict}")
            yield result


def _failed(path: Path, why: str) -> Validation:
    return Validation(path, "error", why)


def _read_minutes(_: click.Context, __: click.Parameter, text: str) -> int:
    match = re.fullmatch(r"(\d{1,6})|(?:(\d{1,3})-)?(\d{1,4}):(\d\d):(\d\d)", text.strip())
    plain, days, hours, minutes, seconds = map(int, match.groups("0") if match else "00000")
    if total := plain + (days * 24 + hours) * 60 + minutes + bool(seconds):
        return total
    raise click.BadParameter(f"{text!r} is no length of time. Give minutes, or [D-]HH:MM:SS.")


_OPTIONS = (
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="Files or trials at once.  [default: one file, and a trial for each core or GPU]",
    ),
    click.option(
        "--executor",
        cls=RareOption,
        type=click.Choice(["local", *_CLUSTER_KINDS]),
        default="local",
        show_default=True,
        help="Where they run. submitit-local rehearses Slurm's jobs on this machine.",
    ),
    click.option("--partition", cls=RareOption, metavar="NAME", help="The Slurm partition."),
    click.option(
        "--gpus",
        cls=RareOption,
        type=click.IntRange(min=0),
        default=_DEFAULTS.gpus,
        show_default=True,
        metavar="N",
        help="GPUs for each Slurm job.",
    ),
    click.option(
        "--cpus",
        cls=RareOption,
        type=click.IntRange(min=1),
        default=_DEFAULTS.cpus,
        show_default=True,
        metavar="N",
        help="Cores for each Slurm job.",
    ),
    click.option(
        "--time",
        "minutes",
        cls=RareOption,
        default=str(_DEFAULTS.minutes),
        show_default=True,
        metavar="MINUTES",
        callback=_read_minutes,
        help="The time limit of each Slurm job, in minutes or as HH:MM:SS.",
    ),
    click.option(
        "--job-folder",
        "folder",
        cls=RareOption,
        type=click.Path(file_okay=False, path_type=Path),
        help="A folder that all nodes share, for results and logs.  [default: in your cache]",
    ),
)


def job_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and hands them to the command as one argument, `runner: Runner`."""

    @functools.wraps(command)
    def with_options(*, jobs: int | None, executor: str, **given: Any) -> Any:
        fields = {name: given.pop(name) for name in _FIELDS}
        kind = _CLUSTER_KINDS.get(executor)
        if not kind and (stray := given_flags(*_FIELDS)):
            raise click.UsageError(f"{stray[0]} is for a cluster. Add --executor slurm.")
        return command(runner=Runner(jobs, Cluster(kind=kind, **fields) if kind else None), **given)

    return functools.reduce(lambda inner, add: add(inner), reversed(_OPTIONS), with_options)
