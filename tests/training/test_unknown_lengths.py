"""Where the steps of a run cannot be counted, a decay is refused until the length is given."""

import math

import pytest

from tests.harness.running import train
from tests.harness.snippets import patched, read, refused

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"
SPLITS = """
class Splits(torch.utils.data.Dataset):
    def show(self, count):
        self.rows = list(zip(X[:count], Y[:count]))
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        return self.rows[index]
data = Splits()
data.show(8)
loader = DataLoader(data, batch_size=4)
"""
# An object whose attributes nbpatch cannot follow.
FLAGS = "import unittest.mock\nrun = unittest.mock.Mock()\nrun.flags.off = False"
NOTE = "run.flags.hard = int(y[0] == 0)\n        "


def each_batch(before="pass", after="pass", each_epoch="pass"):
    return f"""
for epoch in range(4):
    for index, (x, y) in enumerate(loader):
        {before}
        UPDATE
        {after}
    {each_epoch}
"""


CASES = {
    "a random skip": (each_batch("if torch.rand(1) < 0.5: continue"), "some turns only"),
    "a skip by the labels": (each_batch("if y.sum() < 4: continue"), "some turns only"),
    "every third batch left out": (each_batch("if index % 3 == 0: continue"), "some turns only"),
    "a nested skip": (
        each_batch("if epoch > 1:\n            if y[0] == 0: continue"),
        "some turns only",
    ),
    "a buffer that has to fill": (
        "memory = []" + each_batch("memory.append(x)\n        if len(memory) < 20: continue"),
        "some turns only",
    ),
    **{
        f"a flag that the loop sets: {line}": (FLAGS + each_batch(NOTE + line), why)
        for line, why in {
            "if run.flags.hard: continue": "some turns only",
            "if run.flags.hard and not run.flags.off: continue": "some turns only",
            "if index < run.flags.hard: continue": "some turns only",
            "if index > 4 * run.flags.hard + 4: break": "length changes",
        }.items()
    },
    "turns that the loop counts out": (
        f"{FLAGS}\nfor x, y in loader:\n    run.flags.turns = 1 + int(y[0])\n"
        "    for _ in range(run.flags.turns):\n        UPDATE",
        "length changes",
    ),
    "a bound that the loop moves": (
        f"{FLAGS}\nrun.flags.last, step, x, y = 6, 0, X, Y\nwhile step < run.flags.last:\n"
        "    UPDATE\n    step += 1\n    run.flags.last = 9",
        "bound changes",
    ),
    "an episode that ends": (each_batch(after="if y[0] == 0: break"), "may end early"),
    "indices that grow": (
        "chosen = list(range(8))\n"
        "loader = DataLoader(torch.utils.data.Subset(dataset, chosen), batch_size=4)"
        + each_batch(each_epoch="chosen.extend(range(len(chosen), len(chosen) + 8))"),
        "size of the data changes",
    ),
    "a list that grows": (
        "rows = [(X[0], Y[0])]\nloader = DataLoader(rows)"
        + each_batch(each_epoch="rows.append((X[epoch], Y[epoch]))"),
        "size of the data changes",
    ),
    "a tensor that grows": (
        "for epoch in range(4):\n    for x, y in zip(X.split(4), Y.split(4)):\n        UPDATE\n"
        "    X, Y = torch.cat([X, X]), torch.cat([Y, Y])",
        "replaced",
    ),
    "another split": (
        SPLITS
        + "for epoch in range(4):\n    data.show(40)\n    for x, y in loader:\n        UPDATE",
        "size of the data changes",
    ),
    "longer and longer epochs": (
        "x, y = X, Y\nfor epoch in range(9):\n    for _ in range(epoch):\n        UPDATE",
        "length changes",
    ),
    "a sampler with no length": (
        "class Backwards(torch.utils.data.Sampler):\n"
        "    def __iter__(self):\n        return reversed(range(40))\n"
        "loader = DataLoader(dataset, 4, sampler=Backwards())" + each_batch(),
        "has no length",
    ),
}


@pytest.mark.parametrize(("code", "why"), CASES.values(), ids=CASES)
def test_a_decay_needs_the_length_to_be_given(code, why):
    assert read(ADAM + code, "total_steps") == "unknown"
    refused("cosine-decay", ADAM + code, why)
    rates = train(patched("cosine-decay", ADAM + code, total_steps=5)).run.rates
    assert rates[0] == 1e-3 and rates[-1] == pytest.approx(1e-4)


@pytest.mark.parametrize(
    "code",
    [
        each_batch("if not torch.isfinite(x).all(): continue"),
        each_batch("if x is None: continue"),
        each_batch("if x.size(0) < 4: continue"),
        "import os\nquick = os.environ.get('QUICK')" + each_batch(after="if quick: break"),
        "import os\nskip = torch.load('n.pt') if os.path.exists('n.pt') else 0"
        + each_batch("if epoch == 0 and index < skip: continue"),
        "stop = False"
        + each_batch(
            after="if x.sum() > 1e9:\n            stop = True\n            break",
            each_epoch="if stop: break",
        ),
    ],
    ids=["not finite", "no batch", "short batch", "a flag", "a resume", "early stopping"],
)
def test_a_skip_that_is_no_part_of_the_plan_leaves_the_length(code):
    assert read(ADAM + code, "total_steps") == 40


def test_a_training_frequency_is_no_accumulation():
    code = ADAM + "for frame, (x, y) in enumerate(loader):\n    if frame % 2 == 0:\n        UPDATE"
    assert read(code, "accumulation") == "absent"
    refused("grad-accumulation", code, "some of its turns only")


def test_accumulation_is_refused_where_a_flag_that_the_loop_sets_decides_the_step():
    code = ADAM + FLAGS + each_batch(NOTE).replace("UPDATE", "optimizer.zero_grad()")
    step = "F.cross_entropy(model(x), y).backward()\n        if run.flags.hard: optimizer.step()"
    refused("grad-accumulation", code.replace("pass", step, 1), "pass over a step")


def test_a_decay_allows_for_first_turns_that_wait_for_an_unknown_count():
    code = f"{ADAM}{FLAGS}\nrun.flags.wait = 2" + each_batch("if index < run.flags.wait: continue")
    rates = train(patched("cosine-decay", code)).run.rates
    cosine = [1e-4 + 9e-4 * (1 + math.cos(math.pi * step / 32)) / 2 for step in range(32)]
    assert rates == pytest.approx(cosine)


def test_accumulation_is_refused_where_a_first_backward_pass_is_cleared():
    attack = "F.cross_entropy(model(x.requires_grad_()), y).backward()\n        x = x + x.grad"
    refused("grad-accumulation", ADAM + each_batch(attack), "between two backward passes")


def test_no_scheduler_is_made_for_groups_that_come_later():
    code = "optimizer = optim.Adam(model[1].parameters())" + each_batch(
        each_epoch="if epoch == 0: optimizer.add_param_group({'params': model[0].parameters()})"
    )
    refused("cosine-decay", code, "added later")
    refused("warmup", code, "added later")


def test_a_schedule_that_counts_skipped_turns_gives_no_length():
    write = "optimizer.param_groups[0]['lr'] = 1e-3 * (1 - (epoch * len(loader) + index) / 40)"
    code = ADAM + each_batch(f"if index % 4 == 0: continue\n        {write}")
    refused("linear-decay", code, "some turns only", min_lr_ratio=0.2)


@pytest.mark.parametrize(
    ("cut", "stride", "turns"),
    [("if index >= 4: break", "len(loader)", 4), ("pass", "12", 10), ("pass", "len(loader)", 10)],
)
def test_a_step_that_jumps_between_epochs_is_not_kept_for_a_decay(cut, stride, turns):
    write = f"optimizer.param_groups[0]['lr'] = 1e-3 * (1 - (epoch * {stride} + index) / 100)"
    code = ADAM + each_batch(f"{cut}\n        {write}")
    rates = train(patched("linear-decay", code, min_lr_ratio=0)).run.rates
    assert rates == pytest.approx([1e-3 * (1 - step / (4 * turns)) for step in range(4 * turns)])


def test_a_window_is_not_resized_where_turns_are_skipped():
    code = f"""{ADAM}for index, (x, y) in enumerate(loader):
    if index % 4 == 0:
        continue
    F.cross_entropy(model(x), y).backward()
    if index % 3 == 2:
        optimizer.step()"""
    refused("grad-accumulation", code, "some turns only")
