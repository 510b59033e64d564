"""Verdicts on records that are made by hand."""

from pathlib import Path

import pytest

from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.observations import (
    CellError,
    ObservedOptimizer,
    ObservedScheduler,
    ObservedStep,
    PlayedSchedule,
    Skipped,
)
from nbpatch.validate.results import Claim
from tests.validate.records import record_of, verdict_of

FLAT = [2.0 + 0.01 * (step % 3) for step in range(60)]
FALLING = [2.0 - step / 60 for step in range(60)]
RAMP = [step * 1e-7 for step in range(60)]
INCONCLUSIVE = ("inconclusive", set())


def warming_up():
    return record_of(FLAT, RAMP, schedules=[PlayedSchedule(points=[(2001, 2e-4)])])


def test_a_flat_loss_in_the_warmup_says_what_would_settle_it():
    result = judge(Path("a.ipynb"), warming_up())
    assert result.verdict == "inconclusive"
    assert "--steps, to 2031 if the run is that long" in result.reason


@pytest.mark.parametrize(
    ("status", "verdict"),
    [("confirmed", "pass"), ("unchecked", "inconclusive"), ("failed", "fail")],
)
def test_a_warmup_passes_only_if_every_claim_is_confirmed(status, verdict):
    claims = [Claim("lr", "2e-4", "confirmed", ""), Claim("schedule", "cosine", status, "")]
    result = judge(Path("a.ipynb"), warming_up(), claims)
    assert result.verdict == verdict
    assert ("learning was not shown" in result.reason) == (verdict == "pass")


def test_confirmed_claims_do_not_excuse_a_flat_loss_at_the_peak():
    claims = [Claim("lr", "0.01", "confirmed", "")]
    assert verdict_of(record_of(FLAT), claims) == ("fail", {"loss-stuck"})


def test_a_flat_loss_after_a_short_warmup_is_stuck():
    rates = [min(1, step / 10) * 1e-3 for step in range(60)]
    assert verdict_of(record_of(FLAT, rates)) == ("fail", {"loss-stuck"})


def test_a_rate_below_the_one_that_was_declared_may_be_a_warmup_by_the_epoch():
    optimizers = [ObservedOptimizer(name="SGD", groups=[{"initial_lr": 0.1}])]
    assert verdict_of(record_of(FLAT, optimizers=optimizers)) == INCONCLUSIVE


def test_level_losses_of_rival_optimizers_are_not_stuck():
    record = record_of([], optimizers=[ObservedOptimizer(name="Adam", number=n) for n in (1, 2)])
    record.steps = [
        ObservedStep(step=n + 1, optimizer=n % 2 + 1, window=n, loss=loss, rates=[0.01])
        for n, loss in enumerate(FLAT)
    ]
    assert verdict_of(record) == INCONCLUSIVE


@pytest.mark.parametrize("ending", ["timeout", "interrupted", "died"])
def test_a_run_that_is_cut_short_does_not_pass(ending):
    assert verdict_of(record_of(FALLING, ending=ending)) == INCONCLUSIVE


def test_a_run_that_the_probe_lost_does_not_pass():
    assert verdict_of(record_of(FALLING, probe_errors=["TypeError"])) == INCONCLUSIVE


@pytest.mark.parametrize(("ending", "verdict"), [("budget", "pass"), ("finished", "fail")])
def test_a_waiting_scheduler_is_overdue_when_the_run_ends(ending, verdict):
    waiting = ObservedScheduler(name="StepLR", calls=0, steps=60, turn="waiting")
    assert verdict_of(record_of(FALLING, ending=ending, schedulers=[waiting]))[0] == verdict


@pytest.mark.parametrize(
    ("name", "message", "skipped", "remedy"),
    [
        ("ModuleNotFoundError", "No module named 'sklearn'", "", "pip install scikit-learn"),
        ("FileNotFoundError", "a.csv", "", "--override its path"),
        ("FileNotFoundError", "a.csv", "gdown 123", "`gdown 123`"),
        ("URLError", "no route", "", "network"),
        ("AssertionError", "Torch not compiled with CUDA enabled", "", "GPU"),
        ("OutOfMemoryError", "CUDA out of memory", "", "Shrink"),
        ("ValueError", "num_samples=0", "tar xf a.tar", "--allow-shell"),
        ("ValueError", "num_samples=0", 'pip install "timm>=1" > /dev/null && nvidia-smi', None),
        ("NameError", "name 'x' is not defined", "tar xf a.tar", None),
        ("RuntimeError", "shapes cannot be multiplied", "", None),
    ],
)
def test_what_the_machine_lacks_is_no_fault_of_the_notebook(name, message, skipped, remedy):
    error = CellError(name=name, kinds=[name], message=message, module="sklearn")
    commands = [Skipped(text=skipped)] if skipped else []
    result = judge(Path("a.ipynb"), record_of([], ending="error", error=error, skipped=commands))
    assert result.verdict == ("inconclusive" if remedy else "fail")
    assert (remedy or "") in result.reason
