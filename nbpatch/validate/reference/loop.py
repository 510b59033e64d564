"""Training runs of the reference model, by the fastest path that works on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from nbpatch.validate.reference.device import can_compile, is_out_of_memory
from nbpatch.validate.reference.learner import Learner
from nbpatch.validate.reference.optimizers import REPLAYABLE
from nbpatch.validate.reference.replay import Capture, CapturedStep, capture_cuda_graph
from nbpatch.validate.reference.settings import TrainerSettings
from nbpatch.validate.reference.tasks import STRETCH, Batch, Task
from nbpatch.validate.reference_results import SeedResult

# A run is given up when its loss stays this many times its first value for a whole stretch.
_HOPELESS = 5
_NOT_COMPILED = "torch.compile does not work on this device or setup, so the runs were slower."
_NOT_CAPTURED = "The step could not be captured in a CUDA graph, so the runs were slower."


@dataclass(frozen=True)
class TrainerJob:
    settings: TrainerSettings
    seed: int
    steps: int


class Trainer:
    """Trains one learner from seed after seed: step by step, or with `capture` by replays."""

    def __init__(self, learner: Learner, capture: Capture | None = None) -> None:
        self.learner = learner
        self.captured = CapturedStep(learner, capture) if capture else None

    def train(
        self,
        seed: int,
        steps: int,
        on_steps: Callable[[int, float], None] = lambda steps, loss: None,
    ) -> SeedResult:
        """`on_steps` hears after each stretch how many more steps are done, and the latest loss."""
        learner = self.learner
        (learner.start_in_place if self.captured else learner.start)(seed)
        run = self.captured.run if self.captured else self._run_plainly
        initial_loss = learner.heldout_loss()
        factors = learner.settings.factors(steps)
        rows: list[list[float]] = []
        for start, stretch in zip(
            range(0, steps, STRETCH), learner.task.stretches(seed), strict=False
        ):
            rows += run(stretch, factors[start : start + STRETCH]).tolist()
            on_steps(len(rows) - start, rows[-1][0])
            lowest = min(plain for _, plain, _ in rows[start:])
            if not math.isfinite(rows[-1][0]) or lowest > _HOPELESS * initial_loss:
                break
        losses, plain_losses, grad_norms = zip(*rows, strict=True)
        return SeedResult(
            seed=seed,
            initial_loss=initial_loss,
            heldout_loss=learner.heldout_loss(),
            losses=losses,
            plain_losses=plain_losses,
            grad_norms=grad_norms,
            factors=tuple(factors[: len(rows)]),
        )

    def _run_plainly(self, stretch: Batch, factors: Sequence[float]) -> Tensor:
        return torch.stack(list(map(self.learner.step, map(Batch, *stretch), factors)))


def prepare(
    task: Task, settings: TrainerSettings, capture: Capture | None = None
) -> tuple[Trainer, list[str]]:
    """A trainer that has taken a trial step, and a note for each speed-up that it goes without.

    `capture` is a CUDA graph's on a CUDA device, and none elsewhere.
    """
    is_cuda = task.device.type == "cuda"
    capture = capture or (capture_cuda_graph if is_cuda else None)
    captures = [capture, None] if capture and settings.optimizer in REPLAYABLE else [None]
    compiles = [True, False] if task.size.for_gpu and can_compile(task.device) else [False]
    for compiled, chosen in product(compiles, captures):
        try:
            # A graph is captured on the current device, whichever holds the tensors.
            with torch.cuda.device(task.device) if is_cuda else nullcontext():
                trainer = Trainer(Learner(task, settings, compiled), chosen)
                trainer.train(seed=0, steps=1)
            break
        except RuntimeError as error:
            # A compiler that is there may still lack headers, or a cache that it can write.
            if is_out_of_memory(error) or not (compiled or chosen):
                raise
    failed = {
        _NOT_COMPILED: task.size.for_gpu and not compiled,
        _NOT_CAPTURED: chosen != captures[0],
    }
    return trainer, [note for note, holds in failed.items() if holds]
