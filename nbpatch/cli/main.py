"""The `nbpatch` command. A subcommand's module is imported only when it is asked for."""

from __future__ import annotations

import gc
import importlib
import io
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from nbpatch.cli.exits import EXIT_BAD_INPUT, EXIT_INTERRUPTED, EXIT_REFUSED
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.stack import with_room
from nbpatch.project.processes import MOST_OBJECTS

# For each name, the module that defines its click `command`, and its line in the help.
COMMANDS = {
    "apply": ("nbpatch.cli.apply", "Patch notebooks with a recipe."),
    "inspect": ("nbpatch.cli.inspect", "Show each training run and where its settings come from."),
    "check": ("nbpatch.cli.check", "Find the notebooks that drift from the project's policy."),
    "recipes": ("nbpatch.cli.recipes", "List, show, start and test recipes."),
    "validate": (
        "nbpatch.cli.validate",
        "Run notebooks for a few steps, and say whether they train.",
    ),
    "tune": ("nbpatch.cli.tune", "Find the learning rate, or the best of some values, by trials."),
    "diagnose": ("nbpatch.cli.diagnose", "Find why a run does not learn, and mend it."),
    "learn": ("nbpatch.cli.learn", "Turn a hand edit into a recipe."),
    "compare": ("nbpatch.cli.compare", "Show two experiments' settings side by side."),
    "migrate": ("nbpatch.cli.migrate", "Give notebooks another one's optimisation set-up."),
    "undo": ("nbpatch.cli.undo", "Take back the last write of a file."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, summary = COMMANDS[cmd_name]
        command: click.Command = importlib.import_module(module).command
        command.name, command.short_help = cmd_name, summary
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NbpatchError as error:
            _complain(f"error: {error}")
            ctx.exit(EXIT_BAD_INPUT)
        except Refusal as refusal:
            _complain(f"refused: {refusal}")
            ctx.exit(EXIT_REFUSED)
        except (KeyboardInterrupt, click.Abort):
            _complain("\nInterrupted.")
            ctx.exit(EXIT_INTERRUPTED)


def _complain(message: str) -> None:
    from nbpatch.cli.terminal import say
    from nbpatch.report.safe import readable

    say(readable(message))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nbpatch", message="nbpatch %(version)s")
def cli() -> None:
    """Patch training notebooks with declarative recipes.

    \b
    Example:
      nbpatch apply fix-stuck-loss pretrain.ipynb --diff
    """


def _importing_libcst() -> AbstractContextManager[None]:
    """Before the command's own imports, so that it is done when the first edit is."""
    if sys.argv[1:2] != ["apply"] or any(map(os.path.isdir, sys.argv[3:])):
        return nullcontext()  # a folder's workers import it themselves
    from nbpatch.edit.apply import LIBCST

    return LIBCST.started()


@with_room
def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A terminal that cannot show a character gets its escape, and not a traceback.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] in (["apply"], ["check"], ["inspect"]):
        gc.set_threshold(MOST_OBJECTS)  # these hold no tensors, so their garbage can wait
    try:
        with _importing_libcst():
            cli(prog_name="nbpatch")
    except OSError as error:
        _complain(f"error: {error}")
        sys.exit(EXIT_BAD_INPUT)
    finally:
        gc.freeze()  # spares the exit a last search of every syntax tree for garbage
