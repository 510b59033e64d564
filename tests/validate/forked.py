"""Run cells under the real probe in a forked IPython shell, which spares a kernel's start-up."""

import functools
import gc
import multiprocessing
import os
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil

from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.kernel import Family
from nbpatch.validate.probe.settings import ProbeSettings
from nbpatch.validate.record import Record

# Cell 1 of most examples: a small problem that a small model learns in a few steps.
SETUP = """
import math, torch
import torch.nn.functional as F
from torch import nn
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, TensorDataset
X = torch.randn(640, 8)
y = (X @ torch.randn(8, 4)).argmax(1)
loader = DataLoader(TensorDataset(X, y), batch_size=32, shuffle=True)
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
opt = torch.optim.Adam(model.parameters(), lr=0.02)
def batch_loss():
    rows = torch.randint(len(X), (32,))
    return F.cross_entropy(model(X[rows]), y[rows])
def train_step():
    opt.zero_grad()
    batch_loss().backward()
    opt.step()
"""
PRELOADED = [
    *("torch", "torch._dynamo", "psutil", "pytest"),
    *(f"IPython.core.{name}" for name in ("application", "completerlib", "magics", "oinspect")),
    *(f"nbpatch.validate.{name}" for name in ("probe.session", "judge.verdict", "kernel")),
]
SECONDS = 180


def _run(cells, settings, protection):
    from IPython import InteractiveShell
    from traitlets.config import Config

    from nbpatch.validate.probe.session import Session

    gc.freeze()  # or a collection would copy each of the server's pages
    os.environ["NBPATCH_PROTECTION"] = protection
    os.environ["IPYTHONDIR"] = str(Path(settings.scratch, "ipython"))
    sys.path.insert(0, "")  # as a kernel does
    multiprocessing.set_start_method("fork", force=True)
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    session = Session(shell, settings)
    for number, cell in enumerate(cells, start=1):
        session.begin_cell(number, 0, False)
        if isinstance(cell, dict):  # a script, by its name
            shell.user_ns["run_script"] = functools.partial(session.run_script, *cell.popitem())
            cell = f"run_script()  # {Session.__module__}"
        shell.run_cell(textwrap.dedent(cell).strip())
    session.stop("finished")


def record(*cells, folder=None, protection="", **changes):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as empty:
        changes = {"forward_seconds": 0.5, "watch_smoothing": True, **changes}
        settings = ProbeSettings(scratch=scratch, folder=str(folder or empty), **changes)
        log = settings.record
        log.touch()
        process = context.Process(target=_run, args=(cells, settings, protection))
        process.start()
        deadline = time.monotonic() + SECONDS
        while '"event": "end"' not in log.read_text() and process.is_alive():
            if time.monotonic() > deadline:
                break
            time.sleep(0.02)
        with suppress(psutil.Error):
            Family(process.pid).kill()
        process.join()
        found = Record()
        found.read(log.read_text().splitlines())
    assert found.ending, "the run did not end"
    assert found.probe_errors == []
    return found


def validate(*cells, **changes):
    return judge(Path("example.ipynb"), record(*cells, **changes))


def codes(validation):
    return {finding.code for finding in validation.findings}
