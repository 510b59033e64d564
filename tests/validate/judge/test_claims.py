"""Right patches are confirmed and wrong ones fail, judged from real runs."""

import pytest

from nbpatch.validate.expectations import Expectation
from nbpatch.validate.judge.claims import check_claims
from tests.validate.forked import SETUP, record
from tests.validate.records import verdict_of

SET = {
    "lr": 3e-4,
    "max_grad_norm": 1.0,
    "label_smoothing": 0.0,
    "warmup_steps": 2000,
    "schedule": "cosine",
    "min_lr_ratio": 0.1,
    "total_steps": 20_000,
}
PATCHED = """
    WARMUP, TOTAL, FLOOR = 2000, 20_000, 0.1
    opt = torch.optim.AdamW(model.parameters(), lr=3e-4)
    def factor(step):
        if step < WARMUP: return (step + 1) / WARMUP
        progress = min(1, (step - WARMUP) / (TOTAL - WARMUP))
        return FLOOR + (1 - FLOOR) * (1 + math.cos(math.pi * progress)) / 2
    scheduler = lr_scheduler.LambdaLR(opt, factor)
    scaler = torch.amp.GradScaler("cpu")
    for epoch in range(2000):
        for i, (xb, yb) in enumerate(loader):
            scaler.scale(F.cross_entropy(model(xb), yb) / 2).backward()
            # each batch
            if i % 2 == 1:
                scaler.unscale_(opt)
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                # each step
                scaler.step(opt)
                scaler.update()
                scheduler.step()
                opt.zero_grad()
"""
CLIP = "nn.utils.clip_grad_norm_(model.parameters(), 1.0)"

# The claims that must fail, and the changes that spoil the patch.
WRONG = {
    "schedule stepped per micro-batch": (
        {"warmup_steps", "total_steps"},
        {"scheduler.step()": "pass", "# each batch": "scheduler.step()"},
    ),
    "clip before unscaling": (
        {"max_grad_norm"},
        {CLIP: "pass", "scaler.unscale_(opt)": f"{CLIP}; scaler.unscale_(opt)"},
    ),
    "clip after the step": (
        {"max_grad_norm"},
        {CLIP: "pass", "scaler.update()": f"scaler.update(); {CLIP}"},
    ),
    "no clip": ({"max_grad_norm"}, {CLIP: "pass"}),
    "a second, tighter clip": ({"max_grad_norm"}, {"# each step": CLIP.replace("1.0", "0.1")}),
    "rate overwritten at each step": (
        {"lr", "warmup_steps", "schedule", "min_lr_ratio"},
        {"# each step": "opt.param_groups[0]['lr'] = 1e-4"},
    ),
    "rate overwritten far beyond the budget": (
        {"schedule", "min_lr_ratio", "total_steps"},
        {
            "scaler = ": "done = 0; scaler = ",
            "opt.zero_grad()": "opt.zero_grad(); done += 1",
            "# each step": "if done > 9000: opt.param_groups[0]['lr'] = 1e-6",
        },
    ),
    "linear decay": ({"schedule"}, {"(1 + math.cos(math.pi * progress)) / 2": "(1 - progress)"}),
    "another floor": ({"min_lr_ratio"}, {"20_000, 0.1": "20_000, 0.0"}),
    "decay over half the run": ({"total_steps"}, {"20_000,": "10_000,"}),
    "smoothing left in": ({"label_smoothing"}, {", yb) / 2": ", yb, label_smoothing=0.1) / 2"}),
}


def checked(cell, settings=SET, **changes):
    found = record(SETUP, cell, forward_seconds=60, **changes)
    expected = [Expectation(k, v, str(v), settings=settings) for k, v in settings.items()]
    claims = check_claims(found, expected)
    return verdict_of(found, claims), {claim.setting: claim.status for claim in claims}


def having(status, statuses):
    return {setting for setting, found in statuses.items() if found == status}


def test_a_right_patch_passes_in_its_warmup():
    verdict, statuses = checked(PATCHED)
    assert having("confirmed", statuses) == set(SET)
    assert verdict == ("pass", set())


def test_a_cosine_that_is_cut_off_at_its_floor_is_a_cosine():
    cell = PATCHED.replace("FLOOR + (1 - FLOOR) * (1", "max(FLOOR, (1").replace(")) / 2", ")) / 2)")
    assert having("confirmed", checked(cell)[1]) == set(SET)


def test_a_run_that_ends_within_the_budget_is_checked_as_it_ran():
    cell = PATCHED.replace("2000, 20_000", "5, 50").replace("range(2000)", "range(5)")
    _, statuses = checked(cell, {**SET, "warmup_steps": 5, "total_steps": 50})
    assert having("confirmed", statuses) == set(SET)


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_patch_fails(name):
    failing, changes = WRONG[name]
    cell = PATCHED
    for old, new in changes.items():
        assert old in cell
        cell = cell.replace(old, new)
    (verdict, codes), statuses = checked(cell)
    assert (verdict, "claim-failed" in codes) == ("fail", True)
    assert having("failed", statuses) == failing


def test_a_rate_that_is_overwritten_later_fails_where_there_is_no_schedule():
    cell = """
        for step in range(5000):
            if step == 700: opt.param_groups[0]["lr"] = 1e-5
            train_step()
    """
    assert checked(cell, {"lr": 0.02, "schedule": "constant"})[1]["lr"] == "failed"


def test_a_resumed_warmup_is_unchecked_and_earns_no_pass():
    resume = "scheduler.load_state_dict({**scheduler.state_dict(), 'last_epoch': 20}); scaler ="
    verdict, statuses = checked(PATCHED.replace("scaler =", resume))
    assert statuses["warmup_steps"] == "unchecked"
    assert verdict == ("inconclusive", set())


@pytest.mark.parametrize(("scale", "status"), [(1, "confirmed"), (2, "failed")])
def test_the_settings_of_the_optimizer_and_the_loop(scale, status):
    settings = {
        "weight_decay": 0.01 * scale,
        "betas": (0.9 / scale, 0.999),
        "accumulation": 2 * scale,
        "batch_size": 32 * scale,
    }
    assert having(status, checked(PATCHED, settings, steps=5)[1]) == set(settings)


def test_a_warmup_that_is_a_share_is_checked_against_the_length_of_the_run():
    shares = [Expectation("warmup_steps", share, "") for share in (0.1, 0.03)]
    claims = check_claims(record(SETUP, PATCHED, horizon=20_000, forward_seconds=60), shares)
    assert [claim.status for claim in claims] == ["confirmed", "failed"]
