"""`nbpatch tune`, and `validate --recipe`'s comparison, with real trials."""

import json
from pathlib import Path

import pytest

from tests.cli.project import invoke, notebook, write
from tests.validate.trials.notebooks import DATA, TRAINING, sources

pytestmark = pytest.mark.usefixtures("in_tmp_path")
STUCK = sources("lr=2e-2", "lr=2e-7")


def report(*arguments):
    done = invoke(*arguments, "--format=json")
    return done.returncode, json.loads(done.stdout)["files"][0]


def test_the_winner_is_written_saved_plotted_and_can_be_undone():
    path, twin = notebook("a.ipynb", STUCK), notebook("b.ipynb", STUCK)
    original = path.read_bytes()
    done = invoke("tune", path, "--fix", "--save=best.yaml", "--report=page.html")

    assert (done.returncode, done.stdout.startswith("a.ipynb: lr 2e-7 -> ")) == (0, True)
    assert "On fresh seeds, better" in done.stdout and "━" in done.stdout
    assert "<svg" in Path("page.html").read_text()
    assert invoke("apply", "best.yaml", twin).returncode == 0
    assert original != path.read_bytes() == twin.read_bytes()
    assert (invoke("undo", path).returncode, path.read_bytes()) == (0, original)


@pytest.mark.matrix
def test_a_grid_runs_as_cluster_jobs_and_diff_writes_nothing():
    path = notebook("a.ipynb", STUCK)
    original = path.read_bytes()
    cluster = ["--executor=submitit-local", "--job-folder=jobs", "--gpus=0"]
    code, found = report("tune", path, "--over=lr=2e-7,2e-2", "--fix", "--diff", *cluster)
    assert (code, found["best"], found["written"]) == (0, {"lr": 0.02}, False)
    assert [(t["values"], t["steps"]) for t in found["trials"]] == [
        ({"lr": 0.02}, 80),
        ({"lr": 2e-7}, 80),
    ]
    assert path.read_bytes() == original


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["a.ipynb", "--over=lr"], 2, "NAME=V1,V2"),
        (["a.ipynb", "--over=lr=-1"], 2, "above 0"),
        (["a.ipynb", "--metric=1 +"], 2, "not a Python expression"),
        (["a.ipynb", "--budget=0"], 2, "above 0"),
        (["a.ipynb", "--save=a.ipynb"], 2, "ends in .yaml"),
        (["absent.ipynb"], 2, "absent.ipynb"),
        (["plots.py"], 3, "cannot tell"),
    ],
)
def test_what_cannot_be_tuned_is_explained(arguments, code, said):
    notebook("a.ipynb", STUCK)
    write("plots.py", "print(1)\n")
    done = invoke("tune", *arguments)
    assert (done.returncode, said in done.stdout + done.stderr) == (code, True)


def test_a_patch_that_learns_worse_is_not_written():
    path = notebook("a.ipynb", sources())
    original = path.read_bytes()
    done = invoke("apply", "set-lr", path, "--set=lr=3e-4", "--validate")
    assert (done.returncode, path.read_bytes()) == (1, original)
    assert "worse: the notebook's `result`" in done.stdout and "learns-worse" in done.stdout


@pytest.mark.matrix
def test_auto_is_measured_where_the_original_does_not_learn():
    path = notebook("a.ipynb", STUCK)
    done = invoke("apply", "fix-stuck-loss", path, "--validate")
    rate = report("inspect", path)[1]["runs"][0]["settings"]["lr"]["value"]
    assert (done.returncode, "the rate was measured" in done.stderr) == (0, True)
    assert 3e-3 <= rate <= 0.3


@pytest.mark.matrix
def test_each_run_is_reached_and_compared():
    second = f"{DATA}\n{TRAINING.replace('lr=2e-2', 'lr=1e-7')}"
    path = notebook("a.ipynb", [DATA, TRAINING.replace("2e-2", "0.1"), second])
    code, found = report("validate", path, "--recipe=set-lr", "--set=lr=3e-3", "--run=all")
    assert [run["comparison"]["outcome"] for run in found["runs"]] == ["worse", "better"]
    assert (code, found["comparison"]["outcome"], found["steps"]) == (1, "worse", 120)


@pytest.mark.matrix
def test_trials_see_an_edit_that_landed_in_a_module():
    write("knobs.py", "RATE = 2e-7\n")
    path = notebook(
        "a.ipynb", sources("lr=2e-2", "lr=RATE", "STEPS = 80", "from knobs import RATE\nSTEPS = 80")
    )
    _, found = report("validate", path, "--recipe=set-lr", "--set=lr=0.02", "--follow")
    assert (found["verdict"], found["comparison"]["outcome"]) == ("pass", "better")
    assert Path("knobs.py").read_text() == "RATE = 2e-7\n"


@pytest.mark.matrix
def test_no_more_steps_are_asked_for_once_the_whole_run_has_been_tried():
    path = notebook("a.ipynb", sources("y[rows])", "torch.randint(3, (32,)))"))
    _, found = report("validate", path, "--recipe=set-lr", "--set=lr=1e-2", "--steps=5")
    assert (found["verdict"] == "pass", "--steps" in found["reason"]) == (False, False)
