"""accelerate on two processes, with gloo on the loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.expectations import assert_schedule
from tests.harness.patching import applied, patched, refused
from tests.library.programs import OPTIMIZER, SETUP

HEAD = f"""{SETUP.replace("EPOCHS = 3", "EPOCHS = 8")}{OPTIMIZER}
from accelerate import Accelerator
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, StepLR
"""
MAKE = "accelerator = Accelerator(cpu=True)\nprint(accelerator.num_processes)\n"
PREPARE = "model, optimizer, loader = accelerator.prepare(model, optimizer, loader)\n"
PREPARE_ALL = PREPARE.replace("loader", "loader, scheduler")
LOOP = """
for epoch in range(EPOCHS):
    for x, y in loader:
        accelerator.backward(F.cross_entropy(model(x), y))
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
"""
BARE_LOOP = LOOP.replace("        scheduler.step()\n", "")
BY_STEPS = LOOP.replace("epoch in range(EPOCHS):\n    for x, y in loader:", "step in range(40):")
BY_STEPS = BY_STEPS.replace("        ", "    ").replace("model(x), y", "model(inputs), labels")
TOTAL = "total = EPOCHS * len(loader)\n"
RAMP = "scheduler = LambdaLR(optimizer, lambda step: min(1, (step + 1) / 3))\n"
COSINE = f"{TOTAL}scheduler = CosineAnnealingLR(optimizer, total)\n"
LIBRARY = f"""from transformers import get_cosine_schedule_with_warmup
{TOTAL}scheduler = get_cosine_schedule_with_warmup(optimizer, 3, total)
"""
SCRIPTS = {
    "no scheduler": HEAD + MAKE + TOTAL + PREPARE + BARE_LOOP,
    "prepared ramp": HEAD + MAKE + RAMP + PREPARE_ALL + LOOP,
    "prepared cosine": HEAD + MAKE + COSINE + PREPARE_ALL + LOOP,
    "the library's": HEAD + MAKE + LIBRARY + PREPARE_ALL + LOOP,
    "before the accelerator": HEAD + LIBRARY + MAKE + PREPARE_ALL + LOOP,
    "not prepared": HEAD + MAKE + COSINE + PREPARE + LOOP,
    "prepared later": (
        HEAD + MAKE + PREPARE + RAMP + "scheduler = accelerator.prepare(scheduler)" + LOOP
    ),
    "bounded by steps": HEAD + MAKE + RAMP + PREPARE_ALL + BY_STEPS,
    "stepped once": (HEAD + MAKE.replace("True", "True, step_scheduler_with_optimizer=False"))
    + RAMP
    + PREPARE_ALL
    + LOOP,
}
# Runs each job in turn in one pair of processes, since starting them takes most of the time.
RANK = """
import json, os, sys, torch
from torch.optim.optimizer import register_optimizer_step_post_hook
rank = int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
results = {}
for name, (code, stop) in json.load(open("jobs.json")).items():
    rates, variables = [], {}
    def note(optimizer, *_):
        if len(rates) == stop:
            raise InterruptedError
        rates.append(optimizer.param_groups[0]["lr"])
    with register_optimizer_step_post_hook(note):
        try:
            exec(code, variables)
        except InterruptedError:
            pass
    results[name] = rates, [p.sum().item() for p in variables["model"].parameters()]
    torch.distributed.barrier()
json.dump(results, open(f"{rank}.json", "w"))
"""


def on_two_processes(folder, jobs):
    """For each job's code, and the step to stop it at: the second rank's rates and weights."""
    Path(folder, "jobs.json").write_text(json.dumps(jobs))
    shared = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    shared |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "LOCAL_WORLD_SIZE": "2"}
    environments = (os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01")
    command = [sys.executable, "-c", RANK]
    ranks = [subprocess.Popen(command, cwd=folder, env=each) for each in environments]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return json.loads(Path(folder, "1.json").read_text())


ALL = "set: {lr: 0.02, schedule: cosine, min_lr_ratio: 0.1, warmup_steps: 8}"
RESUMING = ("no scheduler", "the library's")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    jobs = {}
    for name, code in SCRIPTS.items():
        for recipe in (ALL, "set: {warmup_steps: 8}"):
            outcome, new = applied(recipe, code)
            assert not [warning for warning in outcome.warnings if "process" in warning]
            jobs[f"{name}, {'all' if recipe is ALL else 'warmup'}"] = new, None
    for number, name in enumerate(RESUMING):
        old = patched("checkpoint-resume", jobs[f"{name}, warmup"][0], path=f"{number}/a.pt")
        jobs |= {f"{name}, cut": (old, 17), f"{name}, resumed": (old, None)}
        old = old.replace("a.pt", "b.pt")
        outcome, new = applied(ALL, old)
        assert not [warning for warning in outcome.warnings if "checkpoint" in warning]
        jobs |= {f"{name}, cut again": (old, 17), f"{name}, patched": (new, None)}
    return on_two_processes(tmp_path_factory.mktemp("ranks"), jobs)


@pytest.mark.matrix
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_new_schedule_spans_the_run_of_each_process(results, name):
    rates, _ = results[f"{name}, all"]
    assert len(rates) == 40
    assert_schedule(rates, 0.02, 8)


@pytest.mark.matrix
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_warmup_counts_updates(results, name):
    rates, _ = results[f"{name}, warmup"]
    assert rates.index(max(rates)) in (7, 8)


@pytest.mark.matrix
@pytest.mark.parametrize("name", RESUMING)
def test_a_resumed_run_matches_an_unbroken_one(results, name):
    rates, weights = results[f"{name}, warmup"]
    assert results[f"{name}, resumed"] == [pytest.approx(rates[15:]), pytest.approx(weights)]


@pytest.mark.matrix
@pytest.mark.parametrize("name", RESUMING)
def test_an_old_state_goes_on_at_the_right_point_of_the_new_schedule(results, name):
    assert results[f"{name}, patched"][0] == pytest.approx(results[f"{name}, all"][0][15:], 0.05)


def test_a_schedule_that_cannot_be_made_again_is_refused():
    other = RAMP.replace("min(1, (step + 1) / 3)", "min((step + 1) / 3, 0.9 ** (step - 2))")
    code = HEAD + other + MAKE + PREPARE_ALL + LOOP
    refused("warmup", code, "several processes", warmup_steps=8)


def test_a_notebook_on_one_process_keeps_plain_numbers():
    code = SCRIPTS["prepared ramp"].replace("print(accelerator.num_processes)\n", "")
    assert patched("warmup", code, warmup_steps=8) == code.replace("/ 3", "/ 8").strip()


def test_a_prepared_warmup_is_multiplied_by_the_processes():
    code = patched("warmup", SCRIPTS["prepared ramp"], warmup_steps=8)
    assert "WARMUP_STEPS * accelerator.num_processes" in code
