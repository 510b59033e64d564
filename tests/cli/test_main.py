import os
import subprocess
import sys
from importlib.metadata import version

import click
import pytest

from nbpatch.cli.main import COMMANDS, cli
from tests.cli.project import invoke, nbpatch


def all_commands(group=cli, above=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield " ".join((*above, name)), command
        if isinstance(command, click.Group):
            yield from all_commands(command, (*above, name))


def test_every_command_has_an_example_of_itself_in_its_help():
    lacking = [name for name, command in all_commands() if f"nbpatch {name}" not in command.help]
    assert lacking == []


def test_help_lists_rare_options_apart():
    usual, rare = invoke("check", "--help").stdout.split("Rarely needed:")
    assert "--fix" in usual and "--no-cache" not in usual and "--no-cache" in rare


def test_version():
    assert nbpatch("--version").stdout == f"nbpatch {version('nbpatch')}\n"


@pytest.mark.parametrize("command", [[], ["apply"]])
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "nbpatch", *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"nbformat", "libcst", "torch"}


def completions(line):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    done = nbpatch(env={**os.environ, "_NBPATCH_COMPLETE": "bash_complete", **words})
    return [row.partition(",")[2] for row in done.stdout.splitlines()]


def test_the_shell_completes_commands_recipes_and_formats():
    assert completions("nbpatch ") == list(COMMANDS)
    assert completions("nbpatch apply fix-st") == ["fix-stuck-loss"]
    assert completions("nbpatch check --format sa") == ["sarif"]


def test_an_error_cannot_command_the_terminal(tmp_path):
    (tmp_path / "nbpatch.toml").write_text('set = { "\\u001b[2J\\n::error::x" = {} }')
    done = nbpatch("check", cwd=tmp_path)
    assert done.returncode == 2
    assert r"\x1b[2J" in done.stderr
    assert "\n::" not in done.stderr
