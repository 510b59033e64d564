"""Arguments and options that several commands take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from nbpatch.model.errors import NbpatchError
from nbpatch.model.outcomes import RunChoice
from nbpatch.project.config import find_config, parse_run

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Command = TypeVar("Command", bound=Callable[..., Any])

# Not checked here: a file that is missing or unreadable is reported, and stops no other.
ANY_PATH = click.Path(path_type=Path, readable=False)


class RareOption(click.Option):
    """An option that `--help` lists apart. Declare it with `cls=RareOption`."""


class GroupedHelp(click.Command):
    """A command whose help lists the usual options first, and then the rare ones."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, is_rare in (("Options", False), ("Rarely needed", True)):
            chosen = (p for p in self.get_params(ctx) if isinstance(p, RareOption) == is_rare)
            if rows := list(filter(None, (p.get_help_record(ctx) for p in chosen))):
                with formatter.section(title):
                    formatter.write_dl(rows)


def _read_assignments(
    _: click.Context, __: click.Parameter, pairs: Sequence[str]
) -> dict[str, str]:
    arguments = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not name.strip():
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE, such as lr=3e-4.")
        arguments[name.strip()] = value
    return arguments


def read_run(_: click.Context, __: click.Parameter, text: str | None) -> RunChoice:
    if text is None:
        return None
    if run := parse_run(text):
        return run
    raise click.BadParameter(f"{text!r} is no run. Give its number, counting from 1, or all.")


def complete_recipe(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    from nbpatch.recipe.sources import name_of, sources

    try:
        found = sources(find_config(Path()).recipe_paths)
        names = {name_of(file) for source in found for file in source.files()}
    except NbpatchError:
        names = set()
    matches = [CompletionItem(name) for name in sorted(names) if name.startswith(typed)]
    return matches or [CompletionItem(typed, type="file")]


set_option = click.option(
    "--set",
    "arguments",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_read_assignments,
    help="Give a recipe's parameter a value. Repeat it for several.",
)
run_option = click.option(
    "--run",
    metavar="N|all",
    callback=read_run,
    help="The training run to act on, counting from 1 in the order that they execute.",
)
diff_option = click.option(
    "--diff", "--dry-run", "diff", is_flag=True, help="Show the changes, and write nothing."
)
check_option = click.option(
    "--check", is_flag=True, help="Write nothing, and exit 1 if a file would change."
)
interactive_option = click.option(
    "-i", "--interactive", is_flag=True, help="Show each file's diff, and ask."
)
follow_option = click.option(
    "--follow/--no-follow",
    default=None,
    help="Let edits land in the config files and modules that a file reads.",
)
cache_option = click.option(
    "--no-cache",
    "use_cache",
    cls=RareOption,
    flag_value=False,
    default=True,
    help="Work everything out afresh, and store nothing.",
)
jobs_option = click.option(
    "-j",
    "--jobs",
    "processes",
    cls=RareOption,
    type=click.IntRange(min=1),
    metavar="N",
    help="The number of processes.  [default: one for each core, given enough files]",
)


def format_option(names: Sequence[str]) -> Callable[[Command], Command]:
    return click.option(
        "--format",
        "format_name",
        type=click.Choice(names, case_sensitive=False),
        default="text",
        show_default=True,
        help="The report's format.",
    )
