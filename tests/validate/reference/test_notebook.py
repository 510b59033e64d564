"""From a notebook's text to a verdict, through the real engine."""

from pathlib import Path

import pytest

from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from nbpatch.validate.options import Options
from nbpatch.validate.reference.notebook import validate_reference
from nbpatch.validate.reference.options import ReferenceOptions
from tests.cli.project import NO_RUN, SETTINGS, TRAINING, TWO_RUNS, notebook

SAMPLES = Path(__file__).parents[3] / "sample_notebooks"


def validate(path, recipe=None, arguments=None, length=50, **options):
    steps = bind(find_recipe(recipe), arguments or {}) if recipe else None
    reference = ReferenceOptions(size="tiny", steps=length)
    return validate_reference(path, Options(recipe=steps, device="cpu", **options), reference)


def used(side):
    return {entry.setting: entry.used for entry in side.settings}


@pytest.mark.matrix
@pytest.mark.parametrize(("rate", "fault"), [("1e-7", "loss-stuck"), ("3.0", "diverged")])
def test_a_bad_rate_fails_and_is_clearly_better_after_the_fix(tmp_path, rate, fault):
    path = tmp_path / "bad.ipynb"
    text = (SAMPLES / "pretrain.ipynb").read_text().replace("= 2e-4", f"= {rate}")
    path.write_text(text)

    # In 50 steps, a sound rate gets little further than a diverged run's guessing by frequency.
    unpatched, patched = validate(path, length=250), validate(path, "fix-stuck-loss", length=250)

    assert (unpatched.verdict, [f.code for f in unpatched.findings]) == ("fail", [fault])
    assert (patched.before.verdict, patched.verdict) == ("fail", "pass")
    assert patched.reference.comparison.outcome == "better"
    assert patched.reference.comparison.difference < -0.3
    assert path.read_text() == text


@pytest.mark.matrix
def test_a_recipe_that_changes_nothing_shows_no_difference():
    result = validate(SAMPLES / "pretrain.ipynb", "set-lr", {"lr": "2e-4"})
    assert (result.verdict, result.patch.status) == ("pass", "unchanged")
    assert result.reference.comparison.outcome == "no measurable difference"


def test_the_stuck_sample_is_mended():
    result = validate(SAMPLES / "stuck.ipynb", "fix-stuck-loss")
    assert (result.before.verdict, result.verdict) == ("fail", "pass")
    before, after = used(result.reference.before), used(result.reference.after)
    assert (before["max_grad_norm"], after["max_grad_norm"]) == ("0.05", "1")
    rates = [max(record.rates) for record in result.curves]
    assert (max(rates), rates[-1]) == pytest.approx((3e-4, 3e-5), rel=0.05)
    assert rates.index(max(rates)) in (4, 5)


def test_none_of_the_notebook_runs(tmp_path):
    first = f"open({str(tmp_path / 'ran')!r}, 'w')\nimport no_such_package"
    result = validate(notebook(tmp_path / "a.ipynb", (first, SETTINGS, TRAINING)), length=30)
    assert result.verdict == "pass"
    assert not (tmp_path / "ran").exists()


def test_a_fine_tune_gets_no_pass_and_no_better(tmp_path):
    tuned = TRAINING.replace("torch.nn.Linear(4, 1)", "AutoModel.from_pretrained('bert')")
    path = notebook(tmp_path / "a.ipynb", ("from transformers import AutoModel", SETTINGS, tuned))
    result = validate(path, "set-lr", {"lr": "3e-3"}, length=25)
    assert (result.verdict, result.reference.comparison.outcome) == ("inconclusive", "unknown")


def test_an_override_reaches_the_settings(tmp_path):
    result = validate(notebook(tmp_path / "a.ipynb"), length=25, overrides=(("LR", "0"),))
    assert [finding.code for finding in result.findings] == ["lr-zero"]


def test_one_of_several_runs_has_to_be_chosen(tmp_path):
    path = notebook(tmp_path / "a.ipynb", TWO_RUNS)
    assert "--run N" in validate(path).reason
    assert used(validate(path, length=3, run=2).reference.after)["lr"] == "0.05"
    assert "no run 3" in validate(path, run=3).reason


def test_a_file_that_gives_no_settings_gets_a_verdict_and_no_exception(tmp_path):
    assert validate(notebook(tmp_path / "a.ipynb", NO_RUN)).verdict == "inconclusive"
    assert validate(tmp_path / "missing.ipynb").verdict == "error"
    refused = validate(notebook(tmp_path / "b.ipynb"), "warmup", {"warmup_steps": "5000"})
    assert (refused.verdict, refused.patch.status) == ("inconclusive", "refused")
