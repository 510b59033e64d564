import pytest

from nbpatch.validate.trials import rates


@pytest.mark.parametrize("best", range(rates.LOWEST, rates.HIGHEST + 1))
def test_the_search_reaches_any_best_rate_and_tries_its_neighbours(best):
    tried, wanted = set(), rates.first_round(-6)
    while wanted:
        tried.update(wanted)
        leader = min(tried, key=lambda index: abs(index - best))
        wanted = rates.next_round({index: index == leader for index in tried}, leader)
    assert {best - 1, best, best + 1} & set(range(rates.LOWEST, rates.HIGHEST + 1)) <= tried
    assert len(tried) <= 13


def test_where_nothing_learns_it_widens_except_past_a_divergence():
    nothing = {-8: False, -6: False}
    assert sorted(rates.next_round(nothing, None)) == [-10, -4]
    assert rates.next_round(nothing, None, diverged=[-6]) == [-10]


def test_rates_are_spelt_as_people_write_them():
    texts = [rates.rate_text(index) for index in (-7, -4, -2, -1, 0, 3)]
    assert texts == ["3e-4", "1e-2", "0.1", "0.3", "1.0", "30.0"]
    assert rates.position(3e-4) == -7
