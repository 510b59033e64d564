"""The `set` step: `auto`, bounds, warnings, spelling, and the settings beside the core ones."""

import pytest
from pytest import approx

from tests.harness.expectations import assert_schedule, warmup_of
from tests.harness.running import train
from tests.harness.snippets import apply, becomes, cells, patched, read, refused

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\nEACH_BATCH"
SLOW = ADAM.replace("1e-3", "2e-4")
CLIPPED = """
    optimizer = optim.Adam(model.parameters())
    for x, y in loader:
        F.cross_entropy(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), {})
        optimizer.step()
"""
DISTILLED = """
    from transformers import AutoModel
    teacher = AutoModel.from_pretrained("bert-base-uncased")
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for step in range(100):
        with torch.no_grad():
            target = teacher(X)
        F.mse_loss(model(X), target).backward()
        optimizer.step()
"""


def step_named(outcome, name):
    return next(step for step in outcome.steps if step.name == name)


@pytest.mark.parametrize(
    "before",
    [
        "",
        "from transformers import AutoTokenizer\nAutoTokenizer.from_pretrained('gpt2')",
        "import transformers as hf\nmodel = hf.GPT2Model(hf.AutoConfig.from_pretrained('gpt2'))",
        "from torchvision import models\nmodel = models.resnet18(weights=None)",
        "import timm\nmodel = timm.create_model('resnet18', pretrained=False)",
    ],
)
def test_auto_rate_is_3e_4_for_adam_from_scratch(before):
    assert read(patched("fix-stuck-loss", f"{before}\n{SLOW}")) == 3e-4


def test_a_pretrained_teacher_does_not_hold_the_students_rate():
    assert (
        read(
            patched(
                "fix-stuck-loss",
                DISTILLED.replace("1e-3", "1e-5"),
            )
        )
        == 3e-4
    )


@pytest.mark.parametrize(
    "before",
    [
        "from transformers import AutoModel\nmodel = AutoModel.from_pretrained('gpt2').to('cpu')",
        "from torchvision import models\nmodel = models.resnet18(pretrained=True)",
        "from torchvision import models\nmodel = models.resnet18(weights='DEFAULT')",
        "import timm\nclass CFG: pre = True\nmodel = timm.create_model('a', pretrained=CFG.pre)",
        "model = torch.hub.load('facebookresearch/dinov2', 'dinov2_vits14')",
        "model.load_state_dict(torch.load('pretrained.pt'))",
        "import timm\nclass Net(nn.Module):\n  def __init__(self):\n"
        "    self.body = timm.create_model('a', True)\nmodel = Net()",
    ],
)
def test_auto_rate_spares_pretrained_weights(before):
    outcome, result = apply("fix-stuck-loss", f"{before}\n{SLOW}")
    assert (outcome.status, read(result)) == ("changed", 2e-4)
    assert "loads saved weights" in step_named(outcome, "lr").detail


@pytest.mark.parametrize(
    ("library", "optimizer", "automatic"),
    [
        ("torch", "optim.SGD(model.parameters(), 0.01)", 1e-5),
        ("torch", "optim.Muon(model.parameters(), 0.01)", 1e-5),
        ("mup", "mup.MuAdamW(model.parameters(), lr=0.01)", 1e-5),
        ("bitsandbytes as bnb", "bnb.optim.PagedAdamW8bit(model.parameters(), 0.01)", 3e-4),
        ("timm.optim", "timm.optim.create_optimizer_v2(model, 'adamw', 0.01)", 3e-4),
        ("timm.optim", "timm.optim.create_optimizer_v2(model, opt='sgd', lr=0.01)", 1e-5),
    ],
)
def test_a_given_rate_applies_to_any_optimizer_and_auto_only_to_adam(library, optimizer, automatic):
    code = f"import {library}\noptimizer = {optimizer}\nEACH_BATCH"
    assert read(code) == 0.01
    assert read(patched("fix-stuck-loss", code.replace("0.01", "1e-5"))) == automatic
    becomes("set-lr", code, code.replace("0.01", "2e-2"), lr="2e-2")


@pytest.mark.parametrize(("rate", "warned"), [("4e-3", False), ("6e-3", True), ("1e-4", True)])
def test_a_change_by_more_than_five_times_gets_a_warning(rate, warned):
    assert bool(apply("set-lr", ADAM, lr=rate)[0].warnings) == warned


@pytest.mark.parametrize("spelling", ["3e-4", "0.0003", "3.0E-04", ".0003"])
def test_a_number_is_written_as_the_user_spelled_it(spelling):
    becomes("set-lr", ADAM, ADAM.replace("1e-3", spelling), lr=spelling)


def test_an_equal_number_is_not_respelled():
    assert apply("set-lr", ADAM, lr="0.001")[0].status == "unchanged"


@pytest.mark.parametrize(("epochs", "warmup"), [(3, 3), (500, 500), (5000, 2000)])
def test_auto_warmup_is_2000_or_a_tenth_of_the_run(epochs, warmup):
    code = [cell.replace("range(3)", f"range({epochs})") for cell in cells(ADAM)]
    assert read(patched("warmup", code), "warmup_steps") == warmup


def test_auto_warmup_is_worked_out_in_the_notebook_if_the_datas_size_is_unknown():
    code = "loader = DataLoader(eval('dataset'), 2)\n" + ADAM
    assert warmup_of(train(patched("fix-stuck-loss", code)).run) == approx(6, abs=1)


@pytest.mark.parametrize("recipe", ["warmup", "fix-stuck-loss"])
@pytest.mark.parametrize("steps", [30, 2000])
def test_a_warmup_as_long_as_the_run_is_refused(recipe, steps):
    refused(recipe, ADAM, "as long as the run", warmup_steps=steps)


def test_a_warmup_longer_than_a_given_total_is_refused():
    refused("fix-stuck-loss", ADAM, "warmup", warmup_steps=12, total_steps=10)


@pytest.mark.parametrize(
    "order", [("warmup", "cosine-decay"), ("cosine-decay", "warmup"), ("linear-decay", "warmup")]
)
def test_recipes_applied_one_after_another_make_one_schedule(order):
    code = ADAM
    for recipe in order:
        code = patched(recipe, code)
    shape, floor = ("linear", 0) if "linear-decay" in order else ("cosine", 0.1)
    assert_schedule(train(code).run.rates, 1e-3, 3, floor, shape)
    assert "\n".join(code).count("scheduler.step()") == 1


def test_a_patched_notebook_takes_new_values():
    first = patched("fix-stuck-loss", ADAM)
    second = patched("fix-stuck-loss", first, lr=0.002, warmup_steps=9, min_lr_ratio=0.3)
    assert_schedule(train(second).run.rates, 0.002, 9, 0.3)
    assert second[1].count("\n") == first[1].count("\n")
    assert warmup_of(train(patched("warmup", second, warmup_steps=0)).run) == 0


@pytest.mark.parametrize(("old", "new"), [("0.5", "0.5"), ("1.0", "1.0"), ("5", "1.0")])
def test_a_bound_changes_only_what_is_outside_it(old, new):
    becomes("require-clipping", CLIPPED.format(old), CLIPPED.format(new))


def test_a_missing_setting_is_outside_a_bound():
    assert read(patched("require-clipping", ADAM), "max_grad_norm") == 1.0
    assert read(patched("require-warmup", ADAM), "warmup_steps") == 3


def test_a_bound_on_an_unknown_value_is_refused():
    refused("require-clipping", CLIPPED.format("float(input())"), "cannot tell")


def test_without_cross_entropy_smoothing_can_be_removed_and_not_added():
    outcome, _ = apply("label-smoothing", DISTILLED)
    assert outcome.status == "unchanged"
    assert "cross-entropy" in outcome.steps[0].detail
    refused("label-smoothing", DISTILLED, "cross-entropy", label_smoothing=0.1)


def test_smoothing_written_by_hand_is_not_passed_off_as_removed():
    code = """
        def smoothed(logits, target, smoothing=0.1):
            logs = F.log_softmax(logits, -1)
            return (1 - smoothing) * F.nll_loss(logs, target) - smoothing * logs.mean()
        optimizer = optim.Adam(model.parameters())
        for x, y in loader:
            smoothed(model(x), y).backward()
            optimizer.step()
    """
    assert read(code, "label_smoothing") == 0.1


@pytest.mark.parametrize(
    "written", ["", ", weight_decay=1e-3", ", 1e-3, (0.9, 0.999), 1e-8, 0.1", ", betas=[0.5, 0.9]"]
)
def test_weight_decay_and_betas(written):
    code = f"optimizer = optim.AdamW(model.parameters(){written})\nEACH_BATCH"
    run = train(patched("set: {weight_decay: 0.05, betas: [0.8, 0.95]}", code)).run
    assert (run.option("weight_decay"), tuple(*run.option("betas"))) == ([0.05], (0.8, 0.95))
    assert set(run.rates) == {1e-3}


def test_a_group_exempt_from_weight_decay_stays_exempt():
    code = """
        groups = [{"params": model[0].parameters()}]
        groups.append({"params": model[1].parameters(), "weight_decay": 0.0})
        optimizer = optim.AdamW(groups)
        EACH_BATCH
    """
    assert train(patched("set: {weight_decay: 0.2}", code)).run.option("weight_decay") == [0.2, 0]


def test_betas_are_refused_for_an_optimizer_that_has_none():
    refused("set: {betas: [0.8, 0.9]}", ADAM.replace("Adam", "SGD"), "betas")


def test_batch_size_accumulation_and_epochs_carry_everything_that_depends_on_them():
    code = """
        BATCH, ACCUM, EPOCHS = 4, 2, 3
        loader = DataLoader(dataset, batch_size=BATCH)
        optimizer = optim.Adam(model.parameters())
        total = EPOCHS * len(loader) // ACCUM
        scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, total)
        for epoch in range(1, EPOCHS + 1):
            for i, (x, y) in enumerate(loader):
                (F.cross_entropy(model(x.view(BATCH, -1)), y) / ACCUM).backward()
                if (i + 1) % ACCUM == 0:
                    optimizer.step()
                    scheduler.step()
    """
    recipe = "set: {batch_size: 2, accumulation: 5, epochs: 6}"
    becomes(recipe, code, code.replace("4, 2, 3", "2, 5, 6"))


def test_accumulation_written_twice_changes_in_both_places():
    code = """
        optimizer = optim.Adam(model.parameters())
        for i, (x, y) in enumerate(loader):
            (F.cross_entropy(model(x), y) / 2).backward()
            if (i + 1) % 2 == 0:
                optimizer.step()
    """
    becomes("set: {accumulation: 5}", code, code.replace("2", "5"))


def test_epochs_counted_from_one():
    code = [cell.replace("range(3)", "range(1, 4)") for cell in cells(ADAM)]
    assert read(code, "epochs") == 3
    assert len(train(patched("set: {epochs: 2}", code)).run.updates) == 20


def test_a_colab_slider_keeps_its_annotation_and_warns_past_its_range():
    form = 'rate = 0.01 #@param {type:"slider", min:0.005, max:0.02, step:0.001}\n'
    code = form + ADAM.replace("1e-3", "rate")
    assert not apply("set-lr", code, lr=0.015)[0].warnings
    outcome, result = apply("set-lr", code, lr=0.03)
    assert result == cells(code.replace("0.01 ", "0.03 "))
    assert "slider" in outcome.warnings[0]


def test_a_trainer_reports_a_given_total_as_unused():
    code = "TINY_BERT\nhf.Trainer(bert, hf.TrainingArguments('out'), train_dataset=rows).train()"
    outcome, result = apply("cosine-decay", code, total_steps=777)
    assert "777" not in result[1]
    assert "unused" in " ".join([*outcome.warnings, *(step.detail for step in outcome.steps)])


@pytest.mark.parametrize(
    ("library", "arguments", "trainer"),
    [("transformers", "TrainingArguments", "Trainer"), ("trl", "SFTConfig", "SFTTrainer")],
)
def test_a_trainers_warmup_ratio_goes_when_its_warmup_is_set(library, arguments, trainer):
    code = f"""
        from {library} import {arguments}, {trainer}
        args = {arguments}("out", warmup_ratio=0.1, label_smoothing_factor=0.1)
        {trainer}(model, args=args, train_dataset=corpus).train()
    """
    result = patched("fix-stuck-loss", code, warmup_steps=50)
    assert "warmup_ratio" not in result[1]
    assert (read(result, "warmup_steps"), read(result, "label_smoothing")) == (50, "absent")
