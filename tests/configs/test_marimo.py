"""marimo notebooks, which marimo itself must still load and run after a patch."""

import runpy
from pathlib import Path

import pytest

from nbpatch.model.errors import Refusal
from nbpatch.notebook.files import document_from_sources
from nbpatch.notebook.marimo import keep_rules
from tests.configs.project import patch, reading, write

# The cells stand in another order than they run in.
NOTEBOOK = """\
import marimo

app = marimo.App()


@app.cell
def _(model, optimizer, torch):
    rates = []
    for _step in range(40):
        optimizer.zero_grad()
        model(torch.ones(1)).sum().backward()
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
    return


@app.cell
def _(model, peak, torch):
    optimizer = torch.optim.SGD(model.parameters(), lr=peak)
    return (optimizer,)


@app.cell
def _():
    import torch

    peak = 0.5
    model = torch.nn.Linear(1, 1)
    return model, peak, torch


if __name__ == "__main__":
    app.run()
"""


def rates():
    return runpy.run_path("train.py")["app"].run()[1]["rates"]


def test_the_rate_is_edited_in_its_own_cell():
    write({"train.py": NOTEBOOK})
    assert reading().value == 0.5
    patch()
    assert Path("train.py").read_text() == NOTEBOOK.replace("0.5", "3e-4")


def test_a_new_schedule_runs_under_marimo():
    write({"train.py": NOTEBOOK})
    outcome = patch(recipe="fix-stuck-loss", lr="0.01", warmup_steps="4")
    assert outcome.status == "changed", outcome.reason
    assert Path("train.py").read_text().startswith("import marimo\n\napp")
    seen = rates()
    assert (seen[0], max(seen)) == pytest.approx((0.0025, 0.01)) and seen[-1] < 0.002
    assert patch(recipe="fix-stuck-loss", lr="0.01", warmup_steps="4").status == "unchanged"


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("rates = []", "rates = peak = []", "a second cell would define `peak`"),
        ("peak = 0.5", "peak = optimizer", "depend on each other"),
        ("lr=peak", "lr=_step", "private to another cell"),
    ],
)
def test_a_patch_that_breaks_marimos_rules_is_refused(old, new, words):
    document = document_from_sources([NOTEBOOK], Path("train.py"))
    with pytest.raises(Refusal, match=words):
        keep_rules(document, document.with_sources({0: NOTEBOOK.replace(old, new)}))
