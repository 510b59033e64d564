"""What the probe records is true, and recording it changes nothing."""

import ast
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import nbpatch.validate.probe
from tests.validate.forked import SETUP, record

SCALED = """
    model.insert(2, nn.Dropout(0.3))
    opt = torch.optim.AdamW(model.parameters(), lr=0.02, fused=%s)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20)
    seen = []
    for epoch in range(2):
        for xb, yb in loader:
            opt.zero_grad()
            with torch.autocast("cpu", dtype=torch.float16):
                loss = F.cross_entropy(model(xb), yb)
            scaler.scale(loss).backward()
            scaler.unscale_(opt)
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.2).item()
            scaler.step(opt)
            scaler.update()
            seen.append((loss.item(), norm if math.isfinite(norm) else None))
    print(seen)
"""


@pytest.mark.parametrize("fused", [False, True])
def test_the_record_is_that_of_a_run_without_the_probe(fused):
    script = f"import torch; torch.manual_seed(0)\n{SETUP}{textwrap.dedent(SCALED % fused)}"
    alone = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    losses, norms = zip(*ast.literal_eval(alone.stdout.decode()), strict=True)
    steps = record(SETUP, SCALED % fused).steps
    assert tuple(step.loss for step in steps) == losses
    assert [step.skipped for step in steps] == [norm is None for norm in norms]
    assert steps[0].skipped
    taken = [(step, norm) for step, norm in zip(steps, norms, strict=True) if norm]
    assert [(step.grad_norm, step.final_norm) for step, _ in taken] == [
        pytest.approx((norm, min(norm, 0.2)), rel=1e-4) for _, norm in taken
    ]


def test_a_subclass_that_calls_its_base_steps_once():
    cell = """
        class Mine(torch.optim.Adam):
            def step(self): super().step()
        opt = Mine([{"params": model[0].weight, "lr": 0.5}, {"params": model[2].weight}])
        for _ in range(7): train_step()
    """
    assert [step.rates for step in record(SETUP, cell).steps] == [[0.5, 0.001]] * 7


def test_the_budget_is_spent_on_the_chosen_run():
    cell = """
        kept = []
        def train(rate):
            global model, opt
            model = nn.Linear(8, 4)
            kept.append(model)
            opt = torch.optim.SGD(model.parameters(), rate)
            for _ in range(30): train_step()
        train(0.1)
        train(0.2)
    """
    found = record(SETUP, cell, steps=9, run=2)
    assert [step.rate for step in found.steps] == [0.2] * 9
    assert found.outsiders == []


def test_the_probe_imports_nothing_of_nbpatch():
    root = Path(nbpatch.validate.probe.__file__).parent
    for file in root.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "nbpatch" not in ast.unparse(node), file
                assert getattr(node, "level", 0) <= len(file.relative_to(root).parts), file
