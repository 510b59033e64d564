"""What holds for every format that is meant for reading."""

import re

import click
import pytest

from nbpatch.report.formats import FORMATS
from nbpatch.report.view import View
from tests.report import examples

FOR_READING = [name for name in FORMATS if name != "patch"]


def render(name, results):
    return FORMATS[name].render(iter(results), View(dry_run=True, diff=True))


@pytest.mark.parametrize("name", FOR_READING)
def test_a_credential_beside_the_change_is_masked(name):
    report = render(name, [examples.changed(above=f'login("{examples.TOKEN}")')])
    assert "login(" in report
    assert examples.TOKEN[3:] not in report


@pytest.mark.parametrize("name", FOR_READING)
def test_a_notebook_cannot_command_the_terminal_or_the_runner(name):
    report = render(name, examples.hostile())
    assert "\x1b[2J" not in report
    report = click.unstyle(report)
    assert not re.search("[\x00-\x08\x0b-\x1f]|##\\[", report)
    commands = [line for line in report.split("\n") if line.lstrip().startswith("::")]
    assert len(commands) == (3 if name == "github" else 0)
    assert report.encode().decode() == report


@pytest.mark.parametrize("name", FOR_READING)
def test_no_files_is_still_a_report(name):
    assert render(name, []).strip()
