"""A loop that steps only in training mode."""

import pytest

from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import patched, read, refused

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"
BY_MODE = f"""{ADAM}def run_epoch(batches):
    for x, y in batches:
        if model.training:
            UPDATE
held_out = DataLoader(dataset, batch_size=8)
for epoch in range(3):
    model.train()
    run_epoch(loader)
    {{}}
    run_epoch(held_out)"""
WRAPPED = f"""import helpers
{ADAM}learner = helpers.learner()
def run_epoch(batches):
    for x, y in batches:
        if learner.model.training:
            UPDATE
for epoch in range(3):
    {{}}
    run_epoch(loader)
    {{}}
    run_epoch(loader)"""


@pytest.mark.parametrize(
    "switch",
    ["model.eval()", "model.train(False)", "model = model.eval()", "(lambda: model.eval())()"],
)
def test_a_pass_in_evaluation_mode_takes_no_step(switch):
    rates = train(patched("fix-stuck-loss", BY_MODE.format(switch))).run.rates
    assert len(rates) == 30
    assert_schedule(rates, 1e-3, 3)


def test_a_mode_that_depends_on_the_epoch_leaves_the_length_unknown():
    refused("cosine-decay", BY_MODE.format("model.train(epoch % 2 == 0)"), "some turns only")


def test_a_mode_that_is_switched_back_takes_every_step():
    code = BY_MODE.format("if epoch % 2: model.eval(); model.train()")
    assert read(code, "total_steps") == 45


def test_the_mode_of_a_model_that_cannot_be_traced_is_followed():
    code = WRAPPED.format("learner.model.train()", "learner.model.eval()")
    assert read(code, "total_steps") == 30


def test_a_flag_that_the_loop_assigns_is_not_taken_for_fixed():
    code = WRAPPED.format("learner.model.training = True", "learner.model.training = False")
    refused("cosine-decay", code, "some turns only")
