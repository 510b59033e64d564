"""`nbpatch diagnose`, as a user runs it."""

import json
from pathlib import Path

import pytest

from tests.cli.project import invoke
from tests.diagnose.samples import BASES, replaced, sample, write

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SOFTMAX = sample("softmax-before-cross-entropy-sequential").faulty
UNHURRIED = "--budget=100000"


def report(*arguments):
    done = invoke(*arguments, "--format=json")
    return done.returncode, json.loads(done.stdout)["files"][0]


def test_one_fix_cures_two_faults_and_one_undo_takes_it_back():
    changes = {
        "optimizer.zero_grad()\n        loss": "loss",
        "backward()": "backward()\n        optimizer.zero_grad()",
    }
    path, twin = (write(".", replaced(SOFTMAX, changes), name) for name in ("a.ipynb", "b.ipynb"))
    original = path.read_bytes()
    code, found = report("diagnose", path, "--fix", "--save=mend.yaml", UNHURRIED)

    assert (code, found["written"], found["comparison"]["outcome"]) == (0, True, "better")
    assert [(c["code"], c["cell"], c["line"], c["recipe"]) for c in found["causes"]] == [
        ("gradients-cleared-before-step", 3, 6, "clear-after-step"),
        ("softmax-before-cross-entropy", 2, 1, "drop-output-activation"),
    ]
    assert all(cause["proof"]["outcome"] == "better" for cause in found["causes"])
    assert invoke("apply", "mend.yaml", twin).returncode == 0
    assert original != path.read_bytes() == twin.read_bytes()
    assert (invoke("undo", path).returncode, path.read_bytes()) == (0, original)


@pytest.mark.matrix
def test_the_reports_lead_with_the_cause_and_keep_code_as_text():
    from tests.browser import start_browser

    path = write(".", replaced(SOFTMAX, {"dim=1))": "dim=1))  # <img src=x>"}))
    original = path.read_bytes()
    done = invoke("diagnose", path, "--fix", "--diff", "--report=page.html", UNHURRIED)
    assert (done.returncode, path.read_bytes()) == (1, original)
    assert done.stdout.split("\n")[2] == "  cell 2, line 1: softmax-before-cross-entropy"
    assert "Proof: better" in done.stdout and "Write it with --fix." in done.stdout

    with start_browser() as browser:
        browser.get(Path("page.html").resolve().as_uri())
        assert "<img src=x>" in browser.find_element("css selector", ".removed").text
        assert browser.find_elements("tag name", "img") == []
        assert browser.find_element("tag name", "svg").size["width"] > 200


@pytest.mark.matrix
def test_validate_names_the_cause_that_its_run_shows():
    code, found = report("validate", write(".", SOFTMAX))
    first = found["findings"][0]
    assert (code, first["code"], first["cell"]) == (1, "softmax-before-cross-entropy", 2)


def test_no_run_goes_through_a_folder():
    write(".", SOFTMAX, "faulty.ipynb")
    write(".", BASES["sequential"], "sound.ipynb")
    done = invoke("diagnose", ".", "--no-run")
    assert done.returncode == 1 and "softmax-before-cross-entropy" in done.stdout
    assert "sound.ipynb" not in done.stdout and "No cause shows in 1 of 2 files." in done.stdout
    assert invoke("diagnose", "sound.ipynb", "--no-run").returncode == 0
    assert "::error" in invoke("diagnose", ".", "--no-run", "--format=github").stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["a.ipynb", "--no-run", "--fix"], "once a run has proven it"),
        (["a.ipynb", "--save=mend.txt"], "ends in .yaml"),
        (["a.ipynb", "broken.ipynb", "--save=mend.yaml"], "one file"),
        (["broken.ipynb"], "broken.ipynb: error"),
    ],
)
def test_bad_input_is_named_before_anything_runs(arguments, said):
    write(".", SOFTMAX, "a.ipynb")
    Path("broken.ipynb").write_text("{")
    done = invoke("diagnose", *arguments)
    assert done.returncode == 2 and said in done.stdout + done.stderr
