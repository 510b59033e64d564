"""The rate that `set-lr` is given is the highest that the run reaches."""

import pytest
from pytest import approx

from tests.harness.running import train
from tests.harness.snippets import patched

FLOORS = {
    "scheduler": """
        optimizer = optim.Adam(model.parameters(), 1e-2)
        scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, 30, eta_min=1e-3)
        EACH_BATCH
                scheduler.step()
    """,
    "cycle": """
        optimizer = optim.Adam(model.parameters())
        scheduler = optim.lr_scheduler.CyclicLR(optimizer, 1e-3, 1e-2, 5)
        EACH_BATCH
                scheduler.step()
    """,
    "formula": """
        peak, low = 1e-2, 1e-3
        optimizer = optim.Adam(model.parameters())
        x, y = X, Y
        for step in range(30):
            optimizer.param_groups[0]["lr"] = low + (peak - low) * (1 - step / 30)
            UPDATE
    """,
    "drop at an epoch": """
        optimizer = optim.Adam(model.parameters(), 1e-2)
        EACH_BATCH
            if epoch == 1:
                optimizer.param_groups[0]["lr"] = 1e-3
    """,
}


@pytest.mark.parametrize("name", FLOORS)
def test_a_peak_below_the_old_floor_holds(name):
    result = patched("set-lr", FLOORS[name], lr=1e-4)
    assert max(train(result).run.rates) == approx(1e-4)


def test_groups_that_share_a_rate_with_weight_decay_keep_their_ratio_and_their_decay():
    code = """
        small, large = 1e-4, 1e-3
        groups = [{"params": model[0].parameters(), "lr": small}]
        groups += [{"params": model[1].parameters(), "lr": large}]
        optimizer = optim.AdamW(groups, weight_decay=small)
        EACH_BATCH
    """
    run = train(patched("set-lr", code, lr=3e-3)).run
    assert run.updates[0].rates == approx([3e-4, 3e-3])
    assert run.option("weight_decay") == [1e-4, 1e-4]


def test_a_second_phase_at_a_lower_rate_is_not_left_above_the_peak():
    code = """
        optimizer = optim.Adam(model.parameters(), 1e-2)
        EACH_BATCH
        # %%
        optimizer.param_groups[0]["lr"] = 1e-3
        EACH_BATCH
    """
    result = patched("set-lr", code, run="all", lr=1e-4)
    assert max(train(result).run.rates) == approx(1e-4)
