"""What the probe records is true, and recording it changes nothing."""

import ast
import textwrap
from pathlib import Path

import pytest
import torch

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
"""


@pytest.mark.parametrize("fused", [False, True])
def test_the_record_is_that_of_a_run_without_the_probe(fused):
    torch.manual_seed(0)
    exec(SETUP + textwrap.dedent(SCALED % fused), alone := {})
    losses, norms = zip(*alone["seen"], strict=True)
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


DEEP = """
    model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(20)), nn.Linear(8, 4))
    opt = torch.optim.SGD(model.parameters(), 0.01)
"""


@pytest.mark.parametrize(
    "change",
    [
        "if step == 21: [p.grad.mul_(3) for p in model.parameters()]",
        "if step == 21: opt.zero_grad()",
        "model[7].weight.grad.add_(1)",
        "model[7].weight.grad.data.add_(1)",
    ],
    ids=["all, once", "cleared, once", "one, always", "one, with no new version"],
)
def test_a_change_after_the_clip_is_in_the_final_norm(change):
    cell = f"""
        for step in range(25):
            opt.zero_grad()
            batch_loss().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            {change}
            gradients = [p.grad for p in model.parameters() if p.grad is not None]
            opt.param_groups[0]["lr"] = 1e-6 * nn.utils.get_total_norm(gradients).item()
            opt.step()
    """
    steps = record(SETUP, DEEP, cell).steps
    assert len(steps) == 25
    assert [s.final_norm for s in steps] == pytest.approx([s.rate * 1e6 for s in steps], rel=1e-3)


def test_gradients_that_are_carried_only_between_surveys_are_seen():
    cell = """
        for step in range(1, 30):
            if step not in (21, 24): opt.zero_grad()
            batch_loss().backward()
            opt.step()
    """
    carried = {step.step: len(step.carried) for step in record(SETUP, DEEP, cell).steps}
    assert {step: count for step, count in carried.items() if count} == {21: 42, 24: 42}


def test_the_probe_imports_nothing_of_nbpatch():
    root = Path(nbpatch.validate.probe.__file__).parent
    for file in root.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "nbpatch" not in ast.unparse(node), file
                assert getattr(node, "level", 0) <= len(file.relative_to(root).parts), file
