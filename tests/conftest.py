"""Selects the tests, keeps them quick, and keeps them out of the user's own folders."""

import compileall
import gc
import os
import tempfile
from pathlib import Path

import pytest

import nbpatch


def pytest_addoption(parser):
    parser.addoption("--matrix", action="store_true", help="run the full matrices as well")


def pytest_configure(config):
    """A process that may not write bytecode, as a probed kernel, would compile nbpatch afresh."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(nbpatch.__file__).parent, quiet=2)
    gc.set_threshold(50_000)
    # The models are tiny, and each worker has one core: more threads would only wait for it.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="module")
def rare_collections():
    """Spares each search for garbage the million objects of torch and the frameworks."""
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    """Leave the full matrices out, unless `--matrix` or `-m matrix` asks for them."""
    if not config.getoption("matrix") and "matrix" not in config.getoption("markexpr"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("matrix")])
        items[:] = [item for item in items if not item.get_closest_marker("matrix")]


def redirect_user_folders(monkeypatch, home):
    for kind in ("state", "config", "cache"):
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(home / kind))


@pytest.fixture(autouse=True, scope="session")
def shared_user_folders(tmp_path_factory):
    """Covers the fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        home = tmp_path_factory.mktemp("home")
        redirect_user_folders(monkeypatch, home)
        yield home


@pytest.fixture(autouse=True)
def state_folder(shared_user_folders, monkeypatch):
    """An undo journal of the test's own, outside its `tmp_path`."""
    state = Path(tempfile.mkdtemp(dir=shared_user_folders))  # pytest's way lists all earlier ones
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    return state


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
