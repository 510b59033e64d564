"""Run a generated notebook, and keep what the checks need beyond the optimizer's steps."""

import contextlib
import io
import json
import os
import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.optim.swa_utils import AveragedModel

from tests.harness.running import execute


class PowerCut(BaseException):
    pass


@dataclass
class Observation:
    runs: list = field(default_factory=list)
    variables: dict = field(default_factory=dict)
    evaluations: list = field(default_factory=list)  # each loss that had no gradient
    dtypes: set = field(default_factory=set)  # of the layers' outputs, in training
    averaged: Counter = field(default_factory=Counter)  # updates of each weight average
    logged: list = field(default_factory=list)
    tf32: bool = False
    clips_more: bool = False  # whether a clip took in gradients that no optimizer steps on


def observe(cells, seed=0, cut_after=None):
    """With `cut_after` steps, the run is stopped there, and a second one in its folder observed."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if cut_after:
            with contextlib.suppress(PowerCut), _cutting(cut_after):
                _run(cells, seed)
        return _run(cells, seed)


def _cutting(steps):
    left = iter(range(steps - 1))

    def cut(*_):
        if next(left, None) is None:
            raise PowerCut

    return register_optimizer_step_post_hook(cut)


def _run(cells, seed):
    seen = Observation()
    cross_entropy, average = torch.nn.functional.cross_entropy, AveragedModel.update_parameters
    clip, made = torch.nn.utils.clip_grad_norm_, []

    def clipped(parameters, *args, **kwargs):
        parameters = list(parameters)
        held = {p for each in made for group in each.param_groups for p in group["params"]}
        seen.clips_more |= any(p.grad is not None and p not in held for p in parameters)
        return clip(parameters, *args, **kwargs)

    def grouped(optimizer, group, add=torch.optim.Optimizer.add_param_group):
        made.append(optimizer)
        add(optimizer, group)

    def evaluated(*args, **kwargs):
        loss = cross_entropy(*args, **kwargs)
        seen.evaluations += [] if loss.requires_grad else [loss.mean().item()]
        return loss

    def averaged(self, model):
        seen.averaged[self] += 1
        average(self, model)

    def forward(module, _, output):
        if isinstance(module, torch.nn.Linear) and output.requires_grad:
            seen.dtypes.add(output.dtype)

    torch.manual_seed(seed)
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        register_module_forward_hook(forward),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        monkeypatch.setattr(torch.nn.functional, "cross_entropy", evaluated)
        monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", clipped)
        monkeypatch.setattr(torch.optim.Optimizer, "add_param_group", grouped)
        monkeypatch.setattr(AveragedModel, "update_parameters", averaged)
        monkeypatch.setattr(os, "environ", os.environ.copy())
        torch.backends.cuda.matmul.allow_tf32 = False
        if state := sys.modules.get("accelerate.state"):
            state.AcceleratorState._reset_state(reset_partial_state=True)
            state.GradientState._reset_state()
        training = execute(cells)
    seen.runs, seen.variables = training.runs, training.variables
    seen.tf32 = torch.backends.cuda.matmul.allow_tf32
    for path in Path().glob("*.jsonl"):
        seen.logged += map(json.loads, path.read_text().splitlines())
    return seen
