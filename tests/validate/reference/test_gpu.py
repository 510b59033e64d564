"""Run with `pytest -m gpu`."""

from dataclasses import replace

import pytest
import torch

from nbpatch.model.errors import Refusal
from nbpatch.validate.options import Options
from nbpatch.validate.reference.device import can_compile
from nbpatch.validate.reference.loop import Job, Learner, train
from nbpatch.validate.reference.settings import Settings
from tests.validate.reference.builders import experiment, summary, tiny_task

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]

CUDA = torch.device("cuda")
SETTINGS = Settings(rates=(1e-3,), max_grad_norm=1.0, label_smoothing=0.1, accumulation=2)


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
    learner, batches = Learner(task, replace(SETTINGS, precision=precision), 0), task.batches(0)
    learner.step(next(batches), 1.0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        measured = [learner.step(next(batches), 1.0) for _ in range(8)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.optimizers[0].defaults["fused"]
    assert torch.stack(measured)[:, 0].isfinite().all()


def test_compiled_blocks_train_as_plain_ones_do():
    if not can_compile(CUDA):
        pytest.skip("no Triton, or no C compiler")
    task, job = tiny_task(device=CUDA), Job(replace(SETTINGS, precision="bf16"), 0, steps=30)
    compiled, plain = train(task, job, compiled=True), train(task, job)
    assert compiled.heldout_loss == pytest.approx(plain.heldout_loss, rel=0.02)


def test_running_out_of_memory_names_a_smaller_size():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**27 / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(Refusal, match=r"out of memory.*--size small"):
            experiment(summary(lr=3e-4), options=Options(), size="large")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
