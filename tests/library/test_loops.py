"""Each recipe's effect on hand-written loops, seen by running them."""

import json
from pathlib import Path

import pytest
import torch

from tests.harness.patching import patched, refused, settings
from tests.harness.recording import weights
from tests.harness.running import execute
from tests.library.programs import LOOPS, PLAIN_LOOPS, SETUP, STEPS, TOP_LEVEL, program

each_loop = pytest.mark.parametrize("loop", LOOPS)
each_plain_loop = pytest.mark.parametrize("loop", PLAIN_LOOPS)

POISON = """
passes = []
def poison(gradient):
    passes.append(1)
    return gradient * float("nan") if len(passes) in POISONED else gradient
model[3].bias.register_hook(poison)
"""


@each_loop
def test_a_planted_nan_is_skipped_and_named(loop, capsys):
    code = patched("guard-non-finite", program(LOOPS[loop], POISON))
    capsys.readouterr()
    ran = execute(code, POISONED=[5])
    assert weights(ran["model"]).isfinite().all()
    assert capsys.readouterr().out == "Skipping a step: non-finite gradients in ['3.bias']\n"
    moved = {tuple(update.weights.tolist()) for update in ran.updates}
    assert len(moved) == STEPS[loop] - 1


def test_the_planted_nan_ruins_a_run_with_no_guard():
    assert weights(execute(program(TOP_LEVEL, POISON), POISONED=[5])["model"]).isnan().any()


def test_the_guard_stops_the_run_past_its_budget():
    code = patched("guard-non-finite", program(TOP_LEVEL, POISON), max_skipped=2)
    assert len(execute(code, POISONED=[3, 4, 6, 7]).updates) == 30
    with pytest.raises(FloatingPointError, match=r"3\.bias"):
        execute(code, POISONED=[3, 4, 5])


def test_another_value_updates_a_recipes_own_code():
    once = patched("guard-non-finite", program(TOP_LEVEL))
    twice = patched("guard-non-finite", once, max_skipped=3)
    assert twice == once.replace("max_skipped=10", "max_skipped=3")


@each_loop
def test_the_average_follows_every_step(loop):
    ran = execute(patched("ema", program(LOOPS[loop]), decay=0.9))
    average, *later = (update.weights for update in ran.updates)
    for vector in later:
        average = 0.9 * average + 0.1 * vector
    assert len(later) + 1 == STEPS[loop]
    torch.testing.assert_close(weights(ran["ema_model"]), average)


@each_loop
def test_each_step_is_logged(loop):
    ran = execute(patched("log-metrics", program(LOOPS[loop]), path='a "b".jsonl'))
    entries = [json.loads(line) for line in Path('a "b".jsonl').read_text().splitlines()]
    assert [entry["step"] for entry in entries] == list(range(1, STEPS[loop] + 1))
    assert [[entry["lr"]] for entry in entries] == [each.rates for each in ran.updates]
    start = execute(SETUP)
    rows = slice(8, 12) if loop == "scaled windows" else slice(4)
    first = start["F"].cross_entropy(start["model"](start["inputs"][rows]), start["labels"][rows])
    assert entries[0]["loss"] == pytest.approx(first.item())


VALIDATED = """
def evaluate():
    total = 0.0
    for x, y in loader:
        total += F.cross_entropy(model(x), 1 - y).item()
    return total / len(loader), 0.5

for epoch in range(20):
    running = 0.0
    for x, y in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        running += loss.item()
    val_loss = running / len(loader)
    score, accuracy = evaluate()
    perplexity = math.exp(score)
    history.append(score)
"""


def test_a_run_stops_once_its_validation_loss_has_stalled():
    code = patched("early-stopping", program(VALIDATED), patience=2)
    history = execute(code, history=[])["history"]
    assert history.index(min(history)) == len(history) - 3 < 17
    assert "min(best_metric, score)" in code


def test_a_run_stops_on_the_metric_that_is_given():
    code = patched("early-stopping", program(VALIDATED), metric="-accuracy")
    assert len(execute(code, history=[])["history"]) == 4


def test_two_evaluations_leave_the_choice_to_the_user():
    code = program(VALIDATED + "    other, _ = evaluate()\n")
    refused("early-stopping", code, "score and other could each be it")


@each_plain_loop
@pytest.mark.parametrize("schedule", [None, "linear-decay", "cosine-decay"])
@pytest.mark.parametrize("comes_first", [True, pytest.param(False, marks=pytest.mark.matrix)])
def test_accumulation_matches_the_large_batch(loop, schedule, comes_first):
    small = program(LOOPS[loop])
    large = small.replace("BATCH = 4", "BATCH = 16")  # 40 examples: 16, 16 and 8
    recipes = [recipe for recipe in ("grad-accumulation", schedule) if recipe]
    for recipe in recipes if comes_first else reversed(recipes):
        small = patched(recipe, small)
    large = patched(schedule, large) if schedule else large
    accumulated, whole = execute(small), execute(large)
    assert accumulated.run.rates == whole.run.rates
    torch.testing.assert_close(
        weights(accumulated["model"]), weights(whole["model"]), atol=1e-4, rtol=0
    )
    assert settings(small) == settings(large) | {"accumulation": 4, "batch_size": 4}


PHASES = """
loaders = {"train": loader, "val": DataLoader(TensorDataset(inputs, labels), batch_size=20)}
for epoch in range(EPOCHS):
    for phase in ["train", "val"]:
        for x, y in loaders[phase]:
            optimizer.zero_grad()
            with torch.set_grad_enabled(phase == "train"):
                loss = F.cross_entropy(model(x), y)
                if phase == "train":
                    loss.backward()
                    optimizer.step()
"""


def test_a_loop_over_phases_accumulates_as_a_plain_one_does():
    runs = [execute(patched("grad-accumulation", program(loop))) for loop in (PHASES, TOP_LEVEL)]
    assert torch.equal(*(weights(ran["model"]) for ran in runs))


@pytest.mark.parametrize("recipe", ["checkpoint-resume", "ema", "log-metrics", "mixed-precision"])
def test_a_loop_over_phases_takes_each_addition_once(recipe):
    assert len(execute(patched(recipe, program(PHASES))).updates) == 30


def test_what_follows_an_early_exit_is_part_of_the_step():
    guard = "if loss.isnan():\n            break\n        optimizer.step()"
    code = program(TOP_LEVEL.replace("optimizer.step()", guard))
    assert len(execute(patched("grad-accumulation", code)).updates) == 9


@pytest.mark.parametrize(
    "scheduler",
    [
        "OneCycleLR(optimizer, 0.1, epochs=EPOCHS, steps_per_epoch=len(loader))",
        "OneCycleLR(optimizer, 0.1, total_steps=EPOCHS * len(loader))",
        "CosineAnnealingLR(optimizer, EPOCHS * len(loader))",
        "CosineAnnealingLR(optimizer, T_max=30)",
    ],
)
def test_a_schedule_still_ends_with_the_run(scheduler):
    loop = TOP_LEVEL + "        scheduler.step()\n"
    code = program(loop, f"scheduler = torch.optim.lr_scheduler.{scheduler}")
    ran = execute(patched("grad-accumulation", code))
    schedule = ran["scheduler"]
    assert len(ran.updates) == 9 == getattr(schedule, "T_max", None) or schedule.total_steps == 9
    assert schedule.last_epoch == 9


WATCH = "types = set()\nmodel.register_forward_hook(lambda _, __, out: types.add(out.dtype))"


@each_loop
@pytest.mark.parametrize(("name", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_the_forward_pass_runs_in_half_precision(loop, name, dtype):
    code = patched("mixed-precision", program(LOOPS[loop], WATCH), precision=name)
    ran = execute(code)
    assert ran["types"] == {dtype}
    assert weights(ran["model"]).dtype == torch.float32
    assert ran["F"].cross_entropy(ran["model"](ran["inputs"]), ran["labels"]) < 0.4
    assert settings(code)["precision"] == name
    assert code.count("GradScaler") == (name == "fp16" or loop == "scaled windows")


def test_gradients_are_unscaled_before_they_are_clipped():
    clip = (
        "norms.append(nn.utils.clip_grad_norm_(model.parameters(), 1.0))\n        optimizer.step()"
    )
    code = program(TOP_LEVEL.replace("optimizer.step()", clip))
    scaled = execute(patched("mixed-precision", code, precision="fp16"), norms=[])["norms"]
    first = next(norm for norm in scaled if norm.isfinite())
    assert 0.2 < first / execute(code, norms=[])["norms"][0] < 5


def test_outputs_still_reach_numpy():
    loop = TOP_LEVEL.replace(
        "loss = F.cross_entropy(model(x), y)",
        "out = model(x)\n        loss = F.cross_entropy(out, y)",
    )
    loop += "        seen = out.detach().numpy(), out.argmax(1).numpy()\n"
    seen = execute(patched("mixed-precision", program(loop)))["seen"]
    assert [array.dtype.name for array in seen] == ["float32", "int64"]


def test_a_loss_that_autocast_rejects_is_refused():
    loop = TOP_LEVEL.replace("cross_entropy", "binary_cross_entropy")
    refused("mixed-precision", program(loop), "BCEWithLogitsLoss")


@each_loop
def test_the_rate_falls_in_a_straight_line(loop):
    rates = execute(patched("linear-decay", program(LOOPS[loop]))).run.rates
    drops = torch.tensor(rates).diff()
    assert rates[0] == 0.05 > 5 * rates[-1]
    torch.testing.assert_close(drops, drops[:1].expand_as(drops))


def test_a_seeded_run_repeats():
    draws = "import random\nimport numpy as np\ndraws = random.random(), np.random.rand()\n"
    code = draws + program(TOP_LEVEL).replace("torch.manual_seed(0)\n", "")

    def outcome(source):
        ran = execute(source)
        return [*ran["draws"], weights(ran["model"]).sum().item()]

    seeded = patched("set-seed", code)
    assert outcome(seeded) == outcome(seeded)
    assert not set(outcome(seeded)) & set(outcome(patched("set-seed", seeded, seed=1)))


def test_a_package_that_is_imported_late_is_seeded_there():
    code = patched("set-seed", program(TOP_LEVEL, "import random\ndraw = random.random()"))
    assert execute(code)["draw"] == execute(code)["draw"]


def test_a_seed_that_comes_after_the_model_is_not_enough():
    code = program(TOP_LEVEL, "torch.manual_seed(1)").replace("torch.manual_seed(0)\n", "")
    seeded = patched("set-seed", code)
    assert torch.equal(*(weights(execute(seeded)["model"]) for _ in range(2)))


@pytest.mark.parametrize("before", ["", "torch.backends.cuda.matmul.allow_tf32 = False"])
def test_tf32_is_on_while_the_model_trains(before):
    torch.backends.cuda.matmul.allow_tf32 = False
    loop = TOP_LEVEL + "        is_on = torch.backends.cuda.matmul.allow_tf32\n"
    assert execute(patched("tf32", program(loop, before)))["is_on"]
