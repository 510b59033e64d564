import os

import pytest
import torch


@pytest.fixture(autouse=True)
def clean_slate(in_tmp_path):
    """Patched code writes files beside itself, and sets torch's global switches."""
    matmul = torch.backends.cuda.matmul
    before = matmul.allow_tf32
    yield
    matmul.allow_tf32 = before


@pytest.fixture
def fresh_frameworks(monkeypatch):
    """They keep their settings in shared state and in the environment."""
    from accelerate.state import AcceleratorState, GradientState

    monkeypatch.setattr(os, "environ", os.environ.copy())
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
