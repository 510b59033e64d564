"""Runs that are cut short and resumed, also under settings that were patched in between."""

from pathlib import Path
from textwrap import indent

import pytest
import torch

from tests.harness.patching import applied, apply, patched, refused
from tests.harness.recording import weights
from tests.harness.running import execute
from tests.library.programs import BREAK, LOOPS, SETUP, TOP_LEVEL, program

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


STAGES = {
    "loader": "if epoch == 1:\n    loader = DataLoader(loader.dataset, 4, shuffle=True)",
    "setting": "if epoch in (1, 7):\n    model[2].p = 0.1",
    "in a function": "if epoch == 1:\n    lighten(model)",
    "mode": "if epoch == 1:\n    model[2].eval()",
    "compounded": "model[2].p *= 0.5",
}
DROPOUT = """
model[2] = nn.Dropout(0.5)
def lighten(net):
    net[2].p = 0.1
"""


@pytest.mark.parametrize("stage", STAGES)
def test_what_finished_epochs_set_up_holds(stage):
    plain = program(with_lines(start=STAGES[stage]), BREAK + DROPOUT)
    resumed = cut_and_resumed(patched("checkpoint-resume", plain))
    assert len(resumed.updates) == 10
    assert torch.equal(weights(resumed["model"]), weights(execute(plain, BREAK_AT=0)["model"]))


WINDOWS = """
for epoch in range(EPOCHS):
    for index, (x, y) in enumerate(loader):
        F.cross_entropy(model(x), y).backward()
        if (index + 1) % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()
"""
UNREAD_WINDOWS = """
for index in range(30):
    F.cross_entropy(model(inputs), labels).backward()
    if not divmod(index + 1, 3)[1]:
        optimizer.step()
        optimizer.zero_grad()
"""


UNFINISHED = {
    "epochs": WINDOWS,
    "no epochs": UNREAD_WINDOWS,
    "a step at once": WINDOWS.replace("(index + 1) % 3", "index % 5"),
    "a flush that never comes": WINDOWS.replace("== 0:", "== 0 or index == 99:"),
}


@pytest.mark.parametrize("loop", UNFINISHED.values(), ids=UNFINISHED)
def test_the_gradients_of_an_unfinished_window_are_kept(loop):
    resumed = cut_and_resumed(patched("checkpoint-resume", plain := program(loop, BREAK), every=10))
    assert torch.equal(weights(resumed["model"]), weights(execute(plain, BREAK_AT=0)["model"]))


def test_accelerate_keeps_pending_gradients_on_one_process_only():
    made = "from accelerate import Accelerator\naccelerator = Accelerator(cpu=True)\n"
    made += "model, optimizer = accelerator.prepare(model, optimizer)\n"
    loop = WINDOWS.replace("F.cross", "accelerator.backward(F.cross").replace(".backward()", ")")
    plain = program(loop, BREAK + made)
    resumed = cut_and_resumed(patched("checkpoint-resume", plain))
    assert torch.equal(weights(resumed["model"]), weights(execute(plain, BREAK_AT=0)["model"]))
    several = program(loop, BREAK + made + "print(accelerator.num_processes)\n")
    refused("checkpoint-resume", several, "gradients of its own")


def test_gradients_that_only_the_clip_sees_are_kept():
    clip = "nn.utils.clip_grad_norm_(model.parameters(), 0.1)\n        optimizer.step()"
    head = "optimizer = torch.optim.SGD(model[3].parameters(), lr=1.0)\n"
    plain = program(TOP_LEVEL.replace("optimizer.step()", clip), BREAK, head)
    resumed = cut_and_resumed(patched("checkpoint-resume", plain))
    assert torch.equal(weights(resumed["model"]), weights(execute(plain, BREAK_AT=0)["model"]))


def test_accelerate_cannot_load_into_a_lazy_layer():
    made = "from accelerate import Accelerator\naccelerator = Accelerator()\n"
    made += "model, optimizer = accelerator.prepare(model, optimizer)"
    code = program(TOP_LEVEL.replace("loss.backward()", "accelerator.backward(loss)"), made)
    refused("checkpoint-resume", code.replace("Linear(6, 8)", "LazyLinear(8)"), "a lazy layer")


def test_a_loop_that_goes_round_accelerate_is_told_so():
    made = "from accelerate import Accelerator\naccelerator = Accelerator()\n"
    made += "model, optimizer = accelerator.prepare(model, optimizer)"
    refused("checkpoint-resume", program(TOP_LEVEL, made), "Call accelerator.backward(loss)")


def test_a_lazy_layer_is_loaded_before_it_is_unfrozen():
    plain = program(with_lines(end="model.requires_grad_(True)"), BREAK)
    code = patched("checkpoint-resume", plain.replace("Linear(6, 8)", "LazyLinear(8)"))
    assert len(cut_and_resumed(code).updates) == 10


def test_only_setup_is_repeated():
    save = 'if epoch == 1:\n    torch.save(model.state_dict(), "early.pt")'
    assert patched("checkpoint-resume", program(with_lines(end=save))).count("early.pt") == 1
    mixed = program(with_lines(end=f"{save}\n    model[1].eps = 0.1"))
    refused("checkpoint-resume", mixed, "cannot repeat")


def test_a_file_of_the_notebooks_own_is_not_taken():
    code = program(TOP_LEVEL + 'torch.save(model.state_dict(), "./last.pt")')
    refused("checkpoint-resume", code, "uses that file itself", path="last.pt")
    refused("checkpoint-resume", program(TOP_LEVEL), "it exists", path="a.pt", files={"a.pt": ""})


def test_a_folder_that_is_asked_for_is_made():
    execute(patched("checkpoint-resume", program(TOP_LEVEL), path="runs/a.pt"))
    assert Path("runs/a.pt").is_file()


def test_each_generator_that_the_loop_draws_from_goes_on():
    seeds = """import random, numpy as np
random.seed(0), np.random.seed(0)
own = torch.Generator().manual_seed(0)"""
    noise = "model(x * random.random() + np.random.rand() + torch.rand(1, generator=own))"
    plain = program(TOP_LEVEL.replace("model(x)", noise), BREAK + seeds)
    resumed = cut_and_resumed(patched("checkpoint-resume", plain))
    assert torch.equal(weights(resumed["model"]), weights(execute(plain, BREAK_AT=0)["model"]))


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


MID_EPOCH = """
import os
begin, seen = 0, 0
if os.path.exists("own.pt"):
    old = torch.load("own.pt")
    optimizer.load_state_dict(old["optimizer"])
    begin, seen = old["epoch"], old["seen"]
for epoch in range(begin, 4):
    for index, (x, y) in enumerate(loader):
        if epoch == begin and index < seen:
            continue
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        if (epoch, index) == (1, 2):
            torch.save(dict(epoch=1, seen=3, optimizer=optimizer.state_dict()), "own.pt")
"""
WHILE = """
import os
step = 0
if os.path.exists("own.pt"):
    old = torch.load("own.pt")
    optimizer.load_state_dict(old["optimizer"])
    step = old["step"]
while step < 40:
    optimizer.zero_grad()
    F.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
    step += 1
    if step == 13:
        torch.save(dict(step=step, optimizer=optimizer.state_dict()), "own.pt")
"""


@pytest.mark.parametrize("loop", [MID_EPOCH, WHILE], ids=["in an epoch", "while"])
def test_the_optimizers_own_count_says_where_the_run_stands(loop):
    outcome, new = applied("fix-stuck-loss", program(loop), lr=0.02)
    assert not [warning for warning in outcome.warnings if "checkpoint" in warning]
    whole = execute(new).run.rates
    Path("own.pt").unlink()
    execute(program(loop))
    assert execute(new).run.rates == pytest.approx(whole[13:])


def test_the_middle_of_an_epoch_is_refused_where_nothing_counts_the_steps():
    refused("cosine-decay", program(MID_EPOCH).replace("AdamW", "SGD"), "middle of an epoch")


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


WEIGHTS_ONLY = RESUMES.format(**_NONE).replace('optimizer.load_state_dict(old["optimizer"])', "")


@pytest.mark.parametrize("test", ['os.path.exists("own.pt")', "RESUME"])
def test_a_loop_that_starts_late_starts_its_new_schedule_there(test):
    old = program(WEIGHTS_ONLY.replace('os.path.exists("own.pt")', test), "RESUME = False")
    new = patched("cosine-decay", old)
    whole = execute(new).run.rates
    rest = execute(new.replace("RESUME = False", "RESUME = True")).run.rates
    assert rest == pytest.approx(whole[20:])


def test_a_warmup_in_a_loop_that_starts_late_is_warned_of():
    assert "part of the way" in applied("warmup", program(WEIGHTS_ONLY))[0].warnings[0]


@pytest.mark.parametrize(("rank", "files"), [(0, 1), (1, 0)])
def test_only_the_first_rank_writes(rank, files):
    join = f"""from torch.testing._internal.distributed.fake_pg import FakeStore
torch.distributed.init_process_group("fake", rank={rank}, world_size=2, store=FakeStore())"""
    try:
        execute(patched("checkpoint-resume", program(TOP_LEVEL, join)))
    finally:
        torch.distributed.destroy_process_group()
    assert len(list(Path().iterdir())) == files


@pytest.mark.parametrize(
    ("opened", "written", "is_emptied"),
    [
        ('log = open("log.txt", "w")', 'log.write("done")', True),
        ('log = open("log.txt", "w")', 'print("done", file=log)', True),
        ('import csv\nrows = csv.writer(open("log.csv", "w"))', "rows.writerow([epoch])", True),
        ('open("log.txt", "w").close()', 'open("log.txt", "a").write("done")', True),
        ('log = open("log.txt", "a")', 'log.write("done")', False),
        ('open("notes.txt", "w").write("start")', "pass", False),
    ],
)
def test_a_log_that_resuming_would_empty_is_reported(opened, written, is_emptied):
    outcome, _ = applied("checkpoint-resume", program(f"{opened}\n{with_lines(end=written)}"))
    assert any("empties this file" in each for each in outcome.warnings) == is_emptied


@pytest.mark.parametrize(("where", "is_reported"), [("end", True), ("start", False)])
def test_a_continue_that_passes_over_the_save_is_reported(where, is_reported):
    code = program(with_lines(**{where: "if epoch % 2:\n    continue\nprint(epoch)"}))
    outcome, _ = applied("checkpoint-resume", code)
    assert any("is not saved" in each for each in outcome.warnings) == is_reported


def test_a_generator_that_only_the_loops_last_call_draws_from_is_saved():
    loop = with_lines(end="random.shuffle(order)")
    code = patched("checkpoint-resume", program(f"import random\norder = [1, 2, 3]\n{loop}"))
    assert "random.setstate(" in code
