"""A project in the current folder: read its rate, patch it with --follow, and run it.

The config libraries are the real ones. torch is a stand-in that prints each optimizer's rate,
since a new process would spend seconds importing it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from nbpatch import api
from nbpatch.engine.job import Job, draft_patch, write_draft
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe, recipe_from_text

NEW_RATE = 3e-4
MODEL = "import torch\nmodel = torch.nn.Linear(1, 1)\n"
FIT = """\
def fit(optimizer):
    for _ in range(2):
        model(torch.ones(1)).backward()
        optimizer.step()
"""
TORCH = {
    "__init__.py": "from . import nn, optim\nones = int\ndevice = None",
    "nn.py": """\
class Linear:
    def __init__(self, *sizes): pass
    def __call__(self, *given): return self
    parameters = backward = __call__
""",
    "optim.py": """\
class SGD:
    def __init__(self, params, lr, **options): print("rate", lr + 0)
    def step(self): pass
Adam = AdamW = SGD
""",
}


def script(setup, rate):
    return f"{MODEL}{FIT}{setup}\nfit(torch.optim.SGD(model.parameters(), lr={rate}))\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def reading(path="train.py", name="lr"):
    (run,) = api.inspect(path).runs
    return run.settings[name]


def patch(path="train.py", recipe="set-lr", follow=True, **parameters):
    found = recipe_from_text(f"steps: [{recipe}]") if ":" in recipe else find_recipe(recipe)
    given = {"lr": "3e-4"} if recipe == "set-lr" else parameters
    job = Job(Path(path), bind(found, given), follow=follow)
    return write_draft(draft_patch(job)).outcome


def rate_when_run(*command):
    with tempfile.TemporaryDirectory() as folder:
        write({f"{folder}/torch/{name}": text for name, text in TORCH.items()})
        done = subprocess.run(
            [sys.executable, "-B", *(command or ["train.py"])],
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    (line,) = (line for line in done.stdout.splitlines() if line.startswith("rate "))
    return float(line.removeprefix("rate "))


def assert_followed(files, rate, name, old, new, path="train.py", command=()):
    """The rate is read, and patching it turns `old` into `new` in one file and nothing else."""
    write(files)
    assert reading(path).value == rate == rate_when_run(*command)
    outcome = patch(path)
    assert outcome.status == "changed", outcome.reason
    assert files[name].count(old) == 1
    expected = files | {name: files[name].replace(old, new)}
    assert {each: Path(each).read_bytes().decode() for each in files} == expected
    assert rate_when_run(*command) == NEW_RATE
    return outcome
