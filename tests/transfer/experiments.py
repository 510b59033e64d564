"""One small experiment in each framework, and a way to watch it train."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from nbpatch.notebook.files import document_from_sources, read_document

SAMPLES = Path(__file__).parents[2] / "sample_notebooks"

DATA = """\
import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X = 30 * torch.randn(96, 6)
Y = torch.randint(3, (96,))"""

LOOP = """\
RATE = 2e-3
RAMP = 4
EPOCHS = 2
BATCH = 8
loader = DataLoader(TensorDataset(X, Y), batch_size=BATCH)
net = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.AdamW(net.parameters(), lr=RATE, weight_decay=0.1)
total = EPOCHS * 12

def factor(step):
    if step < RAMP:
        return (step + 1) / RAMP
    return 0.1 + 0.9 * 0.5 * (1 + math.cos(math.pi * (step - RAMP) / (total - RAMP)))

sched = torch.optim.lr_scheduler.LambdaLR(opt, factor)
for epoch in range(EPOCHS):
    for x, y in loader:
        loss = F.cross_entropy(net(x), y, label_smoothing=0.1)
        opt.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 0.5)
        opt.step()
        sched.step()"""

TRAINER = """\
from transformers import PretrainedConfig, Trainer, TrainingArguments

class Net(nn.Module):
    config = PretrainedConfig()

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 3)

    def forward(self, x, labels=None):
        logits = self.layer(x)
        return {"logits": logits} | ({} if labels is None else {"loss": F.nll_loss(logits, labels)})

args = TrainingArguments(
    "out",
    learning_rate=1e-3,
    weight_decay=0.05,
    max_grad_norm=0.25,
    warmup_steps=6,
    label_smoothing_factor=0.2,
    lr_scheduler_type="linear",
    per_device_train_batch_size=4,
    max_steps=30,
    save_strategy="no",
    report_to="none",
    use_cpu=True,
    disable_tqdm=True,
)
rows = [{"x": x, "labels": y} for x, y in zip(X, Y)]
Trainer(Net(), args, train_dataset=rows).train()"""

LIGHTNING = """\
import lightning as L

class Lit(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 3)

    def training_step(self, batch, index):
        return F.cross_entropy(self.layer(batch[0]), batch[1], label_smoothing=0.05)

    def configure_optimizers(self):
        adamw = torch.optim.AdamW(self.parameters(), lr=3e-3, weight_decay=0.02)
        steps = self.trainer.estimated_stepping_batches

        def shape(n):
            if n < 8:
                return (n + 1) / 8
            return 0.5 * (1 + math.cos(math.pi * (n - 8) / (steps - 8)))

        decay = torch.optim.lr_scheduler.LambdaLR(adamw, shape)
        return {"optimizer": adamw, "lr_scheduler": {"scheduler": decay, "interval": "step"}}

trainer = L.Trainer(
    max_steps=36,
    gradient_clip_val=0.75,
    accelerator="cpu",
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(Lit(), DataLoader(TensorDataset(X, Y), batch_size=16))"""

PLAIN = """\
WIDTH = 8
model = nn.Sequential(nn.Linear(6, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 3))
batches = DataLoader(TensorDataset(X, Y), batch_size=32, shuffle=True)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
for step in range(20):
    inputs, labels = X[step : step + 8], Y[step : step + 8]
    cost = F.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    cost.backward()
    optimizer.step()"""


def edited(code, *pairs):
    """`code` with each old text replaced by the new one that follows it."""
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in code
        code = code.replace(old, new)
    return code


def experiment(code, *pairs):
    return document_from_sources([DATA, edited(code, *pairs)])


def sample(name):
    return read_document(SAMPLES / f"{name}.ipynb")


def code_of(document):
    return "\n".join(cell.source for cell in document.cells)


@dataclass
class Training:
    """What the optimizer saw at each step, and each amount of smoothing in a trained loss."""

    rates: list = field(default_factory=list)
    norms: list = field(default_factory=list)
    decays: set = field(default_factory=set)
    smoothings: set = field(default_factory=set)


def watch(document):
    import torch
    from torch.optim.optimizer import register_optimizer_step_post_hook

    seen, cross_entropy = Training(), torch.nn.functional.cross_entropy

    def on_step(optimizer, *_):
        groups = optimizer.param_groups
        grads = [
            p.grad.flatten() for group in groups for p in group["params"] if p.grad is not None
        ]
        seen.rates.append(max(group["lr"] for group in groups))
        seen.norms.append(torch.cat(grads).norm().item())
        seen.decays.add(max(group["weight_decay"] for group in groups))

    def on_loss(logits, *arguments, **keywords):
        if logits.requires_grad:
            seen.smoothings.add(keywords.get("label_smoothing", 0.0))
        return cross_entropy(logits, *arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch, register_optimizer_step_post_hook(on_step):
        patch.setattr(torch.nn.functional, "cross_entropy", on_loss)
        patch.setattr("sys.argv", ["notebook"])
        exec(compile(code_of(document), "<notebook>", "exec"), {"__name__": "__main__"})
    return seen


def assert_curve(rates, peak, warmup, shape, floor):
    """Libraries differ by one step on where a warmup starts, so that much is allowed."""

    def expected(step):
        if step < warmup:
            return peak * step / warmup
        done = min(1, (step - warmup) / (len(rates) - warmup))
        left = (1 + math.cos(math.pi * done)) / 2 if shape == "cosine" else 1 - done
        return peak * (floor + (1 - floor) * left)

    assert max(rates) == pytest.approx(peak)
    for step, rate in enumerate(rates):
        low, high = sorted((expected(step), expected(step + 1)))
        assert low - peak * 1e-6 <= rate <= high + peak * 1e-6, f"step {step}"
