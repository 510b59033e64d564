import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.trials.search import search_grid, search_rate
from nbpatch.validate.trials.variants import make_variant, split_values
from tests.validate.trials.notebooks import document


def test_a_rate_inside_the_good_range_is_kept(lab, folder):
    search = search_rate(lab, document(folder))
    assert (search.outcome, search.steps, search.comparison) == ("kept", (), None)
    assert search.good_range[0] <= 2e-2 <= search.good_range[1]
    assert [each.score for each in search.trials] == sorted(each.score for each in search.trials)


def test_a_grid_survives_a_value_that_crashes(lab, folder):
    narrow = document(
        folder,
        "nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3)",
        "nn.Linear(6, WIDE), nn.Tanh(), nn.Linear(WIDE, 3)",
        "torch.manual_seed(0)",
        "WIDE = 1\ntorch.manual_seed(0)",
        "lr=2e-2",
        "lr=1e-5",
    )
    search = search_grid(lab, narrow, {"WIDE": ["-1", "16"], "lr": ["1e-5", "3e-2"]})
    assert (search.outcome, search.best) == ("changed", {"WIDE": "16", "lr": "3e-2"})
    assert [bool(each.failure) for each in search.trials] == [False, False, False, True, True]
    assert search.comparison.outcome == "better"


@pytest.mark.matrix
def test_labels_that_cannot_be_learned_are_not_blamed_on_the_rate(lab, folder):
    search = search_rate(lab, document(folder, "y[rows])", "torch.randint(3, (32,)))"))
    assert (search.outcome, search.best) == ("none learned", None)


def test_bad_values_and_names_are_refused_before_any_trial(lab, folder):
    plain = document(folder)
    with pytest.raises(NbpatchError, match="not a number"):
        search_grid(lab, plain, {"lr": ["fast"]})
    with pytest.raises(NbpatchError, match="400 combinations"):
        search_grid(lab, plain, {name: [str(n) for n in range(20)] for name in "ab"})
    search = search_grid(lab, plain, {"STEP": ["1"]})
    assert (search.outcome, "Did you mean" in search.reason) == ("error", True)


def test_values_are_split_outside_brackets_and_quotes():
    assert split_values(" (1, 2),[3,4], 'a,b',5,5,") == ["(1, 2)", "[3,4]", "'a,b'", "5"]


def test_a_key_of_a_config_is_found_by_its_own_name(folder):
    configured = document(folder, "STEPS = 80", "cfg = {'turns': 80}\nSTEPS = cfg['turns']")
    variant = make_variant(configured, {"turns": "5"}, None)
    assert variant.document.cell(2).source.startswith("cfg = {'turns': 5}")


@pytest.mark.matrix
def test_a_rate_that_crashes_the_run_is_replaced(lab, folder):
    exploding = document(folder, "lr=2e-2", "lr=50", "opt.step()", "opt.step(); assert loss < 20")
    search = search_rate(lab, exploding)
    assert (search.outcome, float(search.best["lr"]) < 1) == ("changed", True)
