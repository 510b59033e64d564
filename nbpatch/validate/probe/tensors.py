"""Measure and name tensors, without changing them or drawing a random number."""

from __future__ import annotations

import ast
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn

from .source import UserCode, names_in, stack

LARGE = 100_000
SEARCH_DEPTH = 3
SEARCH_WIDTH = 256
MAX_BATCH_BYTES = 256 << 20
FRAMEWORK_BATCH_NAMES = {
    "transformers": "inputs",
    "lightning": "batch",
    "pytorch_lightning": "batch",
}
_PLAIN_KINDS = {Tensor, nn.Parameter}


def local(tensor: Tensor) -> Tensor:
    """The values that this process holds: a sharded tensor's shard, a sparse one's entries."""
    if type(tensor) not in _PLAIN_KINDS:
        tensor = getattr(tensor, "_local_tensor", tensor)
    return tensor.detach().coalesce().values() if tensor.is_sparse else tensor


def norms(tensors: Sequence[Tensor]) -> list[float]:
    """Each tensor's 2-norm, with one wait for the device. Finite if all its values are."""
    if not tensors:
        return []
    with torch.no_grad():
        dense = [local(tensor) for tensor in tensors]
        # On the CPU a dot product is several times faster, once it is worth a call of its own.
        large = {i: t.view(-1) for i, t in enumerate(dense) if t.numel() > LARGE and _is_plain(t)}
        stand_in = dense[0].new_zeros(1)
        each = list(
            torch._foreach_norm([stand_in if i in large else t for i, t in enumerate(dense)])
        )
        for index, flat in large.items():
            each[index] = torch.dot(flat, flat).sqrt()
        try:
            found: list[float] = torch.stack(each).tolist()
        except RuntimeError:  # they are on several devices
            found = [norm.item() for norm in each]
        if math.isfinite(sum(found)):
            return found
        # The squares of finite values can overflow.
        return [
            norm if math.isfinite(norm) else float(tensor.cpu().abs().double().norm())
            for norm, tensor in zip(found, dense, strict=True)
        ]


def finite_total(tensors: Sequence[Tensor]) -> float | None:
    """The 2-norm of all together, in a few calls. None where only `norms` can tell."""
    if not set(map(type, tensors)) <= _PLAIN_KINDS or not all(map(_suits_dot, tensors[:1])):
        return None
    sizes = [*map(Tensor.numel, tensors)]
    try:
        flat = [t.view(-1) for t, size in zip(tensors, sizes, strict=True) if size > LARGE]
        if small := [t for t, size in zip(tensors, sizes, strict=True) if size <= LARGE]:
            flat.append(torch._C._nn.flatten_dense_tensors(small))
    except RuntimeError:  # some are sparse, transposed or on another device
        return None
    if not all(map(_suits_dot, flat)):
        return None
    total = math.sqrt(sum([values.dot(values).item() for values in flat]))
    return total if math.isfinite(total) else None


def _suits_dot(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype is torch.float32


def _is_plain(tensor: Tensor) -> bool:
    return _suits_dot(tensor) and tensor.layout is torch.strided and tensor.is_contiguous()


@dataclass
class Owner:
    """Where a parameter lives: its name, and the modules from the model down to it."""

    name: str
    modules: tuple[nn.Module, ...] = ()


def find_owners(frames: Sequence[FrameType], code: UserCode) -> dict[int, Owner]:
    """The parameters that the user's variables lead to, by id. The largest model names first."""
    scopes = [*(frame.f_locals for frame in frames[::-1]), *(f.f_globals for f in frames[:1])]
    queue = deque(
        (name, value, 0) for scope in scopes for name, value in scope.items() if name[:1] != "_"
    )
    queue.extendleft(("model", model, 0) for model in _framework_models())
    models: list[tuple[str, nn.Module]] = []
    loose: dict[int, Owner] = {}
    seen: set[int] = set()
    while queue:
        name, value, depth = queue.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if issubclass(type(value), nn.Module):
            models.append((name, value))
        elif issubclass(type(value), Tensor):
            loose[id(value)] = Owner(name)
        if depth < SEARCH_DEPTH:
            queue.extend((f"{name}.{key}", item, depth + 1) for key, item in _parts(value, code))
    owners: dict[int, Owner] = {}
    named: set[int] = set()
    for name, model in sorted(models, key=lambda found: -len(list(found[1].modules()))):
        if id(model) in named:
            continue
        chains: dict[str, tuple[nn.Module, ...]] = {}
        for path, module in model.named_modules():
            named.add(id(module))
            chains[path] = (*chains.get(path.rpartition(".")[0], ()), module)
        for path, parameter in model.named_parameters():
            chain = chains[path.rpartition(".")[0]]
            owners.setdefault(id(parameter), Owner(f"{name}.{path}".removeprefix("self."), chain))
    return {**loose, **owners}


def _framework_models() -> Iterator[nn.Module]:
    for frame in stack():
        if _package(frame) in FRAMEWORK_BATCH_NAMES:
            model = frame.f_locals.get("model")
            if isinstance(model, nn.Module):
                yield model


def _parts(value: Any, code: UserCode) -> list[tuple[Any, Any]]:
    kind = type(value)
    if issubclass(kind, list | tuple):
        return list(enumerate(value[:SEARCH_WIDTH]))
    if issubclass(kind, dict):
        return list(value.items()) if len(value) <= SEARCH_WIDTH else []
    if issubclass(kind, nn.Module):  # layers in a plain list are unknown to named_parameters()
        inside = [(k, v) for k, v in vars(value).items() if not k.startswith("_")]
        return [*inside, *value.named_children()]
    return list(getattr(value, "__dict__", {}).items()) if code.defines(kind) else []


def current_batch(code: UserCode) -> dict[str, Any]:
    """The data that the loop has just assigned, or else that it reads, by variable."""
    return _loop_data(code, ast.Store) or _loop_data(code, ast.Load)


def _loop_data(code: UserCode, use: type[ast.expr_context]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for frame in stack():
        if _package(frame) in FRAMEWORK_BATCH_NAMES:
            names = {FRAMEWORK_BATCH_NAMES[_package(frame)]}
        elif not code.owns(frame.f_code.co_filename):
            continue
        elif loops := code.loops(frame):
            names = names_in(loops[-1], use)
        else:
            names = set(frame.f_code.co_varnames)
        for name in sorted(names & set(frame.f_locals)):
            if (data := _data(frame.f_locals[name])) is not None:
                found.setdefault(name, data)
        if found:
            break
    return found


def _data(value: Any) -> Any:
    if isinstance(value, Tensor):
        is_data = value.dim() > 0 and not value.requires_grad
        fits = value.numel() * value.element_size() <= MAX_BATCH_BYTES
        return value.to("cpu", copy=True) if is_data and fits else None
    if isinstance(value, Mapping):
        items = {str(key): _data(item) for key, item in value.items()}
        return {key: item for key, item in items.items() if item is not None} or None
    if isinstance(value, list | tuple):
        return [item for item in map(_data, value[:SEARCH_WIDTH]) if item is not None] or None
    return None


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]
