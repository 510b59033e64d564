"""What new code counts on is checked: the patch is right either way, or it is refused."""

import json
from pathlib import Path
from textwrap import indent

import pytest

from nbpatch.recipe.model import PRECONDITIONS
from nbpatch.training.preconditions import RUN_CONDITIONS
from tests.harness.patching import applied, patched, refused
from tests.harness.running import execute
from tests.library.programs import OPTIMIZER, SETUP, TOP_LEVEL, program

PLAIN = program(TOP_LEVEL)
IN_BATCH = " " * 8


def test_the_format_and_the_checks_list_the_same_conditions():
    assert list(PRECONDITIONS) == list(RUN_CONDITIONS)


@pytest.mark.parametrize(
    ("recipe", "code", "words"),
    [
        ("log-metrics", "max = 0\n" + PLAIN, "built-in max"),
        ("fix-stuck-loss", "max = 0\n" + PLAIN, "built-in max"),
        ("log-metrics", PLAIN + "    for open in [1]: pass\n", "built-in open"),
        ("log-metrics", PLAIN + 'done = open("metrics.jsonl")', "uses that file itself"),
        ("log-metrics", PLAIN.replace("backward()", "backward(torch.ones(()))"), "one number"),
        ("ema", PLAIN.replace("nn.Linear(6, 8)", "nn.LazyLinear(8)"), "lazy layer"),
        (
            "ema",
            PLAIN.replace("nn.Linear(6, 8)", "nn.utils.weight_norm(nn.Linear(6, 8))"),
            "deepcopy",
        ),
        ("ema", ["!pip install torch==1.13.1", PLAIN], "torch 2.1 or later"),
        ("no-decay-groups", PLAIN + "(only,) = optimizer.param_groups", "their number"),
        ("no-decay-groups", PLAIN.replace("nn.Linear(6, 8)", "nn.LazyLinear(8)"), "lazy layer"),
        ("tf32", PLAIN + "torch.backends.cuda.matmul.allow_tf32 = FAST", "its own switch"),
    ],
    ids=lambda value: value if len(str(value)) < 30 else "",
)
def test_what_would_not_hold_is_refused(recipe, code, words):
    refused(recipe, code, words)


def test_a_name_in_another_function_rebinds_no_built_in():
    assert patched("log-metrics", "def clamp(x, max):\n    return x\n" + PLAIN)


def test_a_teams_step_is_checked_only_when_it_edits():
    step = {"assign": {"EPOCHS": 5}, "requires": {"version": "torch>=2.4"}}
    refused(step, ["!pip install torch==2.0", PLAIN], "torch 2.4 or later")
    done = ["!pip install torch==2.0", PLAIN.replace("EPOCHS = 3", "EPOCHS = 5")]
    assert applied(step, done)[0].status == "unchanged"


def test_a_lazy_model_that_has_seen_a_batch_is_averaged():
    code = program(TOP_LEVEL, "model(inputs)").replace("nn.Linear(6, 8)", "nn.LazyLinear(8)")
    assert execute(patched("ema", code))["ema_model"].n_averaged == 30


def test_the_average_outlives_an_optimizer_that_is_made_anew():
    code = f"{SETUP}for stage in range(2):\n{indent(OPTIMIZER + TOP_LEVEL, '    ')}"
    assert execute(patched("ema", code))["ema_model"].n_averaged == 60


def test_a_loss_that_has_become_a_number_is_logged():
    code = PLAIN.replace("loss.backward()", f"loss.backward()\n{IN_BATCH}loss = loss.item()")
    ran = execute(patched("log-metrics", code))
    last = json.loads(Path("metrics.jsonl").read_text().splitlines()[-1])
    assert last["loss"] == pytest.approx(ran["loss"])


@pytest.mark.parametrize(
    "use",
    [
        "bank[torch.arange(4)] = out.detach()",
        "bank[torch.arange(1)] = out.detach()[:1]",
        "numpy.array(out.detach())",
        "probe(out.detach())",
    ],
)
def test_an_output_that_leaves_the_autocast_is_widened(use):
    setup = "import numpy\nbank, probe = torch.zeros(4, 2), nn.Linear(2, 2)"
    forward = f"out = model(x)\n{IN_BATCH}loss = F.cross_entropy(out, y)"
    loop = TOP_LEVEL.replace("loss = F.cross_entropy(model(x), y)", forward) + f"{IN_BATCH}{use}\n"
    assert len(execute(patched("mixed-precision", program(loop, setup))).updates) == 30


SWITCHED = """import torch, transformers, lightning
gpu = torch.cuda.is_available()
"""
ARGUMENTS = 'transformers.Trainer(net, transformers.TrainingArguments("o", {})).train()'
FIT = "lightning.Trainer(max_epochs=1, {}).fit(net)"


@pytest.mark.parametrize(
    ("call", "before", "after"),
    [
        (ARGUMENTS, "bf16=gpu", "bf16=gpu"),
        (ARGUMENTS, "fp16=gpu", "fp16=False, bf16=gpu"),
        (FIT, "precision=16 if gpu else 32", 'precision="bf16-mixed" if gpu else 32'),
    ],
)
def test_a_switch_for_the_hardware_stays(call, before, after):
    assert call.format(after) in applied("mixed-precision", SWITCHED + call.format(before))[1]


def test_tf32_uses_the_switch_that_the_notebook_does():
    switch = 'torch.backends.cuda.matmul.fp32_precision = "{}"'
    assert patched("tf32", PLAIN + switch.format("ieee")) == PLAIN.lstrip() + switch.format("tf32")


LONG = PLAIN.replace("EPOCHS = 3", "EPOCHS = 9\nscores = []")


def test_early_stopping_watches_a_likelihood_rise():
    code = LONG + "    likelihood = -F.cross_entropy(model(inputs), labels).item()\n"
    assert "if -likelihood < best_metric" in patched("early-stopping", code).replace(
        "(-likelihood)", "-likelihood"
    )


def test_a_plot_against_the_epochs_survives_an_early_stop():
    measure = (
        "    score = F.cross_entropy(model(inputs), 1 - labels).item()\n    scores.append(score)\n"
    )
    table = "import numpy\nfit = numpy.polyfit(range(1, EPOCHS + 1), scores, 1)"
    ran = execute(patched("early-stopping", LONG + measure + table))
    assert len(ran["scores"]) < 9 and len(ran["fit"]) == 2


def test_a_patience_that_outlasts_the_run_is_named():
    code = PLAIN + "    score = F.cross_entropy(model(inputs), labels).item()\n"
    assert "cannot end a run of 3 epochs" in applied("early-stopping", code)[0].warnings[0]


def test_a_trainer_that_evaluates_by_steps_goes_on_doing_so():
    arguments = 'transformers.TrainingArguments("o", eval_strategy="steps", eval_steps=30)'
    code = f"{SWITCHED}transformers.Trainer(net, {arguments}, eval_dataset=dev).train()"
    result = patched("early-stopping", code)
    assert "save_steps=30" in result and "epoch" not in result


def test_what_only_fed_an_unused_name_is_reported_too():
    step = {"rewrite": {"find": "f(steps)", "replace": "f(1)"}}
    outcome, _ = applied(step, ["share = 0.1\nsteps = int(\n    share * 50\n)", "f(steps)"])
    assert [note.message.split()[0] for note in outcome.notes] == ["steps", "share"]


def test_a_trainer_that_would_never_save_in_time_is_named():
    code = SWITCHED + ARGUMENTS.format("max_steps=90, save_steps=200")
    outcome, result = applied("checkpoint-resume", code)
    assert "Lower save_steps" in outcome.warnings[0]
    assert result.count('"o/example"') == 2
