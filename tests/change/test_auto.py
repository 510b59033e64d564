"""`auto` changes a rate or a warmup only on evidence."""

import pytest

from tests.harness.expectations import warmup_of
from tests.harness.running import train
from tests.harness.snippets import apply, patched, read

HUB = "from transformers import AutoModel\nmodel = AutoModel.from_pretrained('m')\n"
LORA = HUB + "import peft\nmodel = peft.get_peft_model(model, peft.LoraConfig())\n"
FROZEN = HUB + "for p in model.encoder.parameters():\n    p.requires_grad = False\n"
WARM_START = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(6, 3)
model = Net()
model.body.load_state_dict(torch.load("body.pt"))
"""
IMPORTED_PART = "from zoo import encoder\nmodel = nn.Sequential(encoder(), nn.Linear(8, 3))\n"


def run_with(rate, before="", optimizer="Adam"):
    return f"{before}optimizer = optim.{optimizer}(model.parameters(), lr={rate})\nEACH_BATCH"


@pytest.mark.parametrize(
    ("code", "rate"),
    [
        (run_with(2e-4), 3e-4),
        (run_with(1e-2), 1e-2),
        (run_with(0.1), 0.1),
        (run_with(3.0), 1e-3),
        (run_with(1e-5, optimizer="SGD"), 1e-5),
        (run_with(50, optimizer="SGD"), 0.1),
        (run_with(2e-5, HUB), 2e-5),
        (run_with(2e-2, HUB), 5e-5),
        (run_with(2e-2, FROZEN), 2e-2),
        (run_with(5e-3, LORA), 5e-3),
        (run_with(0.1, LORA), 2e-4),
        (run_with(4e-5, WARM_START), 4e-5),
        (run_with(4e-5, IMPORTED_PART), 4e-5),
        (run_with(4e-5, "from zoo import make\nmodel = make()\n"), 4e-5),
        (run_with(4e-5, "model = torch.load('whole.pt')\n"), 4e-5),
        (run_with(1e-5).replace("model.parameters()", "[X.requires_grad_()]"), 1e-5),
    ],
)
def test_the_automatic_rate(code, rate):
    assert read(patched("fix-stuck-loss", code)) == rate


def test_a_kept_rate_points_to_tune():
    outcome, _ = apply("fix-stuck-loss", run_with(1e-2))
    assert "nbpatch tune" in next(step.detail for step in outcome.steps if step.name == "lr")


def test_a_swept_rate_stays():
    code = """
    for rate in [1e-5, 1e-4]:
        optimizer = optim.Adam(model.parameters(), lr=rate)
        EACH_BATCH
    """
    runs = train(patched("fix-stuck-loss", code, run="all")).runs
    assert [max(run.rates) for run in runs] == pytest.approx([1e-5, 1e-4])


def warmed(ramp, before=""):
    return f"""{before}
optimizer = optim.Adam(model.parameters(), lr=1e-3)
ramp = {ramp}
scheduler = optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / ramp))
for epoch in range(10):
    for x, y in loader:
        UPDATE
        scheduler.step()
"""


UNKNOWN_SIZE = "loader = DataLoader(sorted(dataset, key=id), 4)"


@pytest.mark.parametrize(
    ("code", "steps"),
    [
        (warmed(5), 5),
        (warmed(20), 20),
        (warmed(60), 10),
        (warmed(4000), 10),
        (warmed(20, UNKNOWN_SIZE), 20),
        (warmed(1000, UNKNOWN_SIZE), 10),
        (warmed("int(0.05 * 10 * len(loader))", UNKNOWN_SIZE), 5),
        (warmed("9 * len(loader)", UNKNOWN_SIZE), 10),
    ],
)
def test_a_sound_warmup_stays_and_any_other_becomes_a_tenth(code, steps):
    assert warmup_of(train(patched("fix-stuck-loss", code)).run) == pytest.approx(steps, abs=1)


def test_a_new_warmup_follows_a_run_that_is_made_shorter():
    code = run_with(1e-3).replace(
        "EACH_BATCH",
        "EPOCHS = 900\nfor _ in range(EPOCHS):\n    for x, y in loader:\n        UPDATE",
    )
    shorter = [cell.replace("900", "4") for cell in patched("fix-stuck-loss", code)]
    assert warmup_of(train(shorter).run) == pytest.approx(4, abs=1)


@pytest.mark.parametrize(("decay", "warmup"), [("1 - step / 20_000", 300), ("1.0", 2000)])
def test_a_short_warmup_stays_only_where_it_was_fitted_to_the_runs_length(decay, warmup):
    code = f"""optimizer = optim.Adam(model.parameters(), lr=1e-3)
RAMP = 300
scheduler = optim.lr_scheduler.LambdaLR(
    optimizer, lambda step: (step + 1) / RAMP if step < RAMP else {decay}
)
x, y = X, Y
for step in range(20_000):
    UPDATE
    scheduler.step()"""
    assert read(patched("fix-stuck-loss", code), "warmup_steps") == warmup


def test_a_sound_warmup_in_epochs_keeps_its_share_of_the_run():
    code = """import transformers
optimizer = optim.Adam(model.parameters(), lr=1e-3)
EPOCHS = 20
RAMP = 3
scheduler = transformers.get_linear_schedule_with_warmup(optimizer, RAMP, EPOCHS)
for epoch in range(EPOCHS):
    for x, y in loader:
        UPDATE
    scheduler.step()"""
    result = patched("fix-stuck-loss", code)
    assert warmup_of(train(result).run) == pytest.approx(30, abs=1)
    assert "RAMP * len(loader)" in result[1]


@pytest.mark.parametrize(
    ("set_up", "rate"),
    [
        ("model[0].weight = nn.Parameter(torch.tensor(saved['first']))", 5e-5),
        ("model[0].weight.data = torch.from_numpy(saved['first'])", 5e-5),
        ("model[0].weight.data.copy_(saved['first'])", 5e-5),
        ("from zoo import load_weights_into\nload_weights_into(model, saved)", 5e-5),
        (
            "def fill(layer, new):\n    if layer.weight.shape != new.shape:\n"
            "        raise ValueError\n    layer.weight = nn.Parameter(torch.tensor(new))\n"
            "fill(model[0], saved['first'])",
            5e-5,
        ),
        ("model[0].weight = model[1].weight", 3e-4),
        ("model[0].weight.data = 0.02 * torch.randn(8, 6)", 3e-4),
    ],
)
def test_weights_that_are_filled_in_by_hand_are_no_fresh_start(set_up, rate):
    code = f"""import numpy as np
saved = np.load("weights.npz")
{set_up}
optimizer = optim.Adam(model.parameters(), lr=5e-5)
EACH_BATCH"""
    assert read(patched("fix-stuck-loss", code)) == rate


@pytest.mark.parametrize(("layer", "rate"), [("GCNConv(6, 3)", 3e-4), ("Net.load('big')", 5e-5)])
def test_the_layers_of_another_library_start_fresh_too(layer, rate):
    code = f"""import graphs.nn as gnn
model = nn.Sequential(gnn.{layer})
optimizer = optim.Adam(model.parameters(), lr=5e-5)
EACH_BATCH"""
    assert read(patched("fix-stuck-loss", code)) == rate


def trainer(options, data="rows"):
    return f"""TINY_BERT
args = hf.TrainingArguments("out", {options})
hf.Trainer(bert, args, train_dataset={data}).train()"""


@pytest.mark.parametrize(("keyword", "written"), [("evaluation", "200"), ("eval", "0.1")])
def test_a_fraction_is_no_warmup_in_a_notebook_for_transformers_4(keyword, written):
    code = trainer(f'max_steps=2000, warmup_steps=0.1, {keyword}_strategy="no"')
    assert f"warmup_steps={written}," in patched("fix-stuck-loss", code)[1]


@pytest.mark.parametrize(("window", "gets_warmup"), [(128, False), (1, True)])
def test_a_trainer_of_a_few_steps_gets_no_warmup_to_waste_them_on(window, gets_warmup):
    data = 'load_dataset("chats")["train"].select(range(100)).map(tokenize)'
    code = trainer(f"num_train_epochs=1, gradient_accumulation_steps={window}", data)
    result = patched("fix-stuck-loss", f"from datasets import load_dataset\n{code}")
    assert ("warmup_" in result[1]) == gets_warmup


def test_a_model_that_is_made_and_loaded_in_one_branch_keeps_its_rate():
    adam = "optimizer = optim.Adam(model.parameters(), lr={})\n"
    code = f"""import os
if os.path.exists("base.pt"):
    model = nn.Linear(6, 3)
    model.load_state_dict(torch.load("base.pt"))
else:
    model = None
{adam.format("5e-5")}EACH_BATCH"""
    assert read(patched("fix-stuck-loss", code)) == 5e-5


def test_a_hubs_model_without_its_weights_is_new():
    adam = "optimizer = optim.Adam(model.parameters(), lr={})\n"
    code = 'model = torch.hub.load("pytorch/vision", "resnet18", pretrained=False)\n'
    assert read(patched("fix-stuck-loss", code + adam.format("0.01") + "EACH_BATCH")) == 0.01
