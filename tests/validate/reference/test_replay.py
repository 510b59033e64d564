"""The step that a CUDA graph holds, captured on the CPU in the way that a graph captures it."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from nbpatch.validate.reference.learner import Learner
from nbpatch.validate.reference.loop import Trainer, prepare
from nbpatch.validate.reference.settings import TrainerSettings
from tests.validate.reference.builders import tiny_task, train

SETTINGS = TrainerSettings(
    rates=(1e-3, 3e-3),
    curve=(0.0, 1.0, 0.1),
    weight_decays=(0.1, 0.0),
    momentum=0.9,
    max_grad_norm=0.5,
    label_smoothing=0.1,
    accumulation=2,
)
NEEDS_THE_HOST = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}


def capture_operations(action):
    """A replay runs none of the action's Python: only its operations, on the same memory."""
    recorded = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            assert operation.overloadpacket.__name__ not in NEEDS_THE_HOST
            if operation.namespace == "aten" and not operation.is_view:
                recorded.append((operation, args, kwargs or {}, result))
            return result

    @torch.no_grad()
    def replay():
        for operation, args, kwargs, kept in recorded:
            fresh = operation(*args, **kwargs)
            for old, new in zip(tree_leaves(kept), tree_leaves(fresh), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    action()
    with Recorder():
        action()
    return replay


@pytest.mark.parametrize(
    ("optimizer", "precision"),
    [
        ("AdamW", "fp32"),
        pytest.param("Adam", "fp32", marks=pytest.mark.matrix),
        ("SGD", "fp32"),
        ("AdamW", "fp16"),
    ],
)
def test_replays_train_as_the_plain_path_does_for_seed_after_seed(optimizer, precision):
    task, settings = tiny_task(0.2), replace(SETTINGS, optimizer=optimizer, precision=precision)
    trainer, slowdowns = prepare(task, settings, capture_operations)
    assert trainer.captured and not slowdowns
    steps = 28 if precision == "fp32" else 4  # the first crosses into a second stretch
    for seed in (1, 2):
        replayed, plain = trainer.train(seed, steps), train(task, settings, steps, seed)
        assert replayed.losses == pytest.approx(plain.losses, rel=1e-4)
        assert replayed.grad_norms == pytest.approx(plain.grad_norms, rel=2e-3)
        assert replayed.heldout_loss == pytest.approx(plain.heldout_loss, rel=1e-4)
        assert replayed.heldout_loss < replayed.initial_loss


def test_a_capture_that_fails_leaves_the_plain_path_and_a_note():
    def fail(action):
        action()
        raise RuntimeError("operation not permitted when stream is capturing")

    trainer, (note,) = prepare(tiny_task(), SETTINGS, fail)
    assert "CUDA graph" in note
    assert trainer.train(1, 5) == train(tiny_task(), SETTINGS, 5, seed=1)


def test_an_optimizer_that_cannot_be_replayed_is_not_captured():
    trainer, slowdowns = prepare(tiny_task(), replace(SETTINGS, optimizer="NAdam"), pytest.fail)
    assert (trainer.captured, slowdowns) == (None, [])


@pytest.mark.matrix
def test_compiled_parts_train_alike_and_are_compiled_once_for_both_sides():
    task, graphs = tiny_task(), []
    first, second = replace(SETTINGS, accumulation=1), TrainerSettings(rates=(1e-2,))

    def count(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=count):
        for settings in (first, second):
            compiled = Trainer(Learner(task, settings, compiled=True)).train(0, 5)
            plain = train(task, settings, 5)
            assert compiled.heldout_loss == pytest.approx(plain.heldout_loss, rel=1e-4)
    assert len(graphs) == 2  # the block, and the head with its loss
