"""Less usual ways to write a length, a step or a model, each of which gets its patch."""

import pytest
from pytest import approx

from tests.harness.expectations import assert_clipped, assert_ramp, assert_schedule
from tests.harness.running import train
from tests.harness.snippets import patched, refused

LOOP = """
import itertools
optimizer = optim.Adam(model.parameters(), 0.01)
for epoch in range(3):
    for i, (x, y) in enumerate({}):
        UPDATE
"""


@pytest.mark.parametrize("batches", ["itertools.chain(loader, loader)", "(b for b in loader)"])
def test_a_decay_spans_batches_that_are_passed_through(batches):
    assert_schedule(train(patched("cosine-decay", LOOP.format(batches))).run.rates, 0.01, 0)


def test_filtered_batches_have_no_length():
    refused("cosine-decay", LOOP.format("(b for b in loader if b[1].any())"), "are filtered")


def test_a_warmup_joins_a_rate_that_follows_the_epoch_and_the_batch():
    write = 'optimizer.param_groups[0]["lr"] = 0.01 * (1 - (epoch * len(loader) + i) / 90)'
    code = LOOP.format("loader").replace("UPDATE", f"{write}\n        UPDATE")
    assert_ramp(train(patched("warmup", code, warmup_steps=5)).run.rates, 5)


def test_a_length_that_is_rounded_up_by_negating_can_be_written_again():
    code = """
    optimizer = optim.Adam(model.parameters())
    cycle = optim.lr_scheduler.OneCycleLR(optimizer, 0.01, 3 * -(-len(dataset) // 4))
    EACH_BATCH
            cycle.step()
    """
    assert_ramp(train(patched("warmup", code, warmup_steps=5)).run.rates, 5)


@pytest.mark.parametrize(
    "model",
    [
        "model = nn.Sequential(nn.Linear(6, 8), nn.utils.spectral_norm(nn.Linear(8, 3)))",
        "class Net(nn.Sequential):\n"
        "    def __init__(self):\n"
        "        super().__init__(nn.Linear(6, 8), nn.Linear(8, 3), nn.Identity())\n"
        "model = Net()",
    ],
)
def test_the_head_is_found_behind_a_wrapper_or_a_subclass(model):
    ran = train(patched("split-lr", model + LOOP.format("loader")))
    _, head = ran["optimizer"].param_groups
    assert set(head["params"]) == set(ran["model"][1].parameters())
    assert head["lr"] == approx(0.1)


@pytest.mark.parametrize(
    "line",
    [
        'for group in optimizer.param_groups: group["lr"] = 0.01 * 0.5**epoch',
        "cycle.step()",
    ],
)
def test_groups_that_a_schedule_levels_have_no_rates_of_their_own(line):
    cycle = "cycle = optim.lr_scheduler.OneCycleLR(optimizer, 0.01, 30)" if "cycle" in line else ""
    code = f"""
    groups = [dict(params=model[0].parameters(), lr=0.001), dict(params=model[1].parameters())]
    optimizer = optim.Adam(groups, 0.01)
    {cycle}
    EACH_BATCH
            {line}
    """
    refused("split-lr", code, "the same rate")


def test_a_rate_that_is_halved_by_hand_keeps_the_heads_ratio():
    halves = '    for group in optimizer.param_groups:\n        group["lr"] *= 0.5'
    updates = train(patched("split-lr", LOOP.format("loader") + halves)).updates
    assert updates[-1].rates == approx([0.0025, 0.025])


def test_weights_that_thaw_outside_the_optimizer_stay_out_of_its_clip():
    code = """
    model[0].requires_grad_(False)
    optimizer = optim.Adam(filter(lambda p: p.requires_grad, model.parameters()))
    EACH_BATCH
        model[0].requires_grad_(True)
    """
    assert_clipped(train(patched("clip-grad-norm", code, max_grad_norm=0.5)).runs, 0.5)


def test_a_ramp_that_is_nearly_the_wanted_one_is_still_replaced():
    code = """
    optimizer = optim.Adam(model.parameters(), 0.01)
    rise = optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=2)
    fall = optim.lr_scheduler.CosineAnnealingLR(optimizer, 3 * len(loader) - 2)
    both = optim.lr_scheduler.SequentialLR(optimizer, [rise, fall], [2])
    EACH_BATCH
            both.step()
    """
    result = patched("fix-stuck-loss", code, lr=0.01, warmup_steps=4)
    assert_schedule(train(result).run.rates, 0.01, 4)


IDLE_FLUSH = """
optimizer = optim.Adam(model.parameters(), 0.01)
for epoch in range(4):
    for i, (x, y) in enumerate(loader):
        if epoch >= 1:
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            if i % 3 == 2:
                optimizer.step()
                optimizer.zero_grad()
    optimizer.step()
    optimizer.zero_grad()
"""


def test_a_flush_in_an_epoch_that_does_not_train_is_a_step_of_the_warmup():
    assert_ramp(train(patched("warmup", IDLE_FLUSH, warmup_steps=5)).run.rates, 5)


@pytest.mark.parametrize(
    ("recipe", "words"), [("cosine-decay", "train on nothing"), ("log-metrics", "before the first")]
)
def test_such_a_flush_has_no_count_and_no_loss(recipe, words):
    refused(recipe, IDLE_FLUSH, words)


def test_groups_that_exempt_only_biases_come_to_exempt_norms_too():
    code = """
    model = nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 3))
    groups = [
        {"params": [p for n, p in model.named_parameters() if "bias" not in n]},
        {"params": [p for n, p in model.named_parameters() if "bias" in n], "weight_decay": 0},
    ]
    optimizer = optim.AdamW(groups, weight_decay=0.1)
    EACH_BATCH
    """
    groups = train(patched("no-decay-groups", code))["optimizer"].param_groups
    decays = [([p.ndim for p in each["params"]], each["weight_decay"]) for each in groups]
    assert decays == [([2], 0.1), ([1], 0), ([1, 1], 0)]
