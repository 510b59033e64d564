"""The quick total of norms agrees with the norms of each tensor, or leaves it to them."""

import math

import pytest
import torch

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
        (torch.ones(4, dtype=torch.bfloat16), 2),
        (torch.ones(2, 2).t(), 2),
        (torch.ones(4).to_sparse(), 2),
    ],
    ids=["infinite", "squares overflow", "half", "transposed", "sparse"],
)
def test_an_odd_tensor_is_measured_on_its_own(odd, norm):
    tensors = [torch.ones(9), odd]
    assert finite_total(tensors) is None
    assert norms(tensors) == pytest.approx([3, norm])
