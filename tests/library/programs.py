"""Small training programs, each one cell, for the recipes of the library."""

from textwrap import dedent

SETUP = """
import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

EPOCHS = 3
BATCH = 4
RATE = 0.05
torch.manual_seed(0)
inputs = torch.randn(40, 6)
labels = (inputs.sum(dim=1) > 0).long()
loader = DataLoader(TensorDataset(inputs, labels), batch_size=BATCH)
model = nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 2))
"""
OPTIMIZER = "optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, weight_decay=0.1)\n"

TOP_LEVEL = """
for epoch in range(EPOCHS):
    for x, y in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
"""
IN_FUNCTIONS = """
def one_epoch(net, opt):
    for x, y in loader:
        logits = net(x)
        objective = F.cross_entropy(logits, y)
        objective.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        opt.step()
        opt.zero_grad()

def fit(net, opt):
    for epoch in range(1, EPOCHS + 1):
        one_epoch(net, opt)

fit(model, optimizer)
"""
IN_A_CLASS = """
class Coach:
    def __init__(self, net, opt):
        self.net, self.opt = net, opt

    def sweep(self):
        for number, (x, y) in enumerate(loader, 1):
            self.opt.zero_grad()
            loss = F.cross_entropy(self.net(x), y)
            loss.backward()
            self.opt.step()

    def fit(self):
        for epoch in range(EPOCHS):
            self.sweep()

Coach(model, optimizer).fit()
"""
SCALED_WINDOWS = """
scaler = torch.amp.GradScaler("cpu")
for epoch in range(EPOCHS):
    for index, (x, y) in enumerate(loader):
        loss = F.cross_entropy(model(x), y) / 3
        scaler.scale(loss).backward()
        if (index + 1) % 3 == 0:
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
"""
PLAIN_LOOPS = {"top level": TOP_LEVEL, "functions": IN_FUNCTIONS, "class": IN_A_CLASS}
LOOPS = {**PLAIN_LOOPS, "scaled windows": SCALED_WINDOWS}
STEPS = {**dict.fromkeys(PLAIN_LOOPS, 30), "scaled windows": 12}
BREAK = """
calls = []
def interrupt(*_):
    calls.append(1)
    if len(calls) == BREAK_AT:
        raise InterruptedError
model.register_forward_hook(interrupt)
"""
TRAINER = (
    SETUP
    + """
from transformers import Trainer, TrainingArguments

class Wrapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = model

    def forward(self, x, labels):
        logits = self.net(x)
        types.add(logits.dtype)
        return {"loss": F.cross_entropy(logits, labels)}

types = set()
train = [{"x": x, "labels": y} for x, y in zip(inputs, labels)]
dev = [{"x": x, "labels": 1 - y} for x, y in zip(inputs, labels)]
args = TrainingArguments(
    "out", learning_rate=RATE, num_train_epochs=6, logging_steps=5, use_cpu=True, report_to=[]
)
trainer = Trainer(Wrapped(), args, train_dataset=train, eval_dataset=dev)
trainer.train()
"""
)
LIGHTNING = (
    SETUP
    + """
import lightning as L

class Module(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = model

    def training_step(self, batch, index):
        logits = self.net(batch[0])
        types.add(logits.dtype)
        return F.cross_entropy(logits, batch[1])

    def validation_step(self, batch, index):
        self.log("val_loss", F.cross_entropy(self.net(batch[0]), 1 - batch[1]))

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=RATE)

types = set()
trainer = L.Trainer(max_epochs=6, accelerator="cpu", logger=False, enable_progress_bar=False)
trainer.fit(Module(), loader, loader)
"""
)


def program(loop, before="", optimizer=OPTIMIZER):
    return SETUP + optimizer + dedent(before) + "\n" + dedent(loop)
