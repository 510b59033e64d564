"""The probe under each precision. `pytest -m gpu` runs the CUDA half."""

from pathlib import Path

import pytest

from nbpatch.model.place import Place
from nbpatch.notebook.files import document_from_sources
from nbpatch.validate.execute import record_run
from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.options import Options
from nbpatch.validate.trial import Trial
from tests.gpu import NEEDS_GPU, needs_gpu
from tests.validate.forked import SETUP, record
from tests.validate.records import verdict_of

LOOP = """
    model, X, y = model.to(DEVICE), X.to(DEVICE), y.to(DEVICE)
    opt = torch.optim.AdamW(model.parameters(), lr=0.02, fused=FUSED)
    scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**22, enabled=DTYPE == torch.float16)
    for _ in range(100):
        opt.zero_grad()
        with torch.autocast(DEVICE, dtype=DTYPE):
            loss = batch_loss()
        scaler.scale(loss).backward()
        scaler.unscale_(opt)
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        scaler.step(opt)
        scaler.update()
"""
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])


def train(device, dtype, fused, loop=LOOP):
    choices = f"DEVICE, DTYPE, FUSED = {device!r}, torch.{dtype}, {fused}"
    return record(SETUP, choices, loop, device=device)


@on_each_device
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("fused", [False, True])
def test_mixed_precision_passes_with_unscaled_norms(device, dtype, fused):
    found = train(device, dtype, fused)
    assert verdict_of(found) == ("pass", set())
    assert found.optimizers[0].device.startswith(device)
    assert found.steps[0].skipped == (dtype == "float16")
    first = next(step for step in found.steps if not step.skipped)
    assert 0.1 < first.grad_norm < 10
    assert first.final_norm == pytest.approx(0.1, rel=0.01)


@on_each_device
def test_a_fused_step_does_not_hide_a_clip_of_scaled_gradients(device):
    found = train(device, "float16", True, LOOP.replace("scaler.unscale_(opt)", "pass"))
    assert "clip-before-unscale" in verdict_of(found)[1]


ON_CUDA = "model, X, y = model.cuda(), X.cuda(), y.cuda()"


@needs_gpu
def test_no_step_between_two_surveys_waits_for_the_gpu():
    cell = """
        opt = torch.optim.AdamW(model.parameters(), lr=0.02, fused=True)
        for step in range(1, 100):
            torch.cuda.set_sync_debug_mode("error" if 34 <= step < 60 else "default")
            opt.zero_grad()
            F.cross_entropy(model(X), y).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            opt.step()
    """
    assert verdict_of(record(SETUP, ON_CUDA, cell)) == ("pass", set())


@needs_gpu
def test_the_replays_of_a_cuda_graph_are_steps():
    cell = """
        opt = torch.optim.AdamW(model.parameters(), lr=0.02, fused=True, capturable=True)
        def step():
            F.cross_entropy(model(X), y).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            opt.step()
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3): step(); opt.zero_grad()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph): step()
        for _ in range(100): graph.replay()
    """
    found = record(SETUP, ON_CUDA, cell)
    assert verdict_of(found) == ("pass", set())
    assert [step.replayed for step in found.steps] == [False] * 3 + [True] * 57


@needs_gpu
def test_a_device_side_assert_is_reported_at_its_own_line():
    cell = """import torch
table, head = torch.nn.Embedding(10, 8).cuda(), torch.nn.Linear(8, 8).cuda()
rows = table(torch.tensor([10], device="cuda"))
head(rows).sum().item()"""
    trial = Trial(document_from_sources([cell]), steps=10)
    (finding,) = judge(Path("a"), record_run(trial, Options()).record).findings
    assert finding.place == Place(1, 3)
    assert "index is out of range for an embedding" in finding.message
