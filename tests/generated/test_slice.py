"""A fixed slice of the generated notebooks: no patch is wrong, and each other verdict is pinned.

After a change that rightly alters a verdict, write the file anew with the same options and
`python -m tests.generated --record tests/generated/verdicts/NAME.txt`.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SLICES = {"quick": "--seed 104 --pairs 72", "wide": "--seed 109 --pairs 108"}


@pytest.mark.parametrize("name", ["quick", pytest.param("wide", marks=pytest.mark.matrix)])
def test_each_recipe_on_each_notebook(name, tmp_path):
    record = tmp_path / "verdicts.txt"
    command = [sys.executable, "-m", "tests.generated", *SLICES[name].split(), "--record", record]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert record.read_text() == (HERE / "verdicts" / f"{name}.txt").read_text()


DEBUG = {
    "config": "debug switch",
    "schedule": "own function",
    "accumulation": "named, last batch too",
}
LEVELLED = {"config": "updated dict", "optimizer": "groups", "schedule": "written each step"}


@pytest.mark.parametrize(
    ("recipe", "habits", "result"),
    [
        ("cosine-decay", DEBUG, "right"),
        ("warmup", {"config": "environment", "schedule": "sequential"}, "refused"),
        ("split-lr", LEVELLED, "refused"),
        ("set-lr", {"schedule": "written each epoch", "shape": "two stages"}, "right"),
        ("clip-grad-norm", {"optimizer": "two", "loss": "two backward passes"}, "right"),
    ],
)
def test_a_pair_that_is_easy_to_get_wrong(recipe, habits, result):
    options = ["--recipe", recipe, "--show", json.dumps(habits)]
    command = [sys.executable, "-m", "tests.generated", *options]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert f"result='{result}'" in done.stdout, done.stdout + done.stderr
