"""Each sample runs from top to bottom in a real kernel, and trains as its text says."""

import math
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

SAMPLES = Path(__file__).parent.parent / "sample_notebooks"

# The loss of guessing evenly among a sample's classes or tokens.
CHANCE = {
    "endless_stories": math.log(16),
    "finetune_groups": math.log(2),
    "languages": math.log(16),
    "main_with_defaults": math.log(7),
    "muon_recall": math.log(64),
    "pretrain": math.log(28),
    "stuck": math.log(27),
}
QUICK = ("stuck",)


def read_sample(name):
    return nbformat.read(SAMPLES / f"{name}.ipynb", as_version=4)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_sample_is_valid_and_saved_without_outputs(path):
    notebook = read_sample(path.stem)
    nbformat.validate(notebook)
    assert path.stem in (*CHANCE, "tour")  # the tour has its test beside the magics
    assert not any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.matrix] * (name not in QUICK)) for name in CHANCE],
)
def test_a_sample_runs_and_leaves_its_folder_empty(name, tmp_path):
    notebook = read_sample(name)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    printed = "".join(output.get("text", "") for output in notebook.cells[-1].outputs)
    loss = float(re.search(r"held-out loss (\S+)", printed)[1])
    if name in ("stuck", "languages"):
        assert loss > 0.95 * CHANCE[name]
    else:
        assert loss < 0.8 * CHANCE[name]
    assert list(tmp_path.iterdir()) == []
