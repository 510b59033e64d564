"""Run recorded operations again, on other inputs or weights, without touching the training."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from . import operations
from .graph import behind
from .tape import Operation, Value, found_in, substitute

# Tensors to use in place of those that were recorded, by the id() of the latter.
Replacements = Mapping[int, Tensor]
Outputs = list[Tensor]


class NotReplayable(Exception):
    """The graph holds an operation from outside torch, which may have effects of its own."""


def replay(
    value: Value, *variants: Replacements, isolated: bool = False
) -> Iterator[tuple[Operation, list[Outputs]]]:
    """Each operation behind `value`, with its outputs in each of the `variants`.

    All variants get the same random draws. `isolated` leaves out batch normalisation, which links
    samples and positions by design. Iterate inside `random_state_kept`.
    """
    steps = behind(value)
    if any(isinstance(s.function, torch._ops.OperatorBase | _PACKET) for s in steps):
        raise NotReplayable
    last_use = {v.operation: step for step in steps for v in step.inputs if v.operation}
    results: list[dict[Operation, Outputs]] = [{} for _ in variants]
    device = _device(steps)
    for step in steps:
        for number, (variant, done) in enumerate(zip(variants, results, strict=True)):
            is_last = number == len(variants) - 1
            with nullcontext() if is_last else random_state_kept(device):
                done[step] = _run(step, variant, done, isolated, device)
        yield step, [done[step] for done in results]
        for source in {v.operation for v in step.inputs if v.operation}:
            for done in results if last_use[source] is step else ():
                del done[source]


def replayed(value: Value, replacements: Replacements) -> Tensor:
    outputs: Outputs = []
    for _, (outputs,) in replay(value, replacements):  # noqa: B007 - the last are wanted
        pass
    return outputs[value.position]


@contextmanager
def random_state_kept(device: torch.device) -> Iterator[None]:
    with ExitStack() as restore:
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        if device.type == "cuda":
            # Draws go to a copy, since setting a state also reseeds the dropout of cuDNN's RNNs.
            generator = torch.cuda.default_generators[device.index]
            restore.callback(generator.graphsafe_set_state, generator.graphsafe_get_state())
            generator.graphsafe_set_state(generator.clone_state())
        elif device.type != "cpu":
            module = getattr(torch, device.type)
            restore.callback(module.set_rng_state, module.get_rng_state(device), device)
        yield


_PACKET = torch._ops.OpOverloadPacket


def _device(steps: Sequence[Operation]) -> torch.device:
    tensors = (v.tensor for step in steps for v in step.inputs if v.kind == "weight")
    return next((t.device for t in tensors if t is not None), torch.device("cpu"))


def _run(
    step: Operation,
    replacements: Replacements,
    done: dict[Operation, Outputs],
    isolated: bool,
    device: torch.device,
) -> Outputs:
    def tensor_of(value: Value) -> Any:
        if value.operation:
            return done[value.operation][value.position]
        assert value.tensor is not None
        tensor = replacements.get(id(value.tensor), value.tensor)
        written = step.in_place and value is step.inputs[0]
        return tensor.clone() if written or step.name in operations.STATEFUL else tensor

    args = substitute(step.args, Value, tensor_of)
    kwargs = {key: substitute(item, Value, tensor_of) for key, item in step.kwargs.items()}
    if isolated and step.name in operations.BATCH_NORM:
        return [args[0].clone()]
    if "max_norm" in kwargs:
        kwargs["max_norm"] = None  # an embedding would rescale its own weights
    # cuDNN's RNNs draw their dropout from a state of their own, which cannot be put back.
    kernels = _without_cudnn() if step.name in operations.RECURRENT else nullcontext()
    with kernels, torch.autocast(device.type, step.autocast, step.autocast is not None, False):
        result = step.function(*args, **kwargs)
    return found_in(args[0] if step.name == "setitem" else result, Tensor)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """`cudnn.flags` would also set all the flags that it is not given."""
    cudnn = torch.backends.cudnn
    was_enabled, cudnn.enabled = cudnn.enabled, False
    try:
        yield
    finally:
        cudnn.enabled = was_enabled
