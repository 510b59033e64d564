"""A patch reads as the notebook's author would have written it, and still trains right."""

import pytest
from pytest import approx

from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import apply, patched, read, warnings_of

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"


def test_several_runs_share_one_function_and_one_import():
    lesson = (
        "import os\n" + ADAM + "for epoch in range({}):\n    for x, y in loader:\n        UPDATE"
    )
    code = "\n# %%\n".join(lesson.format(epochs) for epochs in (2, 3, 4))
    result = patched("fix-stuck-loss", code, run="all")
    text = "\n".join(result)
    assert text.count("def lr_factor") == text.count("import math") == 1
    assert text.count("\nscheduler = cosine_scheduler(optimizer, ") == 3
    for run, epochs in zip(train(result).runs, (2, 3, 4), strict=True):
        assert_schedule(run.rates, 1e-3, epochs)


def test_one_of_the_runs_that_share_a_function_can_be_changed_alone():
    code = f"{ADAM}EACH_BATCH\n# %%\n{ADAM}EACH_BATCH"
    shared = patched("fix-stuck-loss", code, run="all")
    first, second = train(patched("fix-stuck-loss", shared, run=2, warmup_steps=10)).runs
    assert_schedule(first.rates, 1e-3, 3)
    assert_schedule(second.rates, 1e-3, 10)


def test_a_scheduler_that_is_read_later_keeps_its_name():
    code = f"""{ADAM}EACH_BATCH
# %%
{ADAM}EACH_BATCH"""
    result = patched("cosine-decay", code, run=1)
    result.append("print(scheduler.get_last_lr())")
    assert "\nlr_scheduler = " in patched("cosine-decay", result, run="all")[2]


def test_a_function_that_makes_one_update_gets_no_new_parameter():
    code = f"""def update(optimizer, x, y):
    UPDATE
def fit(optimizer):
    for epoch in range(3):
        for x, y in loader:
            update(optimizer, x, y)
{ADAM}fit(optimizer)"""
    result = patched("cosine-decay", code)
    assert "update(optimizer, x, y)\n            scheduler.step()" in result[1]
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_a_function_that_may_return_before_its_update_steps_the_scheduler_itself():
    code = f"""def update(optimizer, x, y):
    if x.isnan().any():
        return
    UPDATE
{ADAM}for epoch in range(3):
    for x, y in loader:
        update(optimizer, x, y)"""
    assert "update(optimizer, x, y, scheduler)" in patched("cosine-decay", code, total_steps=30)[1]


def test_a_new_parameter_is_listed_in_the_docstring():
    code = f'''def one_epoch(optimizer):
    """Train for an epoch.

    Args:
        optimizer: What updates the weights,
            such as Adam.

    Returns:
        Nothing.
    """
    for x, y in loader:
        UPDATE
{ADAM}for epoch in range(3):
    one_epoch(optimizer)'''
    result = patched("cosine-decay", code)
    assert "such as Adam.\n        scheduler: The learning rate scheduler to step" in result[1]
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_a_hand_written_warmup_that_starts_above_zero_stays():
    code = f"""{ADAM}import math
peak, start, lowest, warmup, total = 1e-3, 2e-4, 1e-5, 6, 30
x, y = X, Y
for step in range(total):
    if step < warmup:
        lr = start + step * (peak - start) / warmup
    else:
        progress = (step - warmup) / (total - warmup)
        lr = lowest + (peak - lowest) * 0.5 * (1 + math.cos(math.pi * progress))
    for group in optimizer.param_groups:
        group["lr"] = lr
    UPDATE"""
    result = patched("cosine-decay", code)
    rates = train(result).run.rates
    assert "LambdaLR" not in result[1]
    assert (rates[0], rates[-1]) == approx((2e-4, 1e-4), rel=0.05)


def test_a_setting_of_an_unseen_module_is_kept_or_reported():
    code = f"""import settings
from transformers import get_linear_schedule_with_warmup
{ADAM}decay = get_linear_schedule_with_warmup(optimizer, settings.RAMP, 30)
EACH_BATCH
        decay.step()"""
    assert "settings.RAMP" in patched("fix-stuck-loss", code)[1]
    code = "import settings\noptimizer = optim.Adam(model.parameters(), settings.LR)\nEACH_BATCH"
    assert "`settings.LR` is no longer read" in warnings_of("set-lr", code, lr=0.1)


def test_a_decay_over_a_nominal_number_of_epochs_is_reported():
    code = f"""{ADAM}for epoch in range({{}}):
    for x, y in loader:
        UPDATE
    if F.cross_entropy(model(X), Y) < 0.1:
        break"""
    assert "spans 1,000 epochs" in warnings_of("cosine-decay", code.format(1000))
    inner = code.format(10).replace("\n    if F", "\n        if F").replace("break", "    break")
    assert "stop the run" not in warnings_of("cosine-decay", inner, total_steps=30)


TRAINER = """TINY_BERT
args = hf.TrainingArguments(
    "out",
    lr_scheduler_type="linear",
    {}="no",
    seed=1,
)
hf.Trainer(bert, args, train_dataset=rows).train()"""


def test_a_new_keyword_goes_under_its_kin():
    result = patched("cosine-decay", TRAINER.format("eval_strategy"))
    assert '"cosine_with_min_lr",\n    lr_scheduler_kwargs=' in result[1]


def test_a_notebook_for_an_old_transformers_is_told_the_version_that_it_needs():
    assert "needs transformers" in warnings_of(
        "cosine-decay", TRAINER.format("evaluation_strategy")
    )
    assert not warnings_of("cosine-decay", TRAINER.format("eval_strategy"))


def test_a_flag_on_a_layer_does_not_hide_that_a_model_is_new():
    code = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.flash = hasattr(F, "scaled_dot_product_attention")
            self.head = nn.Linear(6, 3)
    model = Net()
    optimizer = optim.Adam(model.parameters(), lr=1e-5)
    EACH_BATCH
    """
    assert read(patched("fix-stuck-loss", code)) == 3e-4


def test_the_import_of_a_replaced_scheduler_goes_with_it():
    code = f"""from torch.optim.lr_scheduler import ExponentialLR, StepLR
{ADAM}scheduler = StepLR(optimizer, 2)
EACH_BATCH
    scheduler.step()"""
    result = patched("cosine-decay", code)
    assert "from torch.optim.lr_scheduler import ExponentialLR\n" in result[1]
    assert_schedule(train(result).run.rates, 1e-3, 0)
    assert "ExponentialLR, StepLR" in patched("cosine-decay", f"{code}\nprint(StepLR)")[1]


def test_a_new_parameter_is_annotated_where_the_others_are():
    code = f"""def one_epoch(optimizer: optim.Optimizer):
    for x, y in loader:
        UPDATE
{ADAM}for epoch in range(3):
    one_epoch(optimizer)"""
    result = patched("cosine-decay", code)
    assert "scheduler: optim.lr_scheduler.LambdaLR):" in result[1]
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_only_a_real_clash_changes_a_new_name():
    local = "def report(total_steps):\n    return total_steps\n"
    assert "\ntotal_steps = " in patched("cosine-decay", f"{local}{ADAM}EACH_BATCH")[1]
    read_late = "def report():\n    return total_steps\n"
    result = patched("cosine-decay", f"{read_late}{ADAM}EACH_BATCH\ntotal_steps = 7")
    assert "\nschedule_steps = " in result[1]


MODULES = """LIGHTNING_MODULE
class First(Base):
    def __init__(self, period=2):
        super().__init__()
        self.period = period
    def configure_optimizers(self):
        optimizer = optim.Adam(self.parameters(), lr=1e-3)
        return [optimizer], [optim.lr_scheduler.StepLR(optimizer, self.period)]
L.Trainer(max_epochs=2, **quiet).fit(First(), loader)
# %%
class Second(Base):
    def configure_optimizers(self):
        return optim.Adam(self.parameters(), lr=1e-3)
L.Trainer(max_epochs=3, **quiet).fit(Second(), loader)"""


def test_two_modules_share_one_function_and_a_dead_option_is_reported():
    outcome, result = apply("fix-stuck-loss", MODULES, run="all")
    assert "\n".join(result).count("def lr_factor") == 1
    for run, epochs in zip(train(result).runs, (2, 3), strict=True):
        assert_schedule(run.rates, 1e-3, epochs)
    assert "self.period is no longer read" in "\n".join(outcome.warnings)


def test_runs_that_share_their_loop_need_no_helper():
    code = """
    def fit(optimizer):
        EACH_BATCH
    fit(optim.Adam(model.parameters(), lr=1e-3))
    fit(optim.Adam(model.parameters(), lr=1e-3))
    """
    assert "cosine_scheduler" not in patched("cosine-decay", code, run="all")[1]


def test_a_shared_function_goes_where_the_first_run_is_set_up():
    code = f"{ADAM}# %%\nEACH_BATCH\n# %%\n{ADAM}EACH_BATCH"
    result = patched("cosine-decay", code, run="all")
    assert f"{ADAM}\n\ndef cosine_scheduler(" in result[1]
    for run in train(result).runs:
        assert_schedule(run.rates, 1e-3, 0)


def test_a_shared_function_hides_no_output_and_splits_no_cell():
    code = f"{ADAM}optimizer\n# %%\nimport os\nseen = 0\nEACH_BATCH\n# %%\n{ADAM}EACH_BATCH"
    result = patched("cosine-decay", code, run="all")
    assert result[1].endswith("\noptimizer")
    assert result[2].index("import os") < result[2].index("def cosine") < result[2].index("seen")


def test_a_schedule_is_set_up_above_a_progress_bar():
    code = f"""from tqdm import tqdm
{ADAM}with tqdm(total=30) as bar:
    for epoch in range(3):
        for x, y in loader:
            UPDATE"""
    result = patched("cosine-decay", code)
    assert result[1].index("LambdaLR") < result[1].index("with tqdm")
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_two_schedulers_are_made_and_stepped_in_one_order():
    code = """
    body, head = model
    opt_a, opt_b = optim.Adam(body.parameters(), 1e-3), optim.Adam(head.parameters(), 1e-3)
    for epoch in range(3):
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
            for each in (opt_a, opt_b):
                each.step()
    """
    text = patched("cosine-decay", code)[1]
    assert "lr_factor)\nscheduler_b = " in text
    assert text.endswith("scheduler_a.step()\n        scheduler_b.step()")


def test_a_shared_function_joins_the_notebooks_own_definitions():
    code = f"def helper():\n    pass\n# %%\n{ADAM}EACH_BATCH\n# %%\n{ADAM}EACH_BATCH"
    result = patched("cosine-decay", code, run="all")
    assert "    pass\n\n\ndef cosine_scheduler(" in result[1]
    for run in train(result).runs:
        assert_schedule(run.rates, 1e-3, 0)


def test_the_comment_of_a_modules_old_scheduler_stays_on_the_schedulers_line():
    code = MODULES.partition("# %%")[0].replace(
        "return [optimizer], [optim.lr_scheduler.StepLR(optimizer, self.period)]",
        "decay = optim.lr_scheduler.StepLR(optimizer, 1)  # optional\n"
        "        return [optimizer], [decay]",
    )
    result = patched("cosine-decay", code)
    assert "LambdaLR(optimizer, lr_factor)  # optional\n" in result[-1]
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_new_code_is_indented_like_the_function_that_gets_it():
    narrow = "if True:\n  if True:\n    if True:\n      if True:\n        pass\n"
    code = f"{narrow}def fit(optimizer):\n    EACH_BATCH\n{ADAM}fit(optimizer)"
    assert "    def lr_factor(step):\n        progress" in patched("cosine-decay", code)[1]


def test_runs_that_need_different_helpers_do_not_define_one_twice():
    code = f"{ADAM}x, y = X, Y\nfor step in range({{}}):\n    UPDATE"
    result = patched("fix-stuck-loss", f"{code.format(4)}\n# %%\n{code.format(30)}", run="all")
    assert "\n".join(result).count("def cosine_scheduler") == 1
    assert_schedule(train(result).runs[1].rates, 1e-3, 3)


def test_a_schedulers_step_takes_its_comment_along_unless_that_is_about_epochs():
    code = f"""{ADAM}scheduler = optim.lr_scheduler.StepLR(optimizer, 1)
EACH_BATCH
    # {{}}
    scheduler.step()"""
    result = patched("cosine-decay", code.format("Update the rate"))
    assert result[1].endswith("step()\n        # Update the rate\n        scheduler.step()")
    assert_schedule(train(result).run.rates, 1e-3, 0)
    assert "`# Once an epoch` is left" in warnings_of("cosine-decay", code.format("Once an epoch"))


def test_a_function_that_takes_its_settings_as_parameters_gets_no_global_one():
    code = """LR = 1e-3
def fit(lr):
    optimizer = optim.Adam(model.parameters(), lr=lr)
    EACH_BATCH
fit(LR)"""
    assert "parameters(), 1.0)" in patched("clip-grad-norm", code)[1]
    assert "MAX_GRAD_NORM" in patched("clip-grad-norm", code.replace("lr=lr", "lr=LR"))[1]


@pytest.mark.parametrize("steps", [9, 10, 11, 14, 20])
def test_a_very_short_run_gets_the_same_formula(steps):
    result = patched("fix-stuck-loss", f"{ADAM}x, y = X, Y\nfor _ in range({steps}):\n    UPDATE")
    assert ("max(1, total_steps - warmup_steps)" in result[1]) == (steps >= 10)
    assert_schedule(train(result).run.rates, 1e-3, steps // 10)


def test_a_function_can_still_be_called_without_a_scheduler():
    code = f"""def fit(scheduler=None):
    EACH_BATCH
        if scheduler:
            scheduler.step()
{ADAM}schedule = optim.lr_scheduler.StepLR(optimizer, 1)
fit(schedule)"""
    result = patched("cosine-decay", code)
    assert_schedule(train(result).run.rates, 1e-3, 0)
    assert len(train([*result, "fit()"]).run.rates) == 60


def test_a_function_of_the_runs_share_is_not_rewritten_as_one_of_its_step():
    code = f"""def rate_at(share):
    return 1e-3 * min(1, (1 - share) / 0.25)
{ADAM}x, y = X, Y
for step in range(40):
    optimizer.param_groups[0]["lr"] = rate_at(step / 40)
    UPDATE"""
    assert_schedule(train(patched("fix-stuck-loss", code)).run.rates, 1e-3, 4)


def test_a_new_argument_joins_the_last_line_of_a_filled_call():
    code = "optimizer = optim.Adam(model.parameters(), eps=1e-8, amsgrad=True,\n    fused=None)\n"
    assert "fused=None, lr=0.01)" in patched("set-lr", f"{code}EACH_BATCH", lr=0.01)[1]


def test_a_guard_against_negative_rates_does_not_become_the_floor():
    code = f"""import math
{ADAM}factor = lambda step: max(0.0, 0.5 * (1 + math.cos(math.pi * step / 30)))
scheduler = optim.lr_scheduler.LambdaLR(optimizer, factor)
EACH_BATCH
        scheduler.step()"""
    assert_schedule(train(patched("cosine-decay", code)).run.rates, 1e-3, 0)
