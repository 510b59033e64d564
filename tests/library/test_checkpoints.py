"""Runs that are cut short and resumed, also under settings that were patched in between."""

from pathlib import Path
from textwrap import indent

import pytest
import torch

from tests.harness.patching import applied, apply, patched, refused
from tests.harness.recording import weights
from tests.harness.running import execute
from tests.library.programs import BREAK, LOOPS, OPTIMIZER, SETUP, TOP_LEVEL, program

ON_STEPS = """
for step in range(25):
    rows = torch.randint(40, (4,))
    optimizer.zero_grad()
    F.cross_entropy(model(inputs[rows]), labels[rows]).backward()
    optimizer.step()
"""


@pytest.mark.parametrize("loop", [*LOOPS.values(), ON_STEPS], ids=[*LOOPS, "no epochs"])
def test_a_resumed_run_matches_an_unbroken_one(loop):
    shuffled = program(loop, BREAK).replace("batch_size=BATCH", "batch_size=BATCH, shuffle=True")
    scheduled = patched("linear-decay", shuffled)
    unbroken = execute(scheduled, BREAK_AT=0)
    code = patched("checkpoint-resume", scheduled, every=10)
    with pytest.raises(InterruptedError):
        execute(code, BREAK_AT=15)
    resumed = execute(code, BREAK_AT=0)
    assert 0 < len(resumed.updates) < len(unbroken.updates)
    assert torch.equal(weights(resumed["model"]), weights(unbroken["model"]))
    assert [path.name for path in Path().iterdir()] == ["example.checkpoint.pt"]


def cut_and_resumed(code, at=25):
    with pytest.raises(InterruptedError):
        execute(code, BREAK_AT=at)
    return execute(code, BREAK_AT=0)


def with_lines(start="", end=""):
    head, body = TOP_LEVEL.lstrip().split("\n", 1)
    return f"{head}\n{indent(start, '    ')}\n{body}{indent(end, '    ')}\n"


def test_what_is_added_later_joins_the_checkpoint_when_asked():
    code = patched("linear-decay", patched("checkpoint-resume", program(TOP_LEVEL, BREAK)))
    outcome, code = apply("ema", code)
    assert any("does not hold the new average" in warning for warning in outcome.warnings)
    code = patched("checkpoint-resume", code)
    unbroken = execute(code, BREAK_AT=0)
    Path("example.checkpoint.pt").unlink()
    assert torch.equal(weights(cut_and_resumed(code)["ema_model"]), weights(unbroken["ema_model"]))


OWN_STATE = """
class Best:
    def __init__(self):
        self.loss, self.seen = 9.0, []
    def note(self, loss):
        self.seen.append(loss)
        self.loss = min(self.loss, loss)
best, steps, history, table = Best(), 0, {"loss": []}, torch.zeros(EPOCHS)
"""
NOTES = """\
steps += len(loader)
last = loss.item()
history["loss"].append(last)
table[epoch] = last
best.note(last)
if epoch == 0:
    first = last"""


def test_counters_and_histories_are_as_in_an_unbroken_run():
    summary = "kept = (steps, history, table.tolist(), vars(best), first, last, epoch)"
    plain = program(with_lines(end=NOTES) + summary, BREAK + OWN_STATE)
    code, unbroken = patched("checkpoint-resume", plain), execute(plain, BREAK_AT=0)["kept"]
    assert cut_and_resumed(code)["kept"] == unbroken
    assert execute(code, BREAK_AT=0)["kept"] == unbroken  # with no epoch left to run


def test_unfreezing_and_added_groups_are_restored():
    unfreeze = """if epoch == 1:
    model[0].requires_grad_(True)
    optimizer.add_param_group({"params": model[0].parameters(), "lr": 0.01})"""
    setup = "model[0].requires_grad_(False)\noptimizer = torch.optim.Adam(model[3].parameters())\n"
    plain = SETUP + BREAK + setup + with_lines(start=unfreeze)
    resumed = cut_and_resumed(patched("checkpoint-resume", plain))
    assert len(resumed.updates) == 10
    assert torch.equal(weights(resumed["model"]), weights(execute(plain, BREAK_AT=0)["model"]))


FIT = "def fit(part):\n" + indent("model = nn.Linear(6, 2)\n" + OPTIMIZER + TOP_LEVEL, "    ")


@pytest.mark.parametrize("folds", ["range(2)", "[0, 1]"])
def test_each_fold_has_a_file_of_its_own(folds):
    code = patched("checkpoint-resume", f"{SETUP}{FIT}for fold in {folds}:\n    fit(fold)\n")
    assert [len(run.updates) for run in execute(code).runs] == [30, 30]
    assert sorted(map(str, Path().iterdir())) == [f"example.checkpoint-{n}.pt" for n in (0, 1)]


def test_two_calls_of_one_function_would_share_a_file():
    refused("checkpoint-resume", f"{SETUP}{FIT}fit(0)\nfit(1)\n", "of its own", run="all")


def test_a_file_of_the_notebooks_own_is_not_taken():
    code = program(TOP_LEVEL + 'torch.save(model.state_dict(), "./last.pt")')
    refused("checkpoint-resume", code, "uses that file itself", path="last.pt")


RESUMES = """
import os
{make}
begin = 1
if os.path.exists("own.pt"):
    old = torch.load("own.pt")
    optimizer.load_state_dict(old["optimizer"])
    {load}
    begin = old["epoch"] + 1
for epoch in range(begin, 5):
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        {each_step}
    {each_epoch}
    if epoch == 2:
        torch.save(dict(epoch=epoch, optimizer=optimizer.state_dict(), {save}), "own.pt")
"""
_NONE = dict.fromkeys(("make", "load", "save", "each_step", "each_epoch"), "")
_KEPT = {"load": 'plan.load_state_dict(old["plan"])', "save": "plan=plan.state_dict()"}
_MAKE = "plan = torch.optim.lr_scheduler."
OWN_SCHEDULES = {
    "none": {},
    "by epoch": {**_KEPT, "make": f"{_MAKE}StepLR(optimizer, 1, 0.5)", "each_epoch": "plan.step()"},
    "by step": {**_KEPT, "make": f"{_MAKE}StepLR(optimizer, 7, 0.5)", "each_step": "plan.step()"},
}


@pytest.mark.parametrize("own", OWN_SCHEDULES)
@pytest.mark.parametrize("recipe", ["set: {lr: 0.02}", "use: fix-stuck-loss", "use: warmup"])
def test_an_old_checkpoint_goes_on_at_the_right_point_of_the_new_settings(own, recipe):
    old = program(RESUMES.format(**_NONE | OWN_SCHEDULES[own]))
    outcome, new = applied(recipe, old)
    assert not [warning for warning in outcome.warnings if "checkpoint" in warning]
    whole = execute(new).run.rates
    assert execute(new).run.rates == pytest.approx(whole[20:])
    Path("own.pt").unlink()
    execute(old)
    assert execute(new).run.rates == pytest.approx(whole[20:])


def test_a_position_that_cannot_be_told_gets_one_warning():
    code = program(RESUMES.format(**_NONE).replace("range(begin, 5)", "range(4)"))
    outcome, _ = applied("fix-stuck-loss", code)
    assert sum("checkpoint" in warning for warning in outcome.warnings) == 1


def test_a_rate_that_is_assigned_at_each_step_needs_nothing():
    assign = 'for group in optimizer.param_groups: group["lr"] = RATE / epoch'
    old = program(
        RESUMES.format(**_NONE).replace("optimizer.zero", f"{assign}\n        optimizer.zero")
    )
    outcome, new = applied("set-lr", old, lr=0.02)
    assert (outcome.warnings, new) == ((), old.replace("0.05", "0.02").strip())


def test_a_loop_that_resumes_without_its_optimizer_is_warned_of():
    code = RESUMES.format(**_NONE).replace('optimizer.load_state_dict(old["optimizer"])', "")
    assert "part of the way" in applied("cosine-decay", program(code))[0].warnings[0]


@pytest.mark.parametrize(("rank", "files"), [(0, 1), (1, 0)])
def test_only_the_first_rank_writes(rank, files):
    join = f"""from torch.testing._internal.distributed.fake_pg import FakeStore
torch.distributed.init_process_group("fake", rank={rank}, world_size=2, store=FakeStore())"""
    try:
        execute(patched("checkpoint-resume", program(TOP_LEVEL, join)))
    finally:
        torch.distributed.destroy_process_group()
    assert len(list(Path().iterdir())) == files
