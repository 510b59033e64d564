import json

import pytest

from tests.cli.project import SETTINGS, TRAINING, invoke, notebook

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize(
    ("typed", "patched"),
    [
        ("y\nn\nYes\n", [True, False, True]),
        ("n\na\n", [False, True, True]),
        ("?\n\ny\nq\n", [True, False, False]),
        ("", [False, False, False]),
    ],
)
def test_interactive_writes_what_was_agreed_to(typed, patched):
    files = [notebook(f"{name}.ipynb") for name in "abc"]
    done = invoke("apply", "set-lr", ".", "--set=lr=3e-4", "-i", "--format=json", input=typed)
    assert [b"3e-4" in file.read_bytes() for file in files] == patched
    assert [entry["status"] == "changed" for entry in json.loads(done.stdout)["files"]] == patched
    assert done.returncode == 0
    assert "+LR = 3e-4" in done.stderr


@pytest.mark.parametrize(
    ("training", "code", "said"),
    [
        (TRAINING, 0, "a.ipynb: changed"),
        (TRAINING.replace("    optimizer.zero_grad()\n", ""), 1, "gradients-not-cleared"),
        pytest.param(
            f"import a_package_that_is_missing\n{TRAINING}",
            3,
            "inconclusive",
            marks=pytest.mark.matrix,
        ),
    ],
    ids=["pass", "fail", "inconclusive"],
)
def test_validate_writes_only_on_a_pass(training, code, said):
    file = notebook("a.ipynb", (SETTINGS, training))
    done = invoke("apply", "set-lr", file, "--set=lr=0.05", "--validate")
    assert (done.returncode, b"0.05" in file.read_bytes()) == (code, code == 0)
    assert said in done.stdout
