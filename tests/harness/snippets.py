"""The helpers of `patching`, for a snippet that trains the model of `SETUP`.

`SETUP` is the first cell, `# %%` starts a further one, and the result is a list of cells.
"""

import re
from textwrap import dedent, indent

from tests.harness import patching

# Ten batches an epoch, with gradients large enough that every clip binds.
SETUP = """\
import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset

X = 20 * torch.randn(40, 6)
Y = torch.randint(3, (40,))
dataset = TensorDataset(X, Y)
loader = DataLoader(dataset, batch_size=4)
model = nn.Sequential(nn.Linear(6, 8), nn.Linear(8, 3))"""

# Words that stand for lines which many snippets share.
SHORTHAND = {
    "TINY_BERT": """\
import transformers as hf
sizes = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1)
config = hf.BertConfig(vocab_size=9, initializer_range=1.0, num_labels=3, **sizes)
bert = hf.BertForSequenceClassification(config)
rows = [{"input_ids": torch.randint(9, (4,)), "labels": i % 3} for i in range(40)]
quiet = dict(use_cpu=True, report_to="none", save_strategy="no", disable_tqdm=True)""",
    "LIGHTNING_MODULE": """\
import lightning as L
quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
class Base(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = model
    def training_step(self, batch, index):
        return F.cross_entropy(self.net(batch[0]), batch[1], label_smoothing=0.1)""",
    "EACH_BATCH": "for epoch in range(3):\n    for x, y in loader:\n        UPDATE",
    "UPDATE": "optimizer.zero_grad()\nF.cross_entropy(model(x), y).backward()\noptimizer.step()",
}


def cells(code):
    """A list is taken as the cells themselves."""
    if isinstance(code, list):
        return code
    return [SETUP, *(cell.strip("\n") for cell in re.split(r"(?m)^# %%$", expand(code)))]


def expand(code):
    code = dedent(code)
    for word, lines in SHORTHAND.items():
        code = re.sub(rf"(?m)^( *){word}$", lambda at, lines=lines: indent(lines, at[1]), code)
    return code


def apply(recipe, code, *args, **options):
    return patching.apply(recipe, cells(code), *args, **options)


def warnings_of(recipe, code, **options):
    return "\n".join(apply(recipe, code, **options)[0].warnings)


def patched(recipe, code, **options):
    return patching.patched(recipe, cells(code), **options)


def becomes(recipe, before, after, **options):
    return patching.becomes(recipe, cells(before), cells(after), **options)


def refused(recipe, code, words, **options):
    return patching.refused(recipe, cells(code), words, **options)


def inspect(code, files=None):
    return patching.inspect(cells(code), files)


def read(code, name="lr", files=None):
    return patching.settings(cells(code), files)[name]
