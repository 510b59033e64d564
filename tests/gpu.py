"""Marks the tests that `pytest -m gpu` runs."""

import pytest
import torch

NEEDS_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


def needs_gpu(test):
    for mark in NEEDS_GPU:
        test = mark(test)
    return test
