import copy
import math
from dataclasses import replace
from itertools import islice

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from nbpatch.validate.reference.learner import Learner
from nbpatch.validate.reference.loop import TrainerJob
from nbpatch.validate.reference.options import BASE_SIZE
from nbpatch.validate.reference.runs import train_all
from nbpatch.validate.reference.settings import TrainerSettings
from nbpatch.validate.reference.tasks import build_task
from tests.validate.reference.builders import CPU, tiny_task, train

ADAMW = TrainerSettings(rates=(3e-3,))


@pytest.mark.parametrize("recall_share", [0.0, 1.0])
def test_steps_match_a_plain_pytorch_loop(recall_share):
    task = build_task(replace(BASE_SIZE, tokens=20_000), None, recall_share, CPU)
    settings = TrainerSettings(
        optimizer="SGD",
        rates=(0.5,),
        momentum=0.8,
        weight_decays=(0.05,),
        max_grad_norm=0.3,
        label_smoothing=0.1,
        accumulation=3,
    )
    learner = Learner(task, settings)
    model = copy.deepcopy(learner.model)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.8, weight_decay=0.05)

    for factor, batch in zip([0.2, 1.0, 0.5], task.batches(0), strict=False):
        optimizer.zero_grad()
        logits, targets = model(batch.inputs), batch.targets.flatten()
        loss = functional.cross_entropy(logits, targets, label_smoothing=0.1)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        optimizer.param_groups[0]["lr"] = 0.5 * factor
        optimizer.step()

        assert norm > 0.3
        expected = torch.stack([loss, functional.cross_entropy(logits, targets), norm])
        torch.testing.assert_close(learner.step(batch, factor), expected, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(learner.model.state_dict(), model.state_dict())


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_step_reads_no_value_back_from_a_tensor(precision):
    task = tiny_task(0.5)
    settings = replace(ADAMW, max_grad_norm=1.0, label_smoothing=0.1, precision=precision)
    learner, operations = Learner(task, settings), set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            operations.add(operation.overloadpacket.__name__)
            return operation(*args, **(kwargs or {}))

    with Recorder():
        for batch in islice(task.batches(0), 3):
            learner.step(batch, 1.0)
    assert "_fused_adamw_" in operations
    assert not operations & {"_local_scalar_dense", "nonzero", "masked_select"}


def test_the_model_cannot_see_ahead():
    task = tiny_task()
    model, inputs = Learner(task, ADAMW).model, task.heldout.inputs[0, :1]
    changed = inputs.clone()
    changed[0, 8] += 1
    torch.testing.assert_close(model(inputs)[:8], model(changed)[:8])
    assert not torch.allclose(model(inputs)[9:], model(changed)[9:])


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_follows_full_precision_with_unscaled_figures(precision):
    task = tiny_task()

    def measured(settings):
        learner = Learner(task, settings)
        return torch.stack([learner.step(batch, 1.0) for batch in islice(task.batches(0), 3)])

    full, half = measured(ADAMW), measured(replace(ADAMW, precision=precision))
    assert not torch.equal(half, full)
    torch.testing.assert_close(half, full, rtol=0.03, atol=0)


def test_groups_keep_their_rates_in_order_and_gains_get_the_least_decay():
    settings = TrainerSettings(rates=(1e-5, 1e-3), weight_decays=(0.1, 0.0), betas=(0.8, 0.9))
    learner = Learner(build_task(replace(BASE_SIZE, tokens=20_000), None, 0.0, CPU), settings)
    groups = {p: group for group in learner.optimizers[0].param_groups for p in group["params"]}
    model = learner.model

    assert set(groups) == set(model.parameters())
    assert [
        (groups[p]["lr"], groups[p]["weight_decay"], groups[p]["betas"])
        for p in (model.tokens, model.head_gain, model.head)
    ] == [(1e-5, 0.1, (0.8, 0.9)), (1e-3, 0.0, (0.8, 0.9)), (1e-3, 0.1, (0.8, 0.9))]


def test_a_lost_run_stops_early():
    trace = train(tiny_task(), TrainerSettings(rates=(3.0,)), steps=200)
    assert len(trace.losses) < 200


def test_runs_side_by_side_equal_runs_alone():
    task, jobs = tiny_task(), [TrainerJob(ADAMW, seed, steps=10) for seed in range(2)]
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        together = train_all(task, jobs).traces
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    for job in jobs:
        assert together[job].losses == pytest.approx(
            train(task, ADAMW, 10, job.seed).losses, rel=1e-4
        )
    assert together[jobs[0]].losses != together[jobs[1]].losses


def test_momentum_starts_from_zero_though_the_scaler_skips_the_first_step():
    learner = Learner(tiny_task(), TrainerSettings(optimizer="SGD", rates=(0.1,), momentum=0.9))
    (optimizer,) = learner.optimizers
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(sum(weight.sum() for weight in learner.parameters) * math.inf).backward()
    torch.use_deterministic_algorithms(True)  # fills fresh memory with NaN
    try:
        scaler.step(optimizer)
    finally:
        torch.use_deterministic_algorithms(False)
    assert not any(optimizer.state[p]["momentum_buffer"].any() for p in learner.parameters)
