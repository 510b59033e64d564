"""Bring numbers from a device to the host without waiting for the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .tensors import local

# A float, or a tensor from `fetch`, which `number` may read once a later `Fence` has passed.
Fetched = float | Tensor

_devices: set[torch.device] = set()


def fetch(value: Any) -> Any:
    """Queue a copy of a tensor as it is at this point of the device's work. Others pass through."""
    if not isinstance(value, Tensor):
        return value
    value = local(value)
    if value.is_cpu and not value.dim():
        return value.item()
    value = value.detach()
    if not value.is_cuda:
        return value.clone()
    _devices.add(value.device)
    return value.to("cpu", non_blocking=True)


def number(value: Fetched) -> float:
    return float(value.item() if isinstance(value, Tensor) else value)


def numbers(values: Sequence[Fetched] | Tensor) -> list[float]:
    return values.tolist() if isinstance(values, Tensor) else [*map(number, values)]


class Fence:
    """Passes when everything that was fetched before it has arrived."""

    def __init__(self) -> None:
        cuda: Any = torch.cuda
        self._events = [cuda.current_stream(device).record_event() for device in _devices]

    def has_passed(self) -> bool:
        return all(event.query() for event in self._events)

    def wait(self) -> None:
        for event in self._events:
            event.synchronize()


def queue_norms(tensors: list[Tensor]) -> list[float] | Tensor:
    """Each tensor's 2-norm, fetched."""
    if not tensors:
        return []
    with torch.no_grad():
        each = torch._foreach_norm([local(tensor) for tensor in tensors])
        try:
            stacked = torch.stack(each)
        except RuntimeError:  # they are on several devices
            stacked = torch.stack([norm.to(each[0].device, non_blocking=True) for norm in each])
    fetched: Tensor = fetch(stacked)
    return fetched
