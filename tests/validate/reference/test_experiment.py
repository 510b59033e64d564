from dataclasses import replace

import pytest
import torch

from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.place import Place
from nbpatch.validate.options import Options
from nbpatch.validate.reference.device import is_out_of_memory
from tests.validate.reference.builders import UNKNOWN, experiment, summary


def test_a_recipe_that_does_harm_fails_though_the_model_still_learns():
    result = experiment(summary(lr=3e-4), before=summary(lr=3e-3))
    assert result.reference.comparison.outcome == "worse"
    assert (result.before.verdict, result.verdict) == ("pass", "fail")
    assert [finding.code for finding in result.findings] == ["heldout-worse"]


@pytest.mark.matrix
def test_a_loss_to_a_stand_in_is_no_failure():
    after = summary(lr=1e-3, schedule="linear", total_steps=1000)
    result = experiment(after, before=summary(lr=1e-3, schedule="plateau"))
    comparison = result.reference.comparison
    assert (comparison.outcome, comparison.unequal) == ("worse", ("schedule",))
    assert (result.verdict, result.findings) == ("inconclusive", ())


def test_a_change_that_has_no_effect_shows_no_difference():
    result = experiment(summary(lr=1e-3, accumulation=2, max_grad_norm=100), summary(lr=1e-3))
    assert result.reference.comparison.outcome == "no measurable difference"
    assert result.reference.after.spread > 0.001
    assert result.reference.comparison.difference == pytest.approx(0, abs=1e-3)


@pytest.mark.matrix
def test_the_fall_in_training_loss_from_removing_smoothing_is_shown_apart():
    reference = experiment(summary(lr=3e-3), summary(lr=3e-3, label_smoothing=0.1)).reference
    comparison = reference.comparison
    assert comparison.training_change < -0.15
    assert comparison.from_smoothing < 0.7 * comparison.training_change
    assert abs(comparison.difference) < 0.3 * abs(comparison.training_change)


@pytest.mark.parametrize("task", [pytest.param("recall", marks=pytest.mark.matrix), "mixed"])
def test_recall_tells_a_sound_rate_from_a_dead_one(task):
    result = experiment(summary(lr=3e-3), summary(lr=1e-7), task=task, seeds=2)
    assert (result.before.verdict, result.verdict) == ("fail", "pass")


def test_a_file_of_the_users_is_what_gets_learned(tmp_path):
    (tmp_path / "a.txt").write_text("abcdefgh" * 1500)
    result = experiment(summary(lr=1e-2), data=tmp_path / "a.txt", steps=200, seeds=2)
    assert result.reference.after.heldout_loss < 0.05
    assert "by heart" in result.notes[0]


def test_an_original_of_unknown_rate_leaves_the_patched_side_to_stand_alone():
    result = experiment(summary(lr=1e-3), summary(lr=UNKNOWN), seeds=2)
    assert (result.verdict, result.before, result.reference.comparison) == ("pass", None, None)
    assert "Nothing to compare" in result.notes[0]


@pytest.mark.parametrize(("after", "before"), [(3e-3, 1e-7), (1e-7, 3e-3), (3e-3, None)])
def test_a_rate_for_pretrained_weights_is_not_judged(after, before):
    def fine_tune(rate):
        return rate and replace(summary(lr=rate), pretrained=Place(1, 1))

    result = experiment(fine_tune(after), fine_tune(before), seeds=2, steps=25)
    assert (result.verdict, result.findings) == ("inconclusive", ())
    assert "pretrained" in result.reason
    if before:
        assert result.before.verdict == "inconclusive"
        assert result.reference.comparison.outcome == "unknown"


def test_too_few_steps_are_inconclusive():
    assert experiment(summary(lr=1e-7), summary(lr=1e-2), steps=3).verdict == "inconclusive"


def test_the_time_limit_stops_the_runs():
    with pytest.raises(Refusal, match="--timeout"):
        experiment(summary(lr=1e-3), options=Options(device="cpu", timeout=0.01), steps=100_000)


@pytest.mark.parametrize("device", ["cuda:99", "abacus", "meta"])
def test_a_device_that_is_not_there_is_a_clear_error(device):
    with pytest.raises(NbpatchError, match=f"cannot use the device '{device}'"):
        experiment(summary(lr=1e-3), options=Options(device=device))


def test_the_large_size_is_not_started_on_a_cpu():
    with pytest.raises(NbpatchError, match="needs a GPU"):
        experiment(summary(lr=1e-3), size="large")


def test_running_out_of_memory_is_told_from_other_errors():
    with pytest.raises(RuntimeError) as too_large:
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError) as mismatch:
        torch.ones(2) + torch.ones(3)
    assert is_out_of_memory(too_large.value)
    assert not is_out_of_memory(mismatch.value)
