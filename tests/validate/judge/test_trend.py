"""How often the trend is misjudged, over seeded series of known kinds."""

import math
import random
from collections import Counter

import pytest

from nbpatch.validate.judge.trend import judge_trend

SERIES = 400
NOISES = {
    "bell": lambda rng: 1 + rng.gauss(0, 0.05),
    "squared errors of 32 rows": lambda rng: rng.gammavariate(16, 1 / 16),
    "rare large losses": lambda rng: (1 + rng.gauss(0, 0.05)) * (3 if rng.random() < 0.03 else 1),
}


def shares(level, noise, steps=60):
    rng = random.Random(0)
    series = ([level(step) * noise(rng) for step in range(steps)] for _ in range(SERIES))
    counts = Counter(judge_trend(losses).outcome for losses in series)
    return Counter({outcome: count / SERIES for outcome, count in counts.items()})


@pytest.mark.parametrize("noise", NOISES)
def test_a_flat_loss_is_called_flat_and_hardly_ever_passes(noise):
    found = shares(lambda step: 2.0, NOISES[noise])
    assert found["fell"] <= 0.02
    assert found["flat"] + found["rose"] >= 0.8  # the rest are inconclusive


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(
    "level",
    [lambda step: 2 - step / 60, lambda step: 1 + 5 * math.exp(-step / 2)],
    ids=["halves steadily", "settles in five steps"],
)
def test_a_falling_loss_is_never_called_flat(level, noise):
    found = shares(level, NOISES[noise])
    assert found["fell"] >= 0.9
    assert found["flat"] + found["rose"] == 0


def test_noise_that_could_hide_a_fall_decides_nothing():
    found = shares(lambda step: 2 - step / 60, lambda rng: rng.expovariate(1))
    assert found["flat"] + found["rose"] <= 0.03
    assert found["noisy"] >= 0.9


def test_batches_in_a_fixed_order_are_no_trend():
    assert judge_trend([2 + 0.2 * math.cos(step / 2) for step in range(60)]).outcome == "flat"


@pytest.mark.parametrize(("share", "outcome"), [(1e-4, "flat"), (0.03, "fell"), (-0.1, "rose")])
def test_without_noise_the_size_of_the_change_decides(share, outcome):
    assert judge_trend([2 * (1 - share * step / 60) for step in range(60)]).outcome == outcome


def test_coming_back_from_a_blow_up_is_not_learning():
    found = shares(lambda step: 2.3 + (step > 0) * 500 * math.exp(-step / 5), NOISES["bell"])
    assert found["fell"] <= 0.01


def test_a_blow_up_that_ends_below_the_start_is_learning():
    found = shares(
        lambda step: 2.3 if step == 0 else 0.5 + 20 * math.exp(-step / 5), NOISES["bell"]
    )
    assert found["fell"] == 1


@pytest.mark.parametrize("losses", [[], [1.0], [3.0, 2.0, 1.0], [1.0] * 10])
def test_too_few_losses_decide_nothing(losses):
    assert judge_trend(losses).outcome == "short"


def test_a_few_losses_that_plainly_fall_are_enough():
    assert judge_trend([2.0, 1.7, 1.5, 1.35, 1.2, 1.1, 1.02, 0.95]).outcome == "fell"
