"""The rate that `set-lr` is given is the highest that the run reaches."""

import pytest
from pytest import approx

from tests.harness.running import train
from tests.harness.snippets import becomes, cells, patched, read, refused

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


def test_groups_that_are_each_assigned_a_rate_keep_their_ratio():
    code = """
    FAST, SLOW = 0.01, 0.001
    groups = [{"params": model[0].parameters()}, {"params": model[1].parameters()}]
    optimizer = optim.Adam(groups)
    for step, (x, y) in enumerate(loader):
        optimizer.param_groups[0]["lr"] = FAST * (1 - step / 20)
        optimizer.param_groups[1]["lr"] = SLOW * (1 - step / 20)
        UPDATE"""
    assert read(code) == [0.01, 0.001]
    becomes("set-lr", code, code.replace("0.01, 0.001", "0.5, 0.05"), lr=0.5)


def test_the_peak_is_read_where_each_epoch_makes_its_own_loader():
    code = """
    PEAK = 0.01
    optimizer = optim.Adam(model.parameters())
    for epoch in range(3):
        batches = DataLoader(dataset, 4)
        for index, (x, y) in enumerate(batches):
            done = (epoch * len(batches) + index) / (3 * len(batches))
            optimizer.param_groups[0]["lr"] = PEAK * (1 - done)
            UPDATE"""
    becomes("set-lr", code, code.replace("0.01", "0.5"), lr=0.5)


LATE_START = """
optimizer = optim.Adam(model.parameters(), 0.01)
{made}
for epoch in range(5):
    {before}
    for x, y in loader:
        if epoch >= 2:
            UPDATE
    {after}
"""


@pytest.mark.parametrize(
    ("made", "before", "after"),
    [
        ("", 'optimizer.param_groups[0]["lr"] = 0.01 * 0.7**epoch', ""),
        ("decay = optim.lr_scheduler.StepLR(optimizer, 2, 0.5)", "", "decay.step()"),
        ("decay = optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)", "", "decay.step()"),
    ],
)
def test_a_rate_that_has_passed_before_the_first_step_is_not_the_peak(made, before, after):
    code = LATE_START.format(made=made, before=before, after=after)
    assert read(code) == approx(max(train(cells(code)).run.rates))
    assert max(train(patched("set-lr", code, lr=1e-3)).run.rates) == approx(1e-3)


def test_a_schedule_that_waits_for_the_first_step_keeps_its_peak():
    made, wait = "decay = optim.lr_scheduler.StepLR(optimizer, 2, 0.5)", "if epoch < 2: continue"
    code = LATE_START.format(made=made, before=wait, after="decay.step()")
    code = code.replace("epoch >= 2", "True")
    becomes("set-lr", code, code.replace("0.01", "0.5"), lr=0.5)


def test_a_rate_that_is_halved_before_the_first_step_has_no_known_peak():
    code = LATE_START.format(made="", before="", after='optimizer.param_groups[0]["lr"] *= 0.5')
    refused("set-lr", code, "peak cannot be told", lr=0.5)
