"""The quick ways to measure many tensors agree with measuring each, and keep none alive."""

import math
import weakref

import pytest
import torch

from nbpatch.validate.probe.movement import Movement
from nbpatch.validate.probe.parameters import Parameters
from nbpatch.validate.probe.source import UserCode
from nbpatch.validate.probe.tensors import LARGE, finite_total, norms


@pytest.mark.parametrize("shapes", [[], [()], [(0,), (3, 5)], [(LARGE + 1,), (7,), (2, LARGE)]])
def test_the_total_is_that_of_all_values(shapes):
    torch.manual_seed(0)
    tensors = [torch.randn(shape, requires_grad=True) for shape in shapes]
    assert finite_total(tensors) == pytest.approx(math.hypot(*norms(tensors)), rel=1e-5)


@pytest.mark.parametrize(
    ("odd", "norm"),
    [
        (torch.tensor([math.inf]), math.inf),
        (torch.full((4,), 1e30), 2e30),
        (torch.ones(512**2, dtype=torch.bfloat16), 512),
        (torch.ones(512, 512).t(), 512),
        (torch.ones(4).to_sparse(), 2),
    ],
    ids=["infinite", "squares overflow", "half", "transposed", "sparse"],
)
def test_an_odd_tensor_is_measured_on_its_own(odd, norm):
    tensors = [torch.ones(9), odd]
    assert finite_total(tensors) is None
    assert norms(tensors) == pytest.approx([3, norm])


def test_movement_is_that_of_each_weight_whatever_its_size_and_type():
    weights = [
        torch.ones(()),
        torch.ones(90, 70).t(),
        torch.ones(0),
        torch.ones(4, dtype=torch.bfloat16),
        torch.ones(9, dtype=torch.complex64),
    ]
    movement = Movement()
    for steps in range(3):
        movement.note(weights, steps)
        for weight, move in zip(weights, (2, 0.5, 0, 1, 0.25), strict=True):
            weight.add_(move)
    assert (movement.share, movement.heading) == pytest.approx((4, 1))
    assert movement.distance == pytest.approx(math.sqrt(4**2 + 6300 + 4 * 2**2 + 9 * 0.5**2))


def test_a_history_goes_with_its_parameter():
    known, parameter = Parameters(UserCode(())), torch.nn.Parameter(torch.ones(3))
    history = weakref.ref(known.histories([parameter])[0])
    assert known.histories([parameter])[0] is history()
    del parameter
    assert history() is None
