import re
import shutil
from pathlib import Path

import pytest

from nbpatch import api
from tests.cli.project import SETTINGS, TRAINING
from tests.cli.project import notebook as write_notebook

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "sample_notebooks" / "pretrain.ipynb"


@pytest.fixture
def notebook(tmp_path):
    return Path(shutil.copy(SAMPLE, tmp_path))


def test_patch_writes_and_inspect_reads_it_back(notebook):
    outcome = api.patch(notebook, "set-lr", {"lr": "7e-4"})
    assert (outcome.status, outcome.steps[0].old, outcome.steps[0].new) == (
        "changed",
        "2e-4",
        "7e-4",
    )
    assert api.inspect(str(notebook)).runs[0].settings["lr"].value == 7e-4


def test_a_dry_run_and_an_output_leave_the_original(notebook, tmp_path):
    assert api.patch(notebook, "fix-stuck-loss", dry_run=True).changes
    api.patch(notebook, "set-lr", {"lr": 0.01}, output=tmp_path / "new.ipynb")
    assert notebook.read_bytes() == SAMPLE.read_bytes()
    assert api.inspect(tmp_path / "new.ipynb").runs[0].settings["lr"].value == 0.01


def test_a_bad_parameter_raises_and_a_bad_file_does_not(notebook, tmp_path):
    with pytest.raises(api.NbpatchError, match="lr"):
        api.patch(notebook, "set-lr", {"lr": -1})
    assert api.patch(tmp_path / "missing.ipynb", "clip-grad-norm").status == "error"
    assert api.inspect(tmp_path / "missing.ipynb").error


def test_validate_confirms_a_recipe(tmp_path):
    path = write_notebook(tmp_path / "small.ipynb")
    result = api.validate(path, "set-lr", {"lr": 0.05}, overrides={"STEPS": 30}, device="cpu")
    assert (result.verdict, result.steps) == ("pass", 30)
    assert [claim.status for claim in result.claims] == ["confirmed"]


def test_the_documented_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    (example,) = re.findall(r"```python\n(.*?)```", Path("docs/python-api.md").read_text(), re.S)
    assert "assert" in example
    exec(example, {})


def test_results_display_as_html_and_as_text_in_which_the_notebook_stays_text(tmp_path):
    from IPython.core.formatters import DisplayFormatter

    settings = SETTINGS.replace("1e-3", "1e-3  # <img src=x>")
    path = write_notebook(tmp_path / "<b>.ipynb", (settings, TRAINING))
    patched = api.patch(path, "set-lr", {"lr": 0.1}, dry_run=True)
    others = [api.inspect(path), api.diagnose(path, no_run=True), api.tune(tmp_path / "<b>.py")]
    for result in (patched, *others):
        shown, _ = DisplayFormatter().format(result)
        assert "&lt;b&gt;." in shown["text/html"] and "<b>." not in shown["text/html"]
        assert "<b>." in shown["text/plain"] and "Path(" not in shown["text/plain"]
    assert "# &lt;img" in patched._repr_html_()


@pytest.mark.matrix
def test_diagnose_and_tune_find_and_write_a_better_rate(tmp_path):
    cells = (SETTINGS.replace("1e-3", "1e-8"), TRAINING)
    path = write_notebook(tmp_path / "a.ipynb", cells)
    assert api.diagnose(path, device="cpu").causes[0].code == "lr-too-low"
    tuning = api.tune(path, {"lr": [1e-6, 0.1]}, fix=True, device="cpu")
    assert tuning.written and api.inspect(path).runs[0].settings["lr"].value == 0.1


def test_a_misspelt_argument_is_named(notebook):
    with pytest.raises(TypeError, match="budjet"):
        api.tune(notebook, budjet=10)
