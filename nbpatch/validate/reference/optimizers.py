"""The notebook's optimizer and groups, laid over the reference model's parameters."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.optim import Optimizer

from nbpatch.validate.reference.model import GPT
from nbpatch.validate.reference.options import BASE_SIZE
from nbpatch.validate.reference.settings import TrainerSettings

# Fused, these read their rate from a tensor, never wait for the device, and start from a state
# of zeros. So their step can be captured once and replayed for every seed.
REPLAYABLE = ("AdamW", "Adam", "SGD")


class WidthPowers(NamedTuple):
    """The power of the width by which a rate is scaled, for each kind of parameter."""

    embeddings_and_gains: float
    hidden: float
    head: float


# By muP (Yang et al., arXiv 2203.03466), a step then changes the output alike at any width.
_ADAM_POWERS = WidthPowers(0, -1, -1)
_OTHER_POWERS = {
    **dict.fromkeys(("SGD", "ASGD", "Adadelta"), WidthPowers(1, 0, -1)),
    "Muon": WidthPowers(0, 0, 0),
    "Adafactor": WidthPowers(0, -0.5, 0),  # its steps are shares of the weights, which shrink too
}
# These shrink a weight by rate x decay in each step, which is not to change with the size.
_DECAY_FOLLOWS_RATE = ("AdamW", "SGD", "ASGD", "Muon", "Adafactor")


def build_optimizers(model: GPT, settings: TrainerSettings) -> list[Optimizer]:
    """Each group holds its scaled rate as `peak`."""
    if settings.optimizer != "Muon":
        return [_build(model, model.in_order(), settings)]
    # Muon is for hidden matrices alone. By custom it has the higher rate, and AdamW the rest.
    matrices = model.hidden_matrices()
    others = [p for p in model.in_order() if not any(p is matrix for matrix in matrices)]
    return [
        _build(model, matrices, replace(settings, rates=(max(settings.rates),))),
        _build(model, others, replace(settings, optimizer="AdamW", rates=(min(settings.rates),))),
    ]


def _build(model: GPT, parameters: Sequence[nn.Parameter], settings: TrainerSettings) -> Optimizer:
    kind = getattr(torch.optim, settings.optimizer)
    accepted = inspect.signature(kind).parameters
    device = parameters[0].device.type
    wanted = {
        "betas": settings.betas,
        "momentum": settings.momentum,
        "fused": (settings.optimizer in REPLAYABLE and device in ("cpu", "cuda")) or None,
    }
    arguments = {key: wanted[key] for key in wanted if key in accepted and wanted[key] is not None}
    optimizer: Optimizer = kind(_groups(model, parameters, settings), **arguments)
    for group in optimizer.param_groups:
        group["peak"] = group["lr"] = group["lr"] * group["scale"]
        if settings.optimizer in _DECAY_FOLLOWS_RATE:
            group["weight_decay"] /= group["scale"]
        if settings.optimizer == "SGD" and group["momentum"]:
            # Fused, it leaves these uninitialised if a scaler skips the first step.
            for parameter in group["params"]:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def _groups(
    model: GPT, parameters: Sequence[nn.Parameter], settings: TrainerSettings
) -> list[dict[str, Any]]:
    """Rates go in the notebook's order from input to output; gains get the least weight decay."""
    members: dict[tuple[float, float, float | None], list[nn.Parameter]] = defaultdict(list)
    for index, parameter in enumerate(parameters):
        rate = settings.rates[index * len(settings.rates) // len(parameters)]
        pick = max if parameter.ndim > 1 else min
        scale = _scale(model, parameter, settings.optimizer)
        members[rate, scale, pick(settings.weight_decays, default=None)].append(parameter)
    return [
        {"params": params, "lr": rate, "scale": scale}
        | ({} if decay is None else {"weight_decay": decay})
        for (rate, scale, decay), params in members.items()
    ]


def _scale(model: GPT, parameter: nn.Parameter, optimizer: str) -> float:
    powers = _OTHER_POWERS.get(optimizer, _ADAM_POWERS)
    widening = model.size.width / BASE_SIZE.width
    if parameter is model.head:
        return float(widening**powers.head)
    if any(parameter is matrix for matrix in model.hidden_matrices()):
        # The blocks' changes add up, so each of more blocks is to change less.
        return float(widening**powers.hidden) * BASE_SIZE.layers / model.size.layers
    return float(widening**powers.embeddings_and_gains)
