"""The probe in a kernel that goes on living."""

import gc
import sys
import textwrap
import warnings

import pytest
import torch
from IPython import InteractiveShell

from nbpatch.validate.probe.live import watching
from nbpatch.validate.record import Record
from tests.validate.forked import SETUP

EARLIER = """
from torch.nn.utils import clip_grad_norm_
scheduler = lr_scheduler.ExponentialLR(opt, 0.999)
losses = []
def train(steps):
    for _ in range(steps):
        opt.zero_grad()
        losses.append((loss := batch_loss()).item())
        loss.backward()
        clip_grad_norm_(model.parameters(), 0.5)
        opt.step()
        scheduler.step()
"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell()
    start(shell)
    return shell


def start(shell):
    torch.manual_seed(0)
    shell.run_cell(SETUP + EARLIER).raise_error()


def watch(shell, cell):
    record = Record()
    with watching(shell, record.add, cell=7):
        shell.run_cell(textwrap.dedent(cell))
    assert record.probe_errors == []
    return record


def state_of_torch():
    optim, utils = torch.optim, torch.nn.utils
    owners = (
        *(torch.autograd, torch.nn.Module, torch.amp.GradScaler, torch.cuda.CUDAGraph, warnings),
        *(utils, utils.clip_grad, optim.Optimizer, optim.Adam, torch.utils.data.DataLoader),
        *(optim.lr_scheduler.LRScheduler, optim.lr_scheduler.ExponentialLR),
    )
    return [{k: v for k, v in vars(o).items() if callable(v)} for o in owners], [*sys.meta_path]


def test_it_follows_what_was_made_before_it_and_trains_the_same(shell):
    first, second = watch(shell, "train(20)"), watch(shell, "train(20)")
    watched = shell.user_ns["losses"]
    start(shell)
    shell.run_cell("train(40)")
    assert [step.loss for step in (*first.steps, *second.steps)] == watched
    assert watched == shell.user_ns["losses"]
    assert all(step.clips for step in second.steps)
    # Schedulers that other tests have left in this process are seen too.
    assert ("ExponentialLR", 40) in [(each.name, each.calls) for each in second.schedulers]


def test_torch_is_left_as_it_was_after_an_interrupt(shell):
    before = state_of_torch()
    cell = """
        spare = nn.Linear(1, 1)
        opt.add_param_group({"params": spare.parameters()})
        train_step(), train_step()
        raise KeyboardInterrupt
    """
    assert len(watch(shell, cell).steps) == 2
    assert state_of_torch() == before


def test_it_goes_on_past_a_nan(shell):
    record = watch(shell, "train(6); X[:] = math.nan; train(6)")
    assert (record.non_finite.step, len(record.steps)) == (7, 12)


def test_its_memory_does_not_grow_with_the_run(shell):
    with watching(shell, lambda event: None, cell=2):
        shell.run_cell("train(70); import gc; gc.collect(); a = len(gc.get_objects())")
        shell.run_cell("train(400); gc.collect(); b = len(gc.get_objects())")
    gc.collect()
    assert shell.user_ns["b"] - shell.user_ns["a"] < 200
