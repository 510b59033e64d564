"""The report points at text that speaks of a setting that has changed."""

import json

import nbformat
import pytest
from click.testing import CliRunner
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from nbpatch import api
from nbpatch.cli.main import cli
from tests.harness.snippets import cells

RUN = cells("optimizer = optim.Adam(model.parameters(), lr=1e-3)\nEACH_BATCH")


def saved(folder, *first):
    path = folder / "lesson.ipynb"
    nbformat.write(new_notebook(cells=[*first, *map(new_code_cell, RUN)]), path)
    return path


def test_one_warning_names_every_cell_that_speaks_of_a_changed_setting(tmp_path):
    path = saved(
        tmp_path,
        new_markdown_cell("# Lesson\nWe need no warm-up."),
        new_markdown_cell("CLIP is a model, and this has nothing to do with training."),
        new_code_cell("# To do: gradient clipping"),
        new_code_cell('def fit():\n    """Trains at a constant learning rate."""'),
    )
    (warning,) = api.patch(path, "fix-stuck-loss").warnings
    assert warning.startswith("cell 1, line 2: the text speaks of ")
    assert "here and in cells 3, 4." in warning


@pytest.mark.parametrize(
    ("text", "is_reported"),
    [
        ("A learning rate of 1e-3 works well.", True),
        ("We tried a few.\n\n1E-3 is the best lr.", True),
        ("A learning rate of 1e-35, or 21e-3.", False),
        ("Set the learning rate.\n1e-3 is the tolerance.", False),
        ("Results are in `runs/1e-3lr/`.", False),
        ("Try another learning rate.", False),
        ("The tolerance is 1e-3.", False),
        ("We need no warm-up.", False),
    ],
)
def test_a_new_rate_outdates_only_text_that_gives_the_old_one(tmp_path, text, is_reported):
    outcome = api.patch(saved(tmp_path, new_markdown_cell(text)), "set-lr", {"lr": 2e-3})
    assert bool(outcome.warnings) == is_reported


@pytest.mark.parametrize("form", ["json", "sarif", "github", "markdown", "junit"])
def test_each_format_can_show_a_warning_in_a_markdown_cell(tmp_path, form):
    path = saved(tmp_path, new_markdown_cell("We need no warm-up."))
    done = CliRunner().invoke(cli, ["apply", "warmup", str(path), "--diff", "--format", form])
    assert done.exception is None or isinstance(done.exception, SystemExit)
    assert path.name in done.output
    assert form != "json" or "speaks of the warmup" in json.dumps(json.loads(done.stdout))
