"""The reference model with its optimizers, and the one step that every path trains it by."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from nbpatch.validate.reference.model import GPT, read_out
from nbpatch.validate.reference.optimizers import build_optimizers
from nbpatch.validate.reference.settings import TrainerSettings
from nbpatch.validate.reference.tasks import UNSCORED, Batch, Task

_HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_FIRST_LOSS_SCALE = 2.0**16
_NEVER = 2**31 - 1


class Learner:
    """A step queues work on the device and reads nothing back, so a CUDA graph can hold it."""

    def __init__(self, task: Task, settings: TrainerSettings, compiled: bool = False) -> None:
        self.task, self.settings, self.compiled = task, settings, compiled
        with task.device:
            self.model = GPT(task.size, task.vocab_size)
        self._token_losses: Callable[..., tuple[Tensor, Tensor]] = _token_losses
        if compiled:
            # The blocks share one compiled graph, also with those of the next learner.
            for block in self.model.blocks:
                block.compile(dynamic=False)
            self._token_losses = torch.compile(_token_losses, dynamic=False)
        self.parameters = self.model.in_order()
        self.start(seed=0)

    def start(self, seed: int) -> None:
        """Begin a run with new optimizers."""
        self.model.initialise(seed)
        self.optimizers = build_optimizers(self.model, self.settings)
        # The scale never grows, so that it is all the state that a replayed run has to reset.
        self.scaler = torch.amp.GradScaler(
            self.task.device.type,
            _FIRST_LOSS_SCALE,
            growth_interval=_NEVER,
            enabled=self.settings.precision == "fp16",
        )

    def start_in_place(self, seed: int) -> None:
        """Begin a run in the tensors of the last one, whose addresses a captured step holds."""
        self.model.initialise(seed)
        self.scaler.update(_FIRST_LOSS_SCALE)
        for optimizer in self.optimizers:
            for state in optimizer.state.values():
                for tensor in filter(torch.is_tensor, state.values()):
                    tensor.zero_()

    def step(self, batch: Batch, factor: float | Tensor) -> Tensor:
        """Returns the loss as trained on, the loss without smoothing, and the gradient norm."""
        settings = self.settings
        for optimizer in self.optimizers:
            optimizer.zero_grad()
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * factor
        measured = []
        pieces = (tensor.tensor_split(settings.accumulation) for tensor in batch)
        for inputs, targets in zip(*pieces, strict=True):
            plain, uniform = self._losses(Batch(inputs, targets), batches=1)
            loss = torch.lerp(plain, uniform, settings.label_smoothing)
            share = len(inputs) / len(batch.inputs)
            torch.autograd.backward(self.scaler.scale(loss * share))
            measured.append(torch.cat([loss.detach(), plain.detach()]) * share)

        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = torch.nn.utils.get_total_norm(
            [p.grad for p in self.parameters if p.grad is not None]
        )
        if settings.max_grad_norm is not None:
            torch.nn.utils.clip_grads_with_norm_(self.parameters, settings.max_grad_norm, norm)
        for optimizer in self.optimizers:
            self.scaler.step(optimizer)
        self.scaler.update()
        return torch.cat([sum(measured[1:], measured[0]), norm.view(1)])

    def heldout_loss(self) -> float:
        """Cross-entropy without smoothing, in nats a token."""
        inputs, targets = self.task.heldout
        if self.compiled:
            # As in training, with gradients on: another shape or mode would be compiled anew.
            batches = map(Batch, inputs, targets)
            losses = torch.cat([self._losses(batch, batches=1)[0].detach() for batch in batches])
        else:
            with torch.no_grad():
                whole = Batch(inputs.flatten(0, 1), targets.flatten(0, 1))
                losses = self._losses(whole, batches=len(inputs))[0]
        return losses.mean().item()

    def _losses(self, batch: Batch, batches: int) -> tuple[Tensor, Tensor]:
        """The mean losses of each of the equal `batches` that `batch` is joined from."""
        half = _HALF_TYPES.get(self.settings.precision)
        model, targets = self.model, batch.targets.flatten()
        # Autocast's cache of cast weights would outlive the capture of a graph.
        with torch.autocast(self.task.device.type, half, half is not None, cache_enabled=False):
            features = model.features(batch.inputs)
            plain, uniform = self._token_losses(features, model.head_gain, model.head, targets)
        scored = (targets != UNSCORED).view(batches, -1).sum(1)
        return plain.view(batches, -1).sum(1) / scored, uniform.view(batches, -1).sum(1) / scored


def _token_losses(
    features: Tensor, gain: Tensor, head: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """Cross-entropy against the target, and against all tokens alike. Smoothing mixes the two."""
    log_chances = read_out(features, gain, head).float().log_softmax(1)
    plain = functional.nll_loss(log_chances, targets, ignore_index=UNSCORED, reduction="none")
    return plain, -log_chances.mean(1) * (targets != UNSCORED)
