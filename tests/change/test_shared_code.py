"""Code that serves several runs, losses or optimizers."""

import pytest

from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import patched, refused

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"
ONE_EPOCH = "def fit(optimizer):\n    for x, y in loader:\n        UPDATE\n"


@pytest.mark.parametrize("order", [1, -1])
def test_a_run_of_one_epoch_shares_its_function_with_a_longer_one(order):
    runs = [f"{ADAM}fit(optimizer)", f"{ADAM}for _ in range(3):\n    fit(optimizer)"][::order]
    result = patched("cosine-decay", "\n# %%\n".join([ONE_EPOCH, *runs]), run="all")
    for run, steps in zip(train(result).runs, [10, 30][::order], strict=True):
        assert len(run.rates) == steps
        assert_schedule(run.rates, 1e-3, 0)


def test_a_scheduler_on_the_other_runs_optimizer_is_refused_with_both_runs():
    made = f"{ADAM}other = optim.Adam(model.parameters(), lr=1e-3)\n"
    made += "".join(f"{name} = optim.lr_scheduler.StepLR(other, 8)\n" for name in "ab")
    loop = "for _ in range(3):\n    {}.step()\n    fit({})\n"
    code = ONE_EPOCH + made + loop.format("b", "optimizer") + loop.format("a", "other")
    refused("cosine-decay", code, "the same code changed in different ways", run="all")


def test_two_losses_before_their_backward_passes_share_one_autocast():
    code = f"""{ADAM}rival = nn.Linear(6, 3)
optimizer.add_param_group(dict(params=rival.parameters()))
for x, y in loader:
    ours = model(x)
    theirs = rival(x)
    one = F.cross_entropy(ours, y)
    two = F.cross_entropy(theirs, y)
    optimizer.zero_grad()
    one.backward()
    two.backward()
    optimizer.step()"""
    result = patched("mixed-precision", code)
    variables = train(result).variables
    assert result[1].count("autocast(") == 1
    assert {str(variables[name].dtype) for name in ("ours", "theirs")} == {"torch.bfloat16"}


def test_a_scheduler_that_is_handed_in_is_replaced_by_the_caller():
    code = f"""def fit(scheduler, epochs):
    for _ in range(epochs):
        for x, y in loader:
            UPDATE
        scheduler.step()
# %%
{ADAM}scheduler = optim.lr_scheduler.StepLR(optimizer, 1)
epochs = 3
fit(scheduler, epochs)"""
    result = patched("cosine-decay", code)
    assert "LambdaLR" not in result[1] and "StepLR" not in result[2]
    assert_schedule(train(result).run.rates, 1e-3, 0)


@pytest.mark.parametrize("recipe", ["fix-stuck-loss", "set-lr"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_loop_that_replaces_its_optimizer_is_refused(recipe, order):
    swap = "    if epoch == 1: " + ADAM.replace("1e-3", "1e-4")
    body = "".join(["    for x, y in loader:\n        UPDATE\n", swap][::order])
    code = f"{ADAM}for epoch in range(3):\n{body}"
    refused(recipe, code, "the loop replaces its optimizer here", lr=0.01)


def test_a_new_optimizer_at_the_same_rate_follows_it():
    adam = ADAM.replace("1e-3", "LR")
    code = f"LR = 1e-3\n{adam}EACH_BATCH\n    if epoch == 1: {adam}"
    runs = train(patched("set-lr", code, lr=0.01)).runs
    assert {rate for run in runs for rate in run.rates} == {0.01}
    refused("warmup", code, "the loop replaces its optimizer here")


def test_a_wrappers_own_way_to_set_the_rate_is_not_passed_over():
    code = f"{ADAM}EACH_BATCH\n    optimizer.set_learning_rate(1e-4)"
    refused("cosine-decay", code, "`optimizer.set_learning_rate` may set it")
