"""Capture a whole optimizer step in a CUDA graph, and replay it with no Python in between."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from nbpatch.validate.reference.learner import Learner
from nbpatch.validate.reference.tasks import Batch

Action = Callable[[], None]
# Records what an action does to tensors, and returns an action that does the same again.
Capture = Callable[[Action], Action]

_WARM_UP_STEPS = 3


def capture_cuda_graph(action: Action) -> Action:
    # What is made at the first step, such as the optimizer's state, has to exist beforehand.
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    # This block also restores the stream after a failed capture, which `graph` does not.
    with torch.cuda.stream(stream), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*capturable=True")  # said of each uncaptured step
        for _ in range(_WARM_UP_STEPS):
            action()
        with torch.cuda.graph(graph, stream=stream):
            action()
    torch.cuda.current_stream().wait_stream(stream)
    return graph.replay


class CapturedStep:
    """A step that finds its batch and rate in fixed tensors, at a position that it moves on.

    So the host fills those tensors once for a stretch of steps, and a step is a single launch.
    """

    def __init__(self, learner: Learner, capture: Capture) -> None:
        self._learner = learner
        self._stretch = next(learner.task.stretches(seed=0))
        length, device = len(self._stretch.inputs), learner.task.device
        self._factors = torch.zeros(length, device=device)
        self._measured = torch.zeros(length, 3, device=device)
        self._position = torch.zeros(1, dtype=torch.long, device=device)
        for optimizer in learner.optimizers:
            for group in optimizer.param_groups:
                group["capturable"] = device.type == "cuda"
        self._replay = capture(self._step)

    def _step(self) -> None:
        inputs, targets, factor = (
            tensor.index_select(0, self._position)[0] for tensor in (*self._stretch, self._factors)
        )
        measured = self._learner.step(Batch(inputs, targets), factor)
        self._measured.index_copy_(0, self._position, measured[None])
        self._position.add_(1)

    def run(self, stretch: Batch, factors: Sequence[float]) -> Tensor:
        """A step for each factor. Returns a row of `Learner.step`'s figures for each."""
        for fixed, given in zip(self._stretch, stretch, strict=True):
            fixed.copy_(given)
        self._factors[: len(factors)] = torch.tensor(factors)
        self._position.zero_()
        for _ in factors:
            self._replay()
        return self._measured[: len(factors)]
