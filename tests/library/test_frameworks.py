"""The recipes through a framework's own options."""

import json
import re
from pathlib import Path

import pytest
import torch

from tests.harness.expectations import assert_clipped, assert_schedule
from tests.harness.patching import patched, refused
from tests.harness.recording import weights
from tests.harness.running import execute
from tests.library.programs import LIGHTNING, TRAINER, program

ACCELERATE = program(
    """
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for epoch in range(EPOCHS):
    for x, y in loader:
        with accelerator.accumulate(model):
            loss = F.cross_entropy(model(x), y)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
"""
)
pytestmark = pytest.mark.usefixtures("fresh_frameworks")
both = pytest.mark.parametrize("code", [TRAINER, LIGHTNING], ids=["transformers", "lightning"])


@both
def test_mixed_precision(code):
    assert execute(patched("mixed-precision", code))["types"] == {torch.bfloat16}


@pytest.mark.parametrize(
    ("code", "steps"),
    [(TRAINER, 12), (LIGHTNING, 18), (ACCELERATE, 9)],
    ids=["transformers", "lightning", "accelerate"],
)
def test_accumulation(code, steps):
    assert len(execute(patched("grad-accumulation", code)).updates) == steps


@pytest.mark.parametrize(
    ("code", "steps"), [(TRAINER, 5), (LIGHTNING, 10)], ids=["transformers", "lightning"]
)
def test_early_stopping(code, steps):
    assert len(execute(patched("early-stopping", code, patience=1)).updates) == 2 * steps


@pytest.mark.parametrize(
    ("code", "steps"), [(TRAINER, 5), (LIGHTNING, 10)], ids=["transformers", "lightning"]
)
def test_a_second_run_takes_only_the_epochs_that_are_left(code, steps):
    code = patched("checkpoint-resume", code)
    assert len(execute(code.replace("epochs=6", "epochs=4")).updates) == 4 * steps
    assert len(execute(code).updates) == 2 * steps


@pytest.mark.parametrize("arm", [True, False])
@both
def test_a_trainer_that_is_made_in_each_arm_of_a_branch(code, arm):
    made = re.search(r"(?m)^trainer = .*", code)[0]
    code = code.replace(made, f"if ARM:\n    {made}\nelse:\n    {made}")
    ran = execute(patched("fix-stuck-loss", code, run="all", lr=0.01, warmup_steps=4), ARM=arm)
    assert_schedule(ran.run.rates, 0.01, 4)
    assert_clipped(ran.runs, 1.0)


def test_lightning_resumes_from_its_last_epoch_beside_a_checkpoint_of_the_best():
    best = 'callbacks=[L.pytorch.callbacks.ModelCheckpoint(monitor="val_loss")], max_epochs=3'
    code = patched("checkpoint-resume", LIGHTNING.replace("max_epochs=6", best))
    assert [len(execute(code).runs) for _ in range(2)] == [1, 0]


def test_lightning_resumes_with_hyperparameters_of_any_kind():
    code = LIGHTNING.replace("self.net = model", "self.net = model; self.save_hyperparameters()")
    assert "weights_only=False" in patched("checkpoint-resume", code)


def test_the_trainer_takes_the_seed():
    assert execute(patched("set-seed", TRAINER, seed=5))["trainer"].args.seed == 5


def test_the_trainers_log_is_written():
    execute(patched("log-metrics", TRAINER))
    entries = [json.loads(line) for line in Path("metrics.jsonl").read_text().splitlines()]
    assert [entry["step"] for entry in entries if "loss" in entry] == [5, 10, 15, 20, 25, 30]


def test_lightning_ends_with_the_average():
    ran = execute(patched("ema", LIGHTNING, decay=0.5))
    assert not torch.equal(weights(ran["model"]), ran.updates[-1].weights)
    assert torch.dist(weights(ran["model"]), ran.updates[-1].weights) < 0.5


def test_lightning_takes_parameter_groups():
    ran = execute(patched("split-lr", patched("no-decay-groups", LIGHTNING)))
    groups = ran["trainer"].optimizers[0].param_groups
    found = [(len(group["params"]), group["lr"], group["weight_decay"]) for group in groups]
    assert found == [(1, 0.05, 0.01), (1, 0.5, 0.01), (3, 0.05, 0.0), (1, 0.5, 0.0)]


def test_callbacks_are_added_to_those_there():
    code = patched("early-stopping", patched("ema", LIGHTNING))
    assert "EMAWeightAveraging(decay=0.999),EarlyStopping(" in "".join(code.split())
    assert patched("early-stopping", code, patience=5) == code.replace("patience=3", "patience=5")


def test_accelerate_steps_count_only_when_the_gradients_are_in():
    ran = execute(patched("log-metrics", patched("ema", ACCELERATE)))
    lines = Path("metrics.jsonl").read_text().splitlines()
    assert ran["ema_model"].n_averaged == len(lines) == len(ran.updates) == 15


@pytest.mark.parametrize(
    ("code", "recipe", "words"),
    [
        (TRAINER.replace(", eval_dataset=dev", ""), "early-stopping", "has no eval_dataset"),
        (TRAINER.replace("use_cpu", "save_only_model=True, use_cpu"), "checkpoint-resume", "only"),
        (TRAINER, "split-lr", "the trainer makes the optimizer"),
        (LIGHTNING.replace('"val_loss"', '"dev"'), "early-stopping", "It logs dev"),
    ],
    ids=lambda value: value[:24].strip(),
)
def test_what_a_framework_cannot_do_is_refused(code, recipe, words):
    refused(recipe, code, words)
