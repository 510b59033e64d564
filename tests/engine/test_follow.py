"""Patches that reach into modules and config files."""

import json
import runpy
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from nbpatch.engine.follow import config_text
from nbpatch.engine.job import Job, draft_patch, write_draft
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from tests.cli.project import TRAINING, commit_all, git, invoke, notebook, statuses, write
from tests.harness.patching import patched

pytestmark = pytest.mark.usefixtures("in_tmp_path")

LIBRARY = """\
import torch


def train(net, data, rate, clip=None):
    optimizer = torch.optim.SGD(net.parameters(), lr=rate)
    for _ in range(40):
        optimizer.zero_grad()
        net(data).pow(2).mean().backward()
        optimizer.step()
        print(optimizer.param_groups[0]["lr"])
"""
CALLER = """import torch
from pkg.loops import train
train(torch.nn.Linear(4, 1), torch.ones(2, 4), 0.01)"""
BOTH = "steps: [set: {lr: 0.05, max_grad_norm: 1.0}]"
USES_KNOBS = ("import torch\nfrom knobs import LR\nSTEPS = 4", TRAINING)


@pytest.fixture
def pair():
    write("both.yaml", BOTH)
    return notebook("a.ipynb", [CALLER]), write("pkg/loops.py", LIBRARY)


def read(paths):
    return [path.read_bytes() for path in paths]


def test_without_follow_the_refusal_names_the_module_and_the_flag(pair):
    before = read(pair)
    done = invoke("apply", "both.yaml", "a.ipynb")
    assert (done.returncode, read(pair)) == (3, before)
    assert "pkg/loops.py, line" in done.stdout and "--follow" in done.stdout


def test_both_files_are_patched_once_and_undone_together(pair):
    before = read(pair)
    done = invoke("apply", "both.yaml", "a.ipynb", "--follow", "--format=json")
    assert json.loads(done.stdout)["files"][0]["changed_files"] == ["a.ipynb", "pkg/loops.py"]
    assert b"0.05" in pair[0].read_bytes() and b"clip_grad_norm_" in pair[1].read_bytes()
    assert statuses("apply", "both.yaml", "a.ipynb", "--follow")[1] == {"a.ipynb": "unchanged"}
    assert (invoke("undo", "a.ipynb").returncode, read(pair)) == (0, before)


def test_a_schedule_with_its_import_lands_in_the_module_and_runs(pair, monkeypatch, capsys):
    write("run.py", CALLER)
    assert invoke("apply", "cosine-decay", "run.py", "--follow").returncode == 0
    monkeypatch.syspath_prepend(Path.cwd())
    try:
        runpy.run_path("run.py")
    finally:
        for name in ("pkg", "pkg.loops"):
            sys.modules.pop(name, None)
    rates = [*map(float, capsys.readouterr().out.split())]
    assert max(rates) == pytest.approx(0.01, rel=0.01) and rates[-1] < 0.0015


def test_a_read_only_module_leaves_the_notebook_too(pair):
    before = read(pair)
    pair[1].chmod(0o444)
    done = invoke("apply", "both.yaml", "a.ipynb", "--follow")
    assert (done.returncode, read(pair)) == (2, before)
    assert "loops.py" in done.stdout
    assert statuses("undo", "a.ipynb")[1] == {"a.ipynb": "skipped"}


def test_git_applies_what_a_write_would_make_of_a_shared_module(pair):
    files = (*pair, notebook("b.ipynb", [CALLER]))
    commit_all()
    command = ("apply", "both.yaml", "a.ipynb", "b.ipynb", "--follow")
    git("apply", input=invoke(*command, "--format=patch").stdout.encode())
    applied = read(files)
    git("checkout", ".")
    invoke(*command)
    assert read(files) == applied and applied[1].count(b"clip_grad_norm_") == 1


def test_an_annotation_is_in_the_file_that_changes(pair):
    lines = invoke("check", "a.ipynb", "--recipe=both.yaml", "--follow", "--format=github").stdout
    assert "::error file=a.ipynb," in lines and "::error file=pkg/loops.py,line=9," in lines


def test_the_config_can_turn_it_on_and_the_flag_off(pair):
    write("nbpatch.toml", "follow = true")
    assert invoke("apply", "both.yaml", "a.ipynb", "--no-follow").returncode == 3
    assert invoke("apply", "both.yaml", "a.ipynb").returncode == 0


def test_a_value_that_is_cut_off_is_named():
    module = write("knobs.py", "LR = 0.5\n")
    done = invoke("apply", "set-lr", notebook("a.ipynb", USES_KNOBS), "--set=lr=0.05")
    assert "warning: knobs.py, line 1: this value no longer reaches the run" in done.stdout
    assert module.read_text() == "LR = 0.5\n"


def test_the_other_readers_of_an_edited_file_are_named():
    write("knobs.py", "LR = 0.5\n")
    write("middle.py", "from knobs import LR\n")
    notebook("indirect.ipynb", ["from knobs import LR\nprint(LR)"])
    notebook("stranger.ipynb", ["knobs = 1"])
    path = notebook("a.ipynb", USES_KNOBS)
    done = invoke("apply", "set-lr", path, "--set=lr=0.05", "--follow")
    assert "the edit of knobs.py also reaches indirect.ipynb, middle.py." in done.stdout


def test_undo_of_a_notebook_that_was_run_since_restores_the_only_changed_file():
    module, path = write("knobs.py", "LR = 0.5\n"), notebook("a.ipynb", USES_KNOBS)
    invoke("apply", "set-lr", path, "--set=lr=0.05", "--follow")
    assert module.read_text() == "LR = 0.05\n"
    path.write_text(path.read_text().replace('"execution_count": null', '"execution_count": 1'))
    assert (invoke("undo", path).returncode, module.read_text()) == (0, "LR = 0.5\n")


def test_check_takes_a_helper_as_a_run_only_without_its_caller(pair):
    check = ("check", "--recipe=clip-grad-norm")
    assert statuses(*check, ".")[1] == {"a.ipynb": "refused", "pkg/loops.py": "skipped"}
    assert statuses(*check, "pkg")[1] == {"pkg/loops.py": "changed"}


def test_check_counts_a_helper_that_is_imported_and_never_called(pair):
    notebook("a.ipynb", ["import torch\nfrom pkg.loops import train\nLR = 1\nSTEPS = 2", TRAINING])
    assert statuses("check", "--recipe=clip-grad-norm")[1]["pkg/loops.py"] == "changed"


READS = ("import torch, yaml\nLR = yaml.safe_load(open('c.yaml'))['rate']\nSTEPS = 4", TRAINING)


def test_one_value_of_a_config_changes_and_no_other_byte():
    text = "\ufeff# caf\u00e9\r\n{note: '\u00e9', rate:   1.0e-2, other: 1.0e-2}  # peak"
    config, path = write("c.yaml", text), notebook("a.ipynb", READS)
    before = path.read_bytes()
    assert invoke("apply", "set-lr", path, "--set=lr=3e-4", "--follow").returncode == 0
    assert read([config, path]) == [text.replace("1.0e-2", "3.0e-4", 1).encode(), before]


@pytest.mark.parametrize(
    "cell", ["%%writefile c.yaml\nrate: 0.01", "%%bash\ncat > c.yaml <<END\nrate: 0.01\nEND"]
)
def test_a_config_that_the_notebook_writes_gets_its_own_syntax(cell):
    assert patched("set-lr", [cell, *READS], lr="3e-4")[0] == cell.replace("0.01", "3.0e-4")


def test_a_marked_line_of_a_config_is_exempt_from_check():
    write("c.yaml", "rate: 0.01  # nbpatch: ignore\n")
    options = (notebook("a.ipynb", READS), "--set=lr=0.5", "--follow")
    assert statuses("apply", "set-lr", *options) == (3, {"a.ipynb": "refused"})
    assert statuses("check", "--recipe=set-lr", *options) == (0, {"a.ipynb": "unchanged"})


LOADERS = {
    ".yaml": yaml.safe_load,
    ".json": json.loads,
    ".toml": lambda t: tomllib.loads(f"a={t}")["a"],
}


@pytest.mark.parametrize("suffix", LOADERS)
@pytest.mark.parametrize(
    ("literal", "value"),
    [
        *[("3e-4", 3e-4), ("1E3", 1e3), (".5", 0.5), ("5.", 5.0), ("1.e-5", 1e-5), ("1_0.5", 10.5)],
        *[("2_000", 2000), ("True", True), ("'no'", "no"), ("(0.9, 1e-8)", [0.9, 1e-8])],
    ],
)
def test_a_config_file_reads_back_the_value_and_its_type(suffix, literal, value):
    loaded = LOADERS[suffix](config_text(literal, suffix, Place(0, 1)))
    assert (loaded, type(loaded)) == (value, type(value))


def test_a_formula_is_not_written_into_a_config_file():
    with pytest.raises(Refusal, match="cannot hold"):
        config_text("steps // 10", ".yaml", Place(0, 1))


def test_an_autosave_between_the_draft_and_its_write_is_kept():
    path = notebook("a.ipynb")
    draft = draft_patch(Job(path, bind(find_recipe("set-lr"), {"lr": "0.05"})))
    saved = path.read_text().replace('"execution_count": null', '"execution_count": 7')
    path.write_text(saved)
    assert write_draft(draft).written == Path("a.ipynb")
    assert path.read_text() == saved.replace("1e-3", "0.05")
    draft = draft_patch(Job(path, bind(find_recipe("set-lr"), {"lr": "0.07"})))
    path.write_text(edited := saved.replace("STEPS = 40", "STEPS = 41"))
    assert (write_draft(draft).outcome.status, path.read_text()) == ("error", edited)
