from math import inf, nan

import pytest
import torch

from nbpatch.validate.reference.judge import compare, find_faults, smoothing_floor
from nbpatch.validate.reference.options import BASE_SIZE
from nbpatch.validate.reference_results import ReferenceSide, SeedResult


def side(*heldout_losses, peak=3.5):
    losses = (3.5, peak, *[3.0] * 30)
    shared = {"losses": losses, "plain_losses": losses, "grad_norms": (), "factors": ()}
    return ReferenceSide(
        traces=tuple(
            SeedResult(seed=seed, initial_loss=3.5, heldout_loss=loss, **shared)
            for seed, loss in enumerate(heldout_losses)
        )
    )


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ((2.0, 2.5, 3.0), (1.9, 2.41, 2.89), "better"),  # small beside the spread, but paired
        ((2.0, 2.0, 2.0), (1.7, 2.1, 1.9), "no measurable difference"),
        ((2.0, 2.1, 2.2), (1.999, 2.099, 2.199), "no measurable difference"),
        ((5.0, 300.0, 9.0), (2.0, 2.0, 2.0), "better"),
        ((nan, 2.0, 2.0), (2.0, 2.0, 2.0), "better"),
        ((nan, inf, nan), (nan, nan, inf), "no measurable difference"),
    ],
)
def test_a_difference_counts_beyond_the_noise_and_the_same_in_both_directions(
    before, after, outcome
):
    assert compare(side(*before), side(*after)).outcome == outcome
    assert compare(side(*after), side(*before)).outcome == outcome.replace("better", "worse")


@pytest.mark.parametrize(
    ("runs", "codes"),
    [
        (side(2.0, 2.1), []),
        (side(2.0, 2.1, peak=20), []),
        (side(2.0, 2.9, peak=20), ["diverged"]),
        (side(3.49, 3.5), ["loss-stuck"]),
        (side(2.0, nan), ["non-finite"]),
    ],
)
def test_faults(runs, codes):
    assert [finding.code for finding in find_faults(runs, 2.9, BASE_SIZE)] == codes


def test_the_smoothing_floor_is_the_loss_of_the_best_prediction():
    best = torch.full((1, 50_257), 0.05 / 50_257, dtype=torch.float64)
    best[0, 0] += 0.95
    loss = torch.nn.functional.cross_entropy(best.log(), torch.tensor([0]), label_smoothing=0.05)
    assert smoothing_floor(0.05, 50_257) == pytest.approx(loss.item())
