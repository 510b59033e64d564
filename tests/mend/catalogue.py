"""The faulty notebooks in cases/, each written in its own way.

A case gives its `recipe`, its `code`, and what `holds` once it is mended and not before. In
`with`, «code» stands for that expression's exact site. `shows` is the cause that the code
shows without a run, `same` are expressions that the mend must leave as they are on the same
weights, and `refused` are words of the refusal.
"""

import ast
import re
from pathlib import Path

import pytest
import yaml

PRELUDE = """
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

labels = torch.arange(128) % 4
table = torch.eye(4, 8)[labels] * 3 + torch.randn(128, 8) * 0.3
loader = DataLoader(TensorDataset(table, labels), batch_size=32)
text = torch.arange(400) % 7

def fit(model, loss_of, epochs=8, lr=0.05):
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)
    for epoch in range(epochs):
        for x, y in loader:
            loss = loss_of(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return loss.item()
"""


def cases(keep=lambda case: True):
    found = []
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml")):
        for name, case in yaml.safe_load(path.read_text("utf-8")).items():
            marks = [pytest.mark.matrix] if path.stem == "frameworks" else []
            if keep(case):
                found.append(pytest.param(case, id=name, marks=marks))
    return found


def cells_of(case):
    return [PRELUDE.strip(), *(cell.strip("\n") for cell in case["code"].split("# %%\n"))]


def parameters_of(case):
    def site(match):
        for number, cell in list(enumerate(cells_of(case), 1))[::-1]:
            for node in ast.walk(ast.parse(cell)):
                if isinstance(node, ast.expr) and ast.get_source_segment(cell, node) == match[1]:
                    end = f"{node.end_lineno}:{node.end_col_offset}"
                    return f"{number}:{node.lineno}:{node.col_offset}-{end}"
        raise LookupError(match[1])

    given = case.get("with", {})
    return {name: re.sub("«(.*?)»", site, str(value)) for name, value in given.items()}
