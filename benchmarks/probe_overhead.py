"""How much longer a training step takes under the probe.

    python benchmarks/probe_overhead.py [--device cuda]

Two processes run the same cell in IPython, one with the probe and one without. They take turns,
a step each, so that whatever else the machine does weighs on both alike. The figures are means
over all steps, the probe's surveys included, and on the CPU they are processor time. Equal losses
show that the probe changed nothing.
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
IMPORTS = "import time, torch\nfrom torch import nn\ntorch.manual_seed(0)"
LOOP = """
model, x, y = model.to(device), x.to(device), y.to(device)
optimizer = kind(model.parameters(), lr=1e-4)
scheduler = torch.optim.lr_scheduler.LinearLR(optimizer) if clip else None
clock = time.process_time if device == "cpu" else time.perf_counter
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


def train(turns: Connection, model: str, device: str, scratch: str, probed: bool) -> None:
    os.environ["IPYTHONDIR"] = scratch
    from IPython.core.interactiveshell import InteractiveShell

    shell: Any = InteractiveShell.instance(user_ns={"turns": turns, "device": device})
    if probed:
        from nbpatch.validate.probe.session import Session
        from nbpatch.validate.probe.settings import ProbeSettings

        folder = Path(scratch, "folder")
        folder.mkdir()
        Session(shell, ProbeSettings(scratch=scratch, folder=str(folder), steps=10**9))
    shell.run_cell(IMPORTS + model + LOOP).raise_error()


def measure(model: str, device: str, steps: int) -> tuple[float, float, bool]:
    """The mean seconds of a step without and with the probe, and whether the losses were equal."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as plain, tempfile.TemporaryDirectory() as probed:
        pipes, processes = [], []
        for scratch in (plain, probed):
            ours, theirs = context.Pipe()
            arguments = (theirs, model, device, scratch, scratch == probed)
            processes.append(context.Process(target=train, args=arguments))
            processes[-1].start()
            theirs.close()
            pipes.append(ours)
        taken: list[list[tuple[float, float]]] = [[], []]
        for step in range(steps):
            for side in (0, 1) if step % 2 else (1, 0):
                pipes[side].send(True)
                taken[side].append(pipes[side].recv())
        for pipe, process in zip(pipes, processes, strict=True):
            pipe.send(False)
            process.join()
        recorded = Path(probed, "record.jsonl").read_text(encoding="utf-8").count('"event": "step"')
    if recorded != steps:
        raise click.ClickException(f"the probe recorded {recorded} of {steps} steps.")
    without, with_probe = (statistics.fmean(seconds for seconds, _ in side) for side in taken)
    return without, with_probe, all(a[1] == b[1] for a, b in zip(*taken, strict=True))


@click.command(help=__doc__)
@click.option("--device", default="cpu", show_default=True)
@click.option("--steps", default=60, show_default=True, type=click.IntRange(min=1))
def main(device: str, steps: int) -> None:
    click.echo("| Model | Step, ms | With the probe, ms | Overhead | Same losses |")
    click.echo("| --- | --- | --- | --- | --- |")
    for name, model in MODELS.items():
        without, with_probe, same = measure(model, device, steps)
        cells = (
            f"{without * 1e3:.1f}",
            f"{with_probe * 1e3:.1f}",
            f"{with_probe / without - 1:.1%}",
        )
        click.echo(f"| {name} | {' | '.join(cells)} | {'yes' if same else 'no'} |")


if __name__ == "__main__":
    main()
