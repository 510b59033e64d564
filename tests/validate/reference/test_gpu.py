"""Run with `pytest -m gpu`."""

from dataclasses import replace

import pytest
import torch

from nbpatch.model.errors import Refusal
from nbpatch.validate.options import Options
from nbpatch.validate.reference.device import can_compile
from nbpatch.validate.reference.learner import Learner
from nbpatch.validate.reference.loop import Trainer, prepare
from nbpatch.validate.reference.optimizers import REPLAYABLE
from nbpatch.validate.reference.replay import capture_cuda_graph
from nbpatch.validate.reference.settings import TrainerSettings
from tests.gpu import NEEDS_GPU
from tests.validate.reference.builders import experiment, summary, tiny_task, train

pytestmark = NEEDS_GPU

CUDA = torch.device("cuda")
SETTINGS = TrainerSettings(rates=(1e-3,), max_grad_norm=1.0, label_smoothing=0.1, accumulation=2)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_the_gpu_is_chosen_and_tells_good_from_bad(precision):
    after, before = summary(lr=1e-3, precision=precision), summary(lr=1e-7, precision=precision)
    result = experiment(after, before, Options())
    assert result.device.startswith("cuda")
    assert (result.before.verdict, result.verdict) == ("fail", "pass")
    assert result.reference.peak_memory > 4 * result.reference.parameters


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_step_never_waits_for_the_device(precision):
    task = tiny_task(0.5, CUDA)
    learner, batches = Learner(task, replace(SETTINGS, precision=precision)), task.batches(0)
    learner.step(next(batches), 1.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        measured = [learner.step(next(batches), 1.0) for _ in range(8)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.optimizers[0].defaults["fused"]
    assert torch.stack(measured)[:, 0].isfinite().all()


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("optimizer", REPLAYABLE)
def test_a_cuda_graph_trains_as_the_plain_path_does(optimizer, precision):
    task = tiny_task(0.2, CUDA)
    settings = replace(SETTINGS, optimizer=optimizer, precision=precision, curve=(0.0, 1.0, 0.1))
    trainer, slowdowns = prepare(task, settings)
    assert trainer.captured and not slowdowns
    for seed in (1, 2):
        plain = train(task, settings, 60, seed)
        assert trainer.train(seed, 60).losses == pytest.approx(plain.losses, rel=0.01)


def test_compiled_and_captured_blocks_train_as_plain_ones_do():
    if not can_compile(CUDA):
        pytest.skip("no Triton, or no C compiler")
    task, settings = tiny_task(device=CUDA), replace(SETTINGS, precision="bf16")
    fast = Trainer(Learner(task, settings, compiled=True), capture_cuda_graph).train(0, 30)
    assert fast.heldout_loss == pytest.approx(train(task, settings, 30).heldout_loss, rel=0.02)


@pytest.mark.parametrize("size", ["small", "large"])
def test_the_verdict_is_the_same_at_each_size(size):
    result = experiment(
        summary(lr=3e-4), summary(lr=3e-7), Options(), size=size, steps=None, seeds=2
    )
    assert (result.before.verdict, result.verdict, result.notes) == ("fail", "pass", ())


def test_running_out_of_memory_names_a_smaller_size():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**27 / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(Refusal, match=r"out of memory.*\n.*--size small"):
            experiment(summary(lr=3e-4), options=Options(), size="large")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
