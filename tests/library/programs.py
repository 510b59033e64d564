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


def program(loop, before="", optimizer=OPTIMIZER):
    return SETUP + optimizer + dedent(before) + "\n" + dedent(loop)
