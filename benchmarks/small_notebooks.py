"""Small runnable notebooks for the benchmarks: twelve tasks, each trained in two ways."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

IMPORTS = """\
import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(7)"""
ACCURACY = "(model(x[800:]).argmax(1) == y[800:]).float().mean()"


@dataclass(frozen=True)
class Task:
    """`data` makes 1,200 rows of `x` and `y`, of which 800 are trained on."""

    data: str
    model: str
    loss: str = "F.cross_entropy"
    measure: str = ""
    adam: float = 3e-3
    sgd: float = 0.05


def mlp(inputs: int, outputs: int, between: str = "nn.ReLU()") -> str:
    return f"nn.Sequential(nn.Linear({inputs}, 32), {between}, nn.Linear(32, {outputs}))"


GAUSSIAN = "x = torch.randn(1200, 10)\n"
TEACHER = "y = (x @ torch.randn(10, 5)).argmax(1)"
TASKS = {
    "planes": Task(GAUSSIAN + TEACHER, mlp(10, 5), measure=ACCURACY),
    "noisy-labels": Task(
        f"{GAUSSIAN}{TEACHER}\ny[::3] = torch.randint(5, (400,))",
        mlp(10, 5),
    ),
    "dropout": Task(
        GAUSSIAN + TEACHER, mlp(10, 5, "nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.3)")
    ),
    "rings": Task(
        "x = torch.randn(1200, 2)\ny = (x.norm(dim=1) * 1.5).long().clamp(max=2)",
        mlp(2, 3),
        measure=ACCURACY,
        adam=1e-2,
    ),
    "quadrants": Task(
        "x = torch.randn(1200, 4)\ny = (x[:, :1] * x[:, 1:2] > 0).float()",
        mlp(4, 1, "nn.Tanh()"),
        "F.binary_cross_entropy_with_logits",
        "((model(x[800:]) > 0) == y[800:]).float().mean()",
        adam=1e-2,
    ),
    "wave": Task(
        "x = torch.rand(1200, 1) * 6 - 3\ny = (2 * x).sin() + 0.1 * torch.randn(1200, 1)",
        mlp(1, 1, "nn.Tanh()"),
        "F.mse_loss",
        adam=2e-2,
        sgd=0.02,
    ),
    "outliers": Task(
        f"{GAUSSIAN}y = x[:, :1].abs() + x[:, 1:2] + 0.05 * torch.randn(1200, 1) ** 3",
        mlp(10, 1),
        "F.l1_loss",
        "(model(x[800:]) - y[800:]).abs().mean()",
        sgd=0.02,
    ),
    "autoencoder": Task(
        "x = y = torch.randn(1200, 3) @ torch.randn(3, 12) + 0.2 * torch.randn(1200, 12)",
        "nn.Sequential(nn.Linear(12, 4), nn.Linear(4, 12))",
        "F.mse_loss",
        adam=1e-2,
        sgd=0.01,
    ),
    "bars": Task(
        "y = torch.randint(6, (1200,))\nx = torch.randn(1200, 1, 6, 6)\n"
        "x[torch.arange(1200), 0, y] += 1",
        "nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 6))",
        measure=ACCURACY,
    ),
    "next-token": Task(
        "x = torch.randint(20, (1200, 3))\n"
        "y = torch.multinomial((3 * torch.randn(20, 20)).softmax(1)[x[:, 2]], 1)[:, 0]",
        "nn.Sequential(nn.Embedding(20, 8), nn.Flatten(), nn.Linear(24, 20))",
        adam=1e-2,
    ),
    "running-sum": Task(
        "x = torch.randn(1200, 4, 1)\ny = x.sum(1)\n"
        "class Last(nn.Module):\n    def forward(self, out):\n        return out[0][:, -1]",
        "nn.Sequential(nn.RNN(1, 12, batch_first=True), Last(), nn.Linear(12, 1))",
        "F.mse_loss",
        adam=1e-2,
        sgd=0.01,
    ),
    "bag-of-words": Task(
        "x = torch.randint(50, (1200, 6))\ny = torch.randn(50, 3)[x].sum(1).argmax(1)",
        "nn.Sequential(nn.EmbeddingBag(50, 12), nn.Linear(12, 3))",
        adam=1e-2,
        sgd=0.2,
    ),
}

ADAM_OVER_STEPS = """\
optimizer = torch.optim.AdamW(model.parameters(), lr={task.adam})
for step in range(320):
    rows = torch.randint(800, (32,))
    loss = {task.loss}(model(x[rows]), y[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()"""
SGD_OVER_EPOCHS = """\
loader = DataLoader(TensorDataset(x[:800], y[:800]), batch_size=20, shuffle=True)
optimizer = torch.optim.SGD(model.parameters(), lr={task.sgd}, momentum=0.9)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=8)
for epoch in range(8):
    for inputs, targets in loader:
        optimizer.zero_grad()
        {task.loss}(model(inputs), targets).backward()
        optimizer.step()
    scheduler.step()"""


@dataclass(frozen=True)
class SmallNotebook:
    name: str
    rate: float
    cells: tuple[str, ...]  # imports, data, model, training, and perhaps evaluation


def small_notebooks() -> Iterator[SmallNotebook]:
    """Each task is evaluated on held-out rows in one of its two notebooks."""
    for number, (name, task) in enumerate(TASKS.items()):
        measure = task.measure or f"{task.loss}(model(x[800:]), y[800:])"
        evaluation = f"model.eval()\nwith torch.no_grad():\n    held_out = {measure}.item()"
        ways = (("adam", task.adam, ADAM_OVER_STEPS), ("sgd", task.sgd, SGD_OVER_EPOCHS))
        for turn, (way, rate, training) in enumerate(ways):
            cells = (IMPORTS, task.data, f"model = {task.model}", training.format(task=task))
            last = (evaluation,) if (number + turn) % 2 else ()
            yield SmallNotebook(f"{name}-{way}", rate, (*cells, *last))
