"""`nbpatch diagnose`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from nbpatch.cli import exits, options
from nbpatch.cli.job_options import Runner, job_options
from nbpatch.cli.page import page_option, write_page
from nbpatch.cli.run_options import run_options
from nbpatch.cli.selection import configured_run
from nbpatch.cli.terminal import say, show
from nbpatch.diagnose.results import Diagnosis
from nbpatch.diagnose.static.files import diagnose_files
from nbpatch.model.errors import NbpatchError
from nbpatch.model.outcomes import RunChoice
from nbpatch.project.discovery import discover
from nbpatch.report import diagnosis_json, diagnosis_text
from nbpatch.report.safe import one_line
from nbpatch.validate.options import Options

_CI_FORMATS = ("github", "sarif", "junit", "markdown")


@click.command(cls=options.GroupedHelp)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.ANY_PATH)
@click.option("--no-run", is_flag=True, help="Use the code and the saved outputs alone.")
@click.option("--fix", is_flag=True, help="Write the mends that trials have proven.")
@options.diff_option
@click.option(
    "--save",
    metavar="RECIPE.yaml",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the proven mends as a recipe.",
)
@options.run_option
@run_options
@job_options
@page_option
@options.format_option(["text", "json", *_CI_FORMATS])
def command(
    paths: tuple[Path, ...],
    no_run: bool,
    fix: bool,
    diff: bool,
    save: Path | None,
    run: RunChoice,
    running: Options,
    runner: Runner,
    page: Path | None,
    format_name: str,
) -> None:
    """Find why a run does not learn, mend it, and prove the mend.

    Unless you give --no-run, this runs the notebook's code several times. What it writes goes to
    a scratch area.

    \b
    Examples:
      nbpatch diagnose stuck.ipynb
      nbpatch diagnose stuck.ipynb --fix --report diagnosis.html
      nbpatch diagnose notebooks/ --no-run --format github
    """
    if no_run and (fix or save):
        raise click.UsageError(
            "a mend is written only once a run has proven it. Leave out --no-run, or "
            "`nbpatch apply` the recipe that the report names."
        )
    if no_run:
        found = diagnose_files(paths, run, runner.jobs)
    else:
        running = replace(running, run=run, jobs=runner.jobs)
        found = _by_running(paths, running, runner, fix and not diff, save)
    results: list[Diagnosis] = []
    codes: list[int] = []
    try:
        results.extend(found)
    except KeyboardInterrupt:
        say("\nInterrupted.")
        codes.append(exits.EXIT_INTERRUPTED)
    if not (results or codes):
        say("Found no notebook or script that trains a model. Check the path.")
        codes.append(exits.EXIT_REFUSED)
    _report(results, format_name, page)
    raise SystemExit(exits.worst([*codes, *map(_exit_code, results)]))


def _by_running(
    paths: Sequence[Path], running: Options, runner: Runner, fix: bool, save: Path | None
) -> Iterator[Diagnosis]:
    from nbpatch.diagnose.run import diagnose

    files = discover(paths)
    if save and len(files) > 1:
        raise NbpatchError("--save keeps the mends of one file", advice="Name just one.")
    for number, file in enumerate(files, 1):
        if len(files) > 1:
            say(f"[{number}/{len(files)}] {one_line(str(file))}")
        chosen = replace(running, run=running.run or configured_run(file))
        yield diagnose(file, chosen, fix=fix, save=save, cluster=runner.cluster)


def _report(results: Sequence[Diagnosis], format_name: str, page: Path | None) -> None:
    if format_name == "text":
        show(diagnosis_text.render(results), results=results)
    elif format_name == "json":
        show(diagnosis_json.render(results), for_terminal=False)
    else:
        from nbpatch.report.formats.causes import CI_FORMATS

        show(CI_FORMATS[format_name](results), for_terminal=False)
    if page and results:
        from nbpatch.report import html
        from nbpatch.report.diagnosis_html import article

        subject = results[0].path.name if len(results) == 1 else f"{len(results)} files"
        articles = (article(result, f"file-{n}") for n, result in enumerate(results, 1))
        write_page(page, html.page("diagnose", subject, articles))


def _exit_code(result: Diagnosis) -> int:
    if result.verdict == "error" or (result.patch and result.patch.status == "error"):
        return exits.EXIT_BAD_INPUT
    if result.verdict == "inconclusive":
        return exits.EXIT_REFUSED
    is_done = result.verdict == "healthy" or (result.verdict == "mended" and result.written)
    return exits.EXIT_DONE if is_done else exits.EXIT_DIFFERENCES
