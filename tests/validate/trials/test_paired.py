import math
import random

import pytest

from nbpatch.validate.trials.paired import Difference


def is_ever_clear(pairs):
    return any(Difference.of(pairs[:count]).is_clear for count in (3, 5, 8))


def noisy_pairs(generator, factor):
    return [
        (math.exp(generator.gauss(0, 0.1)), factor * math.exp(generator.gauss(0, 0.1)))
        for _ in range(8)
    ]


@pytest.mark.parametrize(("factor", "least", "most"), [(1.0, 0, 0.05), (1.4, 0.95, 1)])
def test_noise_is_seldom_called_a_difference_and_a_real_gap_nearly_always(factor, least, most):
    generator = random.Random(0)
    share = sum(is_ever_clear(noisy_pairs(generator, factor)) for _ in range(1000)) / 1000
    assert least <= share <= most


def test_a_steady_but_tiny_gap_is_none():
    difference = Difference.of([(1.0, 1.001), (2.0, 2.002), (3.0, 3.003)])
    assert (difference.is_clear, difference.is_negligible) == (False, True)


def test_divergence_loses_to_any_number():
    difference = Difference.of([(0.5, math.inf), (900.0, math.inf), (0.01, math.inf)])
    assert (difference.is_clear, difference.mean > 0) == (True, True)


def test_an_accuracy_is_judged_alike_in_percent():
    shares = [(-0.90, -0.903), (-0.80, -0.803), (-0.85, -0.853)]
    percents = [(100 * old, 100 * new) for old, new in shares]
    assert [Difference.of(pairs).is_clear for pairs in (shares, percents)] == [False, False]
