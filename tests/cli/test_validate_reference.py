"""`nbpatch validate` with the reference trainer, a page, and several jobs."""

import json
import shutil
from pathlib import Path

import pytest

from tests.cli.project import SETTINGS, TRAINING, invoke, nbpatch, notebook, write

SAMPLES = Path(__file__).parents[2] / "sample_notebooks"
QUICK = ("--reference", "--size=tiny", "--steps=30", "--seeds=2", "--device=cpu")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_recipe_gives_both_losses_curves_and_a_page():
    shutil.copy(SAMPLES / "pretrain.ipynb", ".")
    done = invoke("validate", ".", "--recipe=fix-stuck-loss", "--report=report.html", *QUICK)

    assert done.returncode == 0
    assert "judged on another model" in done.stdout.splitlines()[0]
    page = Path("report.html").read_text(encoding="utf-8")
    [row] = [line for line in done.stdout.splitlines() if "held-out loss, unsmoothed" in line]
    before, after = row.split()[3::3]
    assert float(after) < float(before)
    assert all(text in page for text in (before, after, "+LEARNING_RATE   = 3e-4", "<svg"))
    assert all(text in done.stdout for text in ("tokens a second", "small proxy", "after rate"))
    assert sorted(path.name for path in Path().iterdir()) == ["pretrain.ipynb", "report.html"]


@pytest.mark.parametrize(
    "where",
    [
        ["--jobs=2"],
        pytest.param(["--executor=submitit-local", "--gpus=0"], marks=pytest.mark.matrix),
    ],
)
def test_a_folder_gives_every_files_result_in_order(where):
    notebook("a.ipynb", (SETTINGS.replace("1e-3", "1e30"), TRAINING))
    notebook("b.ipynb")
    write("c.ipynb", "{")
    done = nbpatch("validate", ".", "--format=json", *QUICK, *where)

    files = json.loads(done.stdout)["files"]
    assert done.returncode == 2
    assert [entry["verdict"] for entry in files] == ["fail", "pass", "error"]
    assert files[0]["reference"]["after"]["heldout_loss"] is None
    assert 1 < files[1]["reference"]["after"]["heldout_loss"] < 3.3
    assert files[1]["steps"] == 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--report", "a.ipynb"], "does not end in .html"),
        (["--report", "nowhere/report.html"], "not a folder"),
        (["--size", "large"], "Add --reference"),
        (["--reference", "--kernel", "python3"], "leave out --kernel"),
        (["--reference", "--data", "a.ipynb"], "too few"),
        (["--reference", "--data", "long.txt", "--task", "recall"], "reads no text"),
        (["--partition", "gpu"], "Add --executor slurm"),
        (["--executor", "slurm", "--time", "soon"], "HH:MM:SS"),
    ],
)
def test_bad_usage_is_caught_before_anything_runs(arguments, message):
    write("long.txt", "some text " * 2000)
    done = invoke("validate", notebook("a.ipynb"), *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
