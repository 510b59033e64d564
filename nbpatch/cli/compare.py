"""`nbpatch compare`."""

from __future__ import annotations

from pathlib import Path

import click

from nbpatch.cli import exits, options
from nbpatch.cli.selection import configured_run, select, selection_options
from nbpatch.cli.terminal import show
from nbpatch.model.outcomes import RunChoice
from nbpatch.report.comparison import RENDERERS
from nbpatch.transfer.compare import ROWS, compare


def _read_runs(
    context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]
) -> list[RunChoice]:
    if len(texts) > 2:
        raise click.BadParameter("give it once for both files, or once for each.")
    return [options.read_run(context, parameter, text) for text in texts]


@click.command()
@click.argument("first", metavar="A", type=options.ANY_PATH)
@click.argument("second", metavar="B", type=options.ANY_PATH)
@click.option(
    "--run",
    "runs",
    metavar="N|all",
    multiple=True,
    callback=_read_runs,
    help="The training run to compare. Give it twice for one in A and another in B.",
)
@selection_options
@options.format_option(list(RENDERERS))
def command(
    first: Path,
    second: Path,
    runs: list[RunChoice],
    only: tuple[str, ...],
    excepted: tuple[str, ...],
    format_name: str,
) -> None:
    """Show two experiments' settings side by side, by role, and exit 1 if they differ.

    A setting is - where it is absent, and ? where it is unknown. Nothing is run or written.

    \b
    Examples:
      nbpatch compare baseline.ipynb attempt.ipynb
      nbpatch compare baseline.ipynb attempt.ipynb --only lr,warmup,schedule
    """
    names = select(ROWS, only, excepted)
    chosen = (runs[0], runs[-1]) if runs else (configured_run(first), configured_run(second))
    comparison = compare((first, second), chosen, names)
    show(
        RENDERERS[format_name](comparison), for_terminal=format_name == "text", results=[comparison]
    )
    codes = [exits.OF_STATUS[side.status] for side in comparison.sides if side.reason]
    raise SystemExit(exits.worst([*codes, *[exits.EXIT_DIFFERENCES] * comparison.differs]))
