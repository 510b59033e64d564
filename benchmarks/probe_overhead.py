"""How much longer a training step takes under the probe.

    python benchmarks/probe_overhead.py [--device cuda] [--rounds 5] [--control]

Two processes run the same cell in IPython, one with the probe and one without. They take turns
on one core, a step each, so that whatever else the machine does weighs on both alike. Each round
has a new pair. A step's cost is its median over the rounds, which drops a chance delay and keeps
the probe's surveys, since those fall on the same steps every time. The figures are means over all
steps, and on the CPU they are processor time. Equal losses show that the probe changed nothing.
"""

from __future__ import annotations

import multiprocessing
import os
import statistics
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import click

MODELS = {
    "transformer, AdamW, clip, schedule": """
layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
body = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
model = nn.Sequential(nn.Embedding(500, 128), body, nn.Linear(128, 500), nn.Flatten(0, 1))
x, y = torch.randint(500, (8, 64)), torch.randint(500, (512,))
kind, clip = torch.optim.AdamW, True
""",
    "convolutions, SGD": """
blocks = [(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()) for _ in range(8)]
model = nn.Sequential(*sum(blocks, ()), nn.Flatten(), nn.Linear(32 * 16 * 16, 10))
x, y = torch.randn(24, 32, 16, 16), torch.randint(10, (24,))
kind, clip = torch.optim.SGD, False
""",
    "300 small tensors, AdamW, clip, schedule": """
model = nn.Sequential(*sum(((nn.Linear(64, 64), nn.LayerNorm(64)) for _ in range(75)), ()))
x, y = torch.randn(512, 64), torch.randint(64, (512,))
kind, clip = torch.optim.AdamW, True
""",
    "13M weights, batch of 16, AdamW, clip, schedule": """
model = nn.Sequential(*sum(((nn.Linear(2048, 2048), nn.ReLU()) for _ in range(3)), ()))
x, y = torch.randn(16, 2048), torch.randint(2048, (16,))
kind, clip = torch.optim.AdamW, True
""",
}
IMPORTS = "import gc, time, torch\nfrom torch import nn\ntorch.manual_seed(0)"
LOOP = """
model, x, y = model.to(device), x.to(device), y.to(device)
optimizer = kind(model.parameters(), lr=1e-4)
scheduler = torch.optim.lr_scheduler.LinearLR(optimizer) if clip else None
clock = time.process_time if device == "cpu" else time.perf_counter
gc.freeze()  # a search of all that torch imported takes as long as several steps
turns.send("ready")
while turns.recv():
    started = clock()
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    if clip:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    if scheduler:
        scheduler.step()
    value = loss.item()
    turns.send((clock() - started, value))
"""
# By default glibc gives large blocks back to the system, unless a small one happens to lie above
# them. Faulting them in again takes a fifth of the largest model's step, in one process or both.
STEADY_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}

Steps = list[tuple[float, float]]  # the seconds and the loss of each


def train(turns: Connection, model: str, device: str, scratch: str, probed: bool) -> None:
    os.environ["IPYTHONDIR"] = scratch
    if device == "cpu" and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    from IPython.core.interactiveshell import InteractiveShell

    shell: Any = InteractiveShell.instance(user_ns={"turns": turns, "device": device})
    if probed:
        from nbpatch.validate.probe.session import Session
        from nbpatch.validate.probe.settings import ProbeSettings

        folder = Path(scratch, "folder")
        folder.mkdir()
        Session(shell, ProbeSettings(scratch=scratch, folder=str(folder), steps=10**9))
    shell.run_cell(IMPORTS + model + LOOP).raise_error()


def take_turns(model: str, device: str, steps: int, probe: bool) -> tuple[Steps, Steps]:
    """One round: the steps of a plain process, and those of one that may have the probe."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "IPython"])
    with tempfile.TemporaryDirectory() as plain, tempfile.TemporaryDirectory() as probed:
        pipes, processes = [], []
        for scratch in (plain, probed):
            ours, theirs = context.Pipe()
            arguments = (theirs, model, device, scratch, probe and scratch == probed)
            processes.append(context.Process(target=train, args=arguments, daemon=True))
            processes[-1].start()
            theirs.close()
            ours.recv()
            pipes.append(ours)
        taken: tuple[Steps, Steps] = ([], [])
        for step in range(steps):
            for side in (0, 1) if step % 2 else (1, 0):
                pipes[side].send(True)
                taken[side].append(pipes[side].recv())
        for pipe, process in zip(pipes, processes, strict=True):
            pipe.send(False)
            process.join()
        if probe:
            record = Path(probed, "record.jsonl").read_text(encoding="utf-8")
            if (recorded := record.count('"event": "step"')) != steps:
                raise click.ClickException(f"the probe recorded {recorded} of {steps} steps.")
    return taken


def row(name: str, rounds: list[tuple[Steps, Steps]]) -> str:
    pairs = [list(zip(*sides, strict=True)) for sides in rounds]
    by_step = list(zip(*pairs, strict=True))
    plain = statistics.fmean(statistics.median(a[0] for a, _ in step) for step in by_step)
    added = statistics.fmean(statistics.median(b[0] - a[0] for a, b in step) for step in by_step)
    alone = [sum(b[0] for _, b in each) / sum(a[0] for a, _ in each) - 1 for each in pairs]
    same = all(a[1] == b[1] for each in pairs for a, b in each)
    return (
        f"| {name} | {plain * 1e3:.1f} | {added * 1e3:.2f} | {added / plain:.1%} "
        f"| {min(alone):.1%} to {max(alone):.1%} | {'yes' if same else 'no'} |"
    )


@click.command(help=__doc__)
@click.option("--device", default="cpu", show_default=True)
@click.option("--steps", default=60, show_default=True, type=click.IntRange(min=1))
@click.option("--rounds", default=5, show_default=True, type=click.IntRange(min=1))
@click.option("--control", is_flag=True, help="Probe neither process, to show the method's error.")
def main(device: str, steps: int, rounds: int, control: bool) -> None:
    os.environ.update(STEADY_ALLOCATOR, OMP_NUM_THREADS="1")
    click.echo("| Model | Step, ms | Added, ms | Overhead | Single rounds | Same losses |")
    click.echo("| --- " * 6 + "|")
    for name, model in MODELS.items():
        click.echo(
            row(name, [take_turns(model, device, steps, not control) for _ in range(rounds)])
        )


if __name__ == "__main__":
    main()
