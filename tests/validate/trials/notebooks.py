"""A small classifier, in parts that tests vary."""

from pathlib import Path

from nbpatch.notebook.files import document_from_sources

DATA = """\
import torch
from torch import nn
import torch.nn.functional as F
torch.manual_seed(0)
x = torch.randn(600, 6)
y = (x @ torch.randn(6, 3)).argmax(1)
model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3))"""
TRAINING = """\
STEPS = 80
opt = torch.optim.Adam(model.parameters(), lr=2e-2)
for step in range(STEPS):
    rows = torch.randint(400, (32,))
    loss = F.cross_entropy(model(x[rows]), y[rows])
    opt.zero_grad()
    loss.backward()
    opt.step()"""
EVALUATION = "result = (model(x[400:]).argmax(1) == y[400:]).float().mean().item()"


def sources(*changes, evaluation=EVALUATION):
    """`changes` are old and new text, in turn."""
    cells = [DATA, TRAINING, evaluation]
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert any(old in cell for cell in cells), old
        cells = [cell.replace(old, new) for cell in cells]
    return cells


def document(folder, *changes, **parts):
    return document_from_sources(sources(*changes, **parts), Path(folder, "a.ipynb"))
