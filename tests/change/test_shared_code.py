"""Code that serves several runs, several models, or both training and evaluation."""

import pytest
from pytest import approx

from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import apply, patched, read, refused

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"
ONE_EPOCH = "def fit(optimizer):\n    for x, y in loader:\n        UPDATE\n"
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


@pytest.mark.parametrize("order", [1, -1])
def test_a_run_of_one_epoch_shares_its_function_with_a_longer_one(order):
    runs = [f"{ADAM}fit(optimizer)", f"{ADAM}for _ in range(3):\n    fit(optimizer)"][::order]
    result = patched("cosine-decay", "\n# %%\n".join([ONE_EPOCH, *runs]), run="all")
    for run, steps in zip(train(result).runs, [10, 30][::order], strict=True):
        assert len(run.rates) == steps
        assert_schedule(run.rates, 1e-3, 0)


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


@pytest.mark.parametrize(
    ("passes", "clips"), [("(one + two).backward()", 1), ("one.backward()\n    two.backward()", 2)]
)
def test_models_with_a_backward_pass_each_are_clipped_apart(passes, clips):
    code = f"""{ADAM}rival = nn.Linear(6, 3)
other = optim.Adam(rival.parameters(), lr=1e-3)
for x, y in loader:
    optimizer.zero_grad()
    other.zero_grad()
    one, two = F.cross_entropy(model(x), y), F.cross_entropy(rival(x), y)
    {passes}
    optimizer.step()
    other.step()
sizes = [nn.utils.get_total_norm([p.grad for p in m.parameters()]) for m in (model, rival)]
squares = float(sum(size**2 for size in sizes))"""
    assert train(patched("clip-grad-norm", code)).variables["squares"] == approx(clips, rel=1e-3)


def test_a_scheduler_on_the_other_runs_optimizer_is_refused_with_both_runs():
    made = f"{ADAM}other = optim.Adam(model.parameters(), lr=1e-3)\n"
    made += "".join(f"{name} = optim.lr_scheduler.StepLR(other, 8)\n" for name in "ab")
    loop = "for _ in range(3):\n    {}.step()\n    fit({})\n"
    code = ONE_EPOCH + made + loop.format("b", "optimizer") + loop.format("a", "other")
    refused("cosine-decay", code, "the same code changed in different ways", run="all")


def test_torchtexts_data_pipes_have_no_length():
    code = "from torchtext.datasets import IMDB\nloader = DataLoader(IMDB(split='train'))\n"
    refused("cosine-decay", f"{code}{ADAM}EACH_BATCH", "a stream")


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


def test_a_closure_clips_its_own_objects_model():
    code = f"""class Fitter:
    def __init__(self, net, optimizer):
        self.net, self.optimizer = net, optimizer
    def make_step(self):
        def step(x, y):
            F.cross_entropy(self.net(x), y).backward()
            self.optimizer.step()
        return step
{ADAM}step = Fitter(model, optimizer).make_step()
for x, y in loader:
    step(x, y)"""
    assert "clip_grad_norm_(self.net.parameters()" in patched("clip-grad-norm", code)[1]


def test_a_clip_warns_of_an_arm_that_goes_through_accelerate():
    code = f"""from accelerate import Accelerator
FP16 = False
accelerator = Accelerator()
{ADAM}for x, y in loader:
    loss = F.cross_entropy(model(x), y)
    if FP16:
        accelerator.backward(loss)
    else:
        loss.backward()
    optimizer.step()"""
    (warning,) = apply("clip-grad-norm", code)[0].warnings
    assert warning.startswith("cell 2, line 8: the new clip does not know of this arm")


def test_a_new_optimizer_at_the_same_rate_follows_it():
    adam = ADAM.replace("1e-3", "LR")
    code = f"LR = 1e-3\n{adam}EACH_BATCH\n    if epoch == 1: {adam}"
    runs = train(patched("set-lr", code, lr=0.01)).runs
    assert {rate for run in runs for rate in run.rates} == {0.01}
    refused("warmup", code, "the loop replaces its optimizer here")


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


def test_the_mode_of_a_model_that_cannot_be_traced_is_followed():
    code = WRAPPED.format("learner.model.train()", "learner.model.eval()")
    assert read(code, "total_steps") == 30


def test_a_flag_that_the_loop_assigns_is_not_taken_for_fixed():
    code = WRAPPED.format("learner.model.training = True", "learner.model.training = False")
    refused("cosine-decay", code, "some turns only")


def test_a_length_is_taken_from_the_functions_own_argument():
    code = f"""def fit(loaders):
    {ADAM}    for epoch in range(3):
        for phase in ["train"]:
            for x, y in loaders[phase]:
                UPDATE
fit(dict(train=loader))"""
    assert 'len(loaders["train"])' in patched("cosine-decay", code)[1]


def test_a_wrappers_own_way_to_set_the_rate_is_not_passed_over():
    code = f"{ADAM}EACH_BATCH\n    optimizer.set_learning_rate(1e-4)"
    refused("cosine-decay", code, "`optimizer.set_learning_rate` may set it")


def test_a_step_ahead_of_its_backward_pass_cannot_be_clipped():
    body = "    optimizer.step()\n    optimizer.zero_grad()\n    model(x).sum().backward()"
    refused("clip-grad-norm", f"{ADAM}for x, y in loader:\n{body}", "the step comes first")


def test_a_closure_is_named_as_what_keeps_a_clip_out():
    closure = "lambda: F.cross_entropy(model(x), y).backward()"
    code = f"{ADAM}for x, y in loader:\n    optimizer.step({closure})"
    refused("clip-grad-norm", code, "it works them out in a closure")
