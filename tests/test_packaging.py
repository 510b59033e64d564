"""The package works where users have it: built, installed and away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHIPPED = ("nbpatch", "recipes", "pyproject.toml", "README.md", "LICENSE")


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel, built from the sdist, and installed into a folder of its own."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in SHIPPED:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, source / name)
    python("-m", "build", "--no-isolation", source)
    (wheel,) = (source / "dist").glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "-t", site, wheel)
    return site


def test_the_wheel_holds_every_file(installed):
    recipes = {"builtin" / path for path in files_in(ROOT / "recipes")}
    assert files_in(installed / "nbpatch") == files_in(ROOT / "nbpatch") | recipes


def test_the_main_job_runs_outside_the_checkout_without_torch(installed, tmp_path):
    shutil.copy(ROOT / "sample_notebooks" / "pretrain.ipynb", tmp_path)
    script = (
        "import sys; sys.modules['torch'] = None; import nbpatch.cli.main as cli; "
        "print(cli.__file__); cli.main()"
    )
    environment = {**os.environ, "PYTHONPATH": str(installed)}
    said = python(
        "-c", script, "apply", "fix-stuck-loss", "pretrain.ipynb", cwd=tmp_path, env=environment
    )
    assert said.startswith(str(installed))
    assert "LEARNING_RATE   = 3e-4" in (tmp_path / "pretrain.ipynb").read_text()
