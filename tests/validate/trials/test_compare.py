import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.options import Options
from nbpatch.validate.trials.compare import compare
from nbpatch.validate.trials.horizon import Horizon
from nbpatch.validate.trials.lab import Lab
from tests.validate.trials.notebooks import EVALUATION, document

TOO_SLOW = ("lr=2e-2", "lr=1e-6")
SQUASHED = ("nn.Linear(16, 3))", "nn.Linear(16, 3), nn.Softmax(1))")


def test_one_pair_settles_a_vast_gap_either_way(lab, folder):
    good, slow = document(folder), document(folder, *TOO_SLOW)
    worse, better = compare(lab, good, slow), compare(lab, slow, good)
    assert (worse.outcome, worse.seeds, bool(worse.doubt)) == ("worse", 1, True)
    assert (better.outcome, better.doubt, better.has_learned) == ("better", "", True)
    assert (better.yardstick.name, better.coverage.kind) == ("the notebook's `result`", "whole")
    assert (better.before, better.after) == (worse.after, worse.before)


def test_an_edit_with_no_effect_needs_one_pair(lab, folder):
    found = compare(lab, document(folder), document(folder, "STEPS = 80", "STEPS = 40 * 2"))
    assert (found.outcome, found.seeds, found.doubt) == ("no measurable difference", 1, "")


def test_other_batches_alone_are_no_difference(lab, folder):
    reshuffled = document(folder, "STEPS = 80", "STEPS = 80; torch.rand(1)")
    found = compare(lab, document(folder), reshuffled)
    assert (found.outcome, found.seeds >= 3) == ("no measurable difference", True)
    assert abs(found.after - found.before) < found.margin


def test_a_changed_loss_function_is_judged_by_accuracy(lab, folder):
    sides = [document(folder, *change, evaluation="") for change in (SQUASHED, ())]
    assert compare(lab, *sides).yardstick.name == "training accuracy"


@pytest.mark.matrix
def test_smoothing_is_judged_by_accuracy(lab, folder):
    smoothed = ("y[rows])", "y[rows], label_smoothing=0.1)")
    found = compare(lab, *(document(folder, *change, evaluation="") for change in ((), smoothed)))
    assert (found.outcome, found.yardstick.name) == (
        "no measurable difference",
        "training accuracy",
    )


def test_an_evaluation_that_training_does_not_reach_is_passed_over(lab, folder):
    fresh = f"torch.manual_seed(5)\nmodel = nn.Linear(6, 3)\n{EVALUATION}"
    found = compare(
        lab, *(document(folder, *change, evaluation=fresh) for change in ((), TOO_SLOW))
    )
    assert (found.outcome, found.yardstick.name) == ("worse", "training loss")


def test_a_crash_of_the_patched_side_alone_is_reported_at_its_line(lab, folder):
    found = compare(
        lab, document(folder), document(folder, "opt.step()", "opt.step(); 1 / (70 - step)")
    )
    assert (found.outcome, str(found.crash.place)) == ("unknown", "cell 2, line 8")
    assert "ZeroDivisionError" in found.doubt


def test_squeezing_shows_what_lies_beyond_a_long_warmup(lab, folder):
    """Over the first 100 steps the warmed-up side would lose, as it has hardly begun."""
    long = ("STEPS = 80", "STEPS = 102_400")
    warmup = "lr=2e-2)\nramp = torch.optim.lr_scheduler.LinearLR(opt, 1e-6, total_iters=30_000)"
    warmed = document(folder, *long, "lr=2e-2)", warmup, "opt.step()", "opt.step(); ramp.step()")
    slow = document(folder, *long, "lr=2e-2", "lr=2e-4")
    found = compare(lab, slow, warmed, horizon=Horizon(lab, share=1 / 1024))
    assert found.outcome == "better"
    assert vars(found.coverage) == {"steps": 100, "length": 102_400, "kind": "squeezed"}


def test_a_side_that_is_only_a_little_slower_does_not_lose_a_short_run(lab, folder):
    sides = [document(folder, "lr=2e-2", f"lr={rate}", evaluation="") for rate in (6e-3, 4e-3)]
    found = compare(lab, *sides, horizon=Horizon(lab, share=0.5))
    assert (found.outcome, "original is ahead" in found.doubt) == ("no measurable difference", True)
    assert found.margin >= found.after - found.before > 0.05


@pytest.mark.matrix
def test_a_run_that_cannot_fit_the_budget_is_squeezed(folder):
    sides = [
        document(folder, "STEPS = 80", "STEPS = 10**9", *change)
        for change in ((), ("lr=2e-2", "lr=1e-8"))
    ]
    with Lab(sides[0], Options(budget=40, jobs=1)) as short:
        found = compare(short, *sides)
    assert (found.outcome, found.coverage.kind) == ("worse", "squeezed")


@pytest.mark.matrix
def test_the_users_metric_comes_first_and_a_bad_one_is_explained(folder):
    sides = document(folder), document(folder, *TOO_SLOW)
    with Lab(sides[0], Options(metric="result")) as upside_down:
        assert compare(upside_down, *sides).outcome == "better"
    with Lab(sides[0], Options(metric="reslut")) as misspelt:  # noqa: SIM117
        with pytest.raises(NbpatchError, match="'reslut' is not defined"):
            compare(misspelt, *sides)
