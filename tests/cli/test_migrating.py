"""`learn`, `compare` and `migrate`, as a user runs them."""

import json
from pathlib import Path

import pytest

from tests.cli.project import (
    NO_RUN,
    SETTINGS,
    TRAINING,
    TWO_RUNS,
    commit_all,
    invoke,
    nbpatch,
    notebook,
    statuses,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")
FASTER = (SETTINGS.replace("1e-3", "2e-3"), TRAINING)


def test_a_learned_recipe_makes_the_edit():
    before, after = notebook("a.ipynb"), notebook("b.ipynb", FASTER)
    done = nbpatch("learn", before, after, "-o", "fix.yaml", "--format=json")
    entry = json.loads(done.stdout)["files"][0]
    assert (done.returncode, entry["uncaptured"], entry["written"]) == (0, [], "fix.yaml")
    assert nbpatch("learn", before, after).stdout == Path("fix.yaml").read_text()
    assert nbpatch("apply", "fix.yaml", before).returncode == 0
    assert before.read_bytes() == after.read_bytes()


def test_learn_reads_the_old_version_from_git():
    notebook("sub/a.ipynb")
    assert "git repository" in invoke("learn", "sub/a.ipynb", "--since", "HEAD").stderr
    commit_all()
    notebook("sub/a.ipynb", FASTER)
    assert "default: 2e-3" in invoke("learn", "a.ipynb", "--since", "HEAD", cwd="sub").stdout
    for file, ref, words in (
        ("sub/a.ipynb", "nope", "no such"),
        (notebook("b.py"), "HEAD", "no b.py"),
    ):
        done = invoke("learn", file, "--since", ref)
        assert (done.returncode, words in done.stderr) == (2, True)


def test_learn_writes_nothing_without_an_edit_or_over_a_notebook():
    first, second = notebook("a.ipynb"), notebook("b.ipynb", FASTER)
    assert invoke("learn", first, first, "-o", "fix.yaml").returncode == 3
    assert invoke("learn", first, second, "-o", first).returncode == 2
    assert invoke("learn", first, "-o", "fix.yaml").returncode == 2
    assert sorted(Path().iterdir()) == [first, second]


def test_compare_exits_by_what_it_finds():
    first, second = notebook("a.ipynb"), notebook("b.ipynb", FASTER)
    done = invoke("compare", first, second, "--format=json")
    (row,) = json.loads(done.stdout)["differences"]
    assert (done.returncode, row["setting"], row["a"]["value"], row["b"]["value"]) == (
        1,
        "lr",
        1e-3,
        2e-3,
    )
    assert invoke("compare", first, second, "--except", "rate").returncode == 0
    assert invoke("compare", first, notebook("c.ipynb", NO_RUN)).returncode == 3
    assert invoke("compare", first, "missing.ipynb").returncode == 2


def test_compare_needs_a_choice_among_runs():
    one, two = notebook("one.ipynb"), notebook("two.ipynb", TWO_RUNS)
    choices = {(): 3, ("--run=1",): 0, ("--run=2",): 1, ("--run=3",): 2, ("--run=all",): 1}
    assert {each: invoke("compare", one, two, *each).returncode for each in choices} == choices
    assert invoke("compare", two, two, "--run=1", "--run=2").returncode == 1


def test_migrate_patches_a_folder_and_can_be_undone():
    source, target = notebook("all/good.ipynb", FASTER), notebook("all/old.ipynb")
    notebook("all/plots.ipynb", NO_RUN)
    old = target.read_bytes()
    assert (invoke("migrate", source, "all", "--check").returncode, target.read_bytes()) == (
        1,
        old,
    )
    assert statuses("migrate", source, "all") == (
        0,
        {"all/good.ipynb": "skipped", "all/old.ipynb": "changed", "all/plots.ipynb": "skipped"},
    )
    assert target.read_bytes() == source.read_bytes()
    assert (invoke("undo", target).returncode, target.read_bytes()) == (0, old)


def test_migrate_saves_the_chosen_settings():
    source, target = notebook("good.ipynb", FASTER), notebook("old.ipynb")
    assert invoke("migrate", source, "--only", "lr", "--save", "good.yaml").returncode == 0
    assert "weight_decay" not in Path("good.yaml").read_text()
    assert invoke("apply", "good.yaml", target).returncode == 0
    assert target.read_bytes() == source.read_bytes()


def test_migrate_says_what_is_wrong_before_it_writes():
    source, target = notebook("good.ipynb", FASTER), notebook("old.ipynb")
    assert "lr" in invoke("migrate", source, target, "--only", "lrr").stderr
    assert invoke("migrate", notebook("plots.ipynb", NO_RUN), target).returncode == 3
    assert invoke("migrate", "missing.ipynb", target).returncode == 2
    assert statuses("migrate", source, target, "--except=lr") == (0, {"old.ipynb": "unchanged"})
