import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nbpatch
from nbpatch.engine import batch, cache
from tests.cli.project import SETTINGS, TRAINING, invoke, notebook, write

APPLY = ("apply", "set-lr", "a.ipynb", "--set=lr=0.05", "--diff", "--format=json")
INSPECT = ("inspect", "a.ipynb", "--format=json")


@pytest.fixture(autouse=True)
def folder(in_tmp_path, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    notebook("a.ipynb")
    return home / "nbpatch" / cache.FOLDER


@pytest.fixture
def opened(monkeypatch):
    """The files that were worked on, and so did not come from the cache."""
    paths, disk = [], batch.Disk
    monkeypatch.setattr(batch, "Disk", lambda *a, **k: paths.append(1) or disk(*a, **k))
    return paths


def rate():
    (entry,) = json.loads(invoke(*INSPECT).stdout)["files"]
    return entry["runs"][0]["settings"]["lr"]["value"]


@pytest.mark.parametrize(
    "command", [APPLY, INSPECT, ("check", "--recipe=clip-grad-norm", "--format=sarif")]
)
def test_a_second_run_gives_the_same_report_without_the_work(command, opened):
    first, second = invoke(*command), invoke(*command)
    assert (second.stdout, second.returncode, len(opened)) == (first.stdout, first.returncode, 1)


def test_no_cache_neither_reads_nor_stores(folder, opened):
    invoke(*APPLY, "--no-cache")
    assert not folder.exists()
    invoke(*APPLY)
    invoke(*APPLY, "--no-cache")
    assert len(opened) == 3


def test_a_write_is_made_though_its_dry_run_is_cached():
    invoke(*APPLY)
    invoke(*APPLY[:4])
    assert rate() == 0.05


def test_an_edit_that_keeps_the_size_and_the_time_is_seen():
    assert rate() == 1e-3
    before = Path("a.ipynb").stat()
    notebook("a.ipynb", (SETTINGS.replace("1e-3", "2e-3"), TRAINING))
    os.utime("a.ipynb", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rate() == 2e-3


def test_other_parameters_and_another_recipe_text_are_other_jobs():
    assert "0.05" in invoke(*APPLY).stdout
    assert "0.07" in invoke(*APPLY, "--set=lr=0.07").stdout
    for value in ("0.25", "0.75"):
        write("own.yaml", f"steps: [set: {{lr: {value}}}]")
        assert value in invoke("apply", "own.yaml", "a.ipynb", "--diff").stdout


def test_a_module_that_appears_changes_or_goes_is_seen():
    notebook("a.ipynb", ("import torch\nfrom knobs import LR\nSTEPS = 4", TRAINING))
    assert rate() is None
    for value in (0.5, 0.7):
        module = write("knobs.py", f"LR = {value}\n")
        assert rate() == value
    module.unlink()
    assert rate() is None


def test_a_module_that_appears_is_seen_by_every_file_of_a_batch():
    for name in ("a.ipynb", "b.ipynb"):
        notebook(name, ("import torch\nfrom knobs import LR\nSTEPS = 4", TRAINING))

    def rates():
        report = json.loads(invoke("inspect", "a.ipynb", "b.ipynb", "--format=json").stdout)
        return [entry["runs"][0]["settings"]["lr"]["value"] for entry in report["files"]]

    assert rates() == [None, None]
    write("knobs.py", "LR = 0.5\n")
    assert rates() == [0.5, 0.5]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"0.001", b"0.009"),
        lambda data: b"\xff" + data,
    ],
    ids=["empty", "cut", "altered", "binary"],
)
def test_a_damaged_entry_is_a_miss(folder, damage):
    rate()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert rate() == 1e-3


def test_a_cache_that_cannot_be_made_stops_nothing(folder):
    write(folder.parent, "a file is in the way")
    assert [rate(), rate()] == [1e-3, 1e-3]


def test_only_the_user_can_read_it(folder):
    previous = os.umask(0)
    rate()
    os.umask(previous)
    assert {path.stat().st_mode & 0o777 for path in folder.parents[1].rglob("*")} == {0o700, 0o600}


def test_the_oldest_entries_go_when_it_is_full(folder):
    rate()
    (old,) = folder.iterdir()
    os.truncate(old, cache.MAX_BYTES)
    os.utime(old, (0, 0))
    invoke(*APPLY)
    assert not old.exists() and len(list(folder.iterdir())) == 1


def test_a_change_of_nbpatchs_own_code_is_seen(tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy")
    shutil.copytree(Path(nbpatch.__file__).parent, copy / "nbpatch")
    code = f"import sys; sys.path.insert(0, {str(copy)!r}); import nbpatch.cli.main as m; m.main()"
    command = [sys.executable, "-c", code, *INSPECT]
    assert b'"run": 1' in subprocess.check_output(command)
    source = copy / "nbpatch/engine/inspect.py"
    source.write_text(source.read_text().replace("run.number,", "run.number + 6,"))
    assert b'"run": 7' in subprocess.check_output(command)
