"""Trace a NaN or an infinity back to the operation, or the data, that it came from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from . import operations
from .evidence import NonFinite, Source
from .graph import Graph, behind
from .replay import replay
from .tape import Operation, Origin, Value


@dataclass(frozen=True)
class _Health:
    nan: float
    infinite: float
    largest: float

    @classmethod
    def of(cls, tensor: Tensor) -> _Health:
        if not tensor.is_floating_point() or not tensor.numel():
            return cls(0, 0, 0)
        nan, infinite = (float(bad.float().mean()) for bad in (tensor.isnan(), tensor.isinf()))
        return cls(nan, infinite, float(tensor.nan_to_num(0, 0, 0).abs().max()))


def trace_rejection(loss: Operation, graph: Graph, step: int) -> NonFinite | None:
    """For a loss function that will raise, as a binary cross-entropy does for a NaN."""
    prediction, targets = loss.inputs[:2]
    if targets.tensor is not None and (share := _Health.of(targets.tensor).nan):
        return _found("targets", loss, graph, step, share, 0.0, _source_at(targets, graph))
    return trace_loss(graph, step, prediction) if prediction.operation else None


def _source_at(value: Value, graph: Graph) -> str | None:
    return graph.sites.spell(value.origin.source.at) if value.origin else None


def trace_loss(graph: Graph, step: int, start: Value | None = None) -> NonFinite | None:
    value = start or graph.loss
    computed = {
        operation: [_Health.of(output) for output in outputs]
        for operation, (outputs,) in replay(value, {})
    }

    def health(value: Value) -> _Health:
        if value.operation:
            return computed[value.operation][value.position]
        assert value.tensor is not None
        return _Health.of(value.tensor)

    if not (health(value).nan or health(value).infinite):
        return None  # it hung on a random draw
    while operation := value.operation:
        # An infinity in a mask is meant, so a NaN among the inputs is followed first.
        bad = [v for v in operation.inputs if health(v).nan]
        if not bad and operation.name in operations.SOFTMAX | operations.FUSED_ATTENTION:
            fill = _fill(operation)
            if fill or is_fully_masked(operation):
                share = health(value).nan
                source_at = graph.sites.spell(fill.at) if fill else None
                return _found("masked-row", operation, graph, step, share, 0.0, source_at)
        bad = bad or [v for v in operation.inputs if health(v).infinite]
        if not bad:
            largest = max(health(v).largest for v in operation.inputs)
            share = health(value).nan + health(value).infinite
            return _found("operation", operation, graph, step, share, largest, None)
        value = bad[0]
        if value.operation is None:
            share = health(value).nan + health(value).infinite
            source_at = _source_at(value, graph)
            source: Source = "targets" if operation in graph.loss_operations else "inputs"
            if value.kind != "data":
                source = "weights" if value.kind == "weight" else "operation"
            return _found(source, operation, graph, step, share, 0.0, source_at)
    return None


def _fill(softmax: Operation) -> Operation | Origin | None:
    """What put minus infinity into the scores of a softmax."""
    if softmax.name not in operations.SOFTMAX:
        return None
    for operation in reversed(behind(softmax.inputs[0], stop_at_weights=True)):
        numbers = [a for a in (*operation.args, *operation.kwargs.values()) if isinstance(a, float)]
        if operation.name in operations.FILLING and -torch.inf in numbers:
            return operation
        for value in operation.inputs:
            if value.kind == "data" and value.tensor is not None and value.tensor.isneginf().any():
                trail = value.origin.trail() if value.origin else ()
                return next((o for o in trail if o.name in operations.FILLING), operation)
    return None


def is_fully_masked(attention: Operation) -> bool:
    """Whether a fused attention is given a mask that hides every key from some query."""
    if attention.name == "scaled_dot_product_attention":
        masks, hidden = [attention.argument(3, "attn_mask")], False
    else:
        masks, hidden = [attention.kwargs.get(n) for n in ("key_padding_mask", "attn_mask")], True
    tensors = [mask.tensor for mask in masks if isinstance(mask, Value) and mask.tensor is not None]
    closed = [mask == hidden if mask.dtype == torch.bool else mask.isneginf() for mask in tensors]
    if len(closed) == 2 and all(mask.dim() == 2 for mask in closed):
        closed = [closed[0][:, None, :] | closed[1]]
    return any(bool(mask.all(-1).any()) for mask in closed)


def trace_gradients(graph: Graph, step: int) -> NonFinite | None:
    """For a finite loss: the first operation whose backward pass gives a non-finite gradient."""
    copies = {id(weight): weight.detach().requires_grad_() for weight in graph.weights}
    culprits: list[Operation] = []

    def watch(operation: Operation, made: tuple[Tensor | None, ...], _: object) -> None:
        if any(gradient is not None and not gradient.isfinite().all() for gradient in made):
            culprits.append(operation)

    with torch.enable_grad():
        watched = set()
        for operation, (outputs,) in replay(graph.loss, copies):
            waiting = [output.grad_fn for output in outputs]
            while waiting:
                if (node := waiting.pop()) and node not in watched:
                    watched.add(node)
                    node.register_hook(partial(watch, operation))
                    waiting += [earlier for earlier, _ in node.next_functions]
        loss = outputs[graph.loss.position].sum()
        torch.autograd.grad(loss, list(copies.values()), allow_unused=True)
    return _found("gradient", culprits[0], graph, step, 0.0, 0.0, None) if culprits else None


def _found(
    source: Source,
    operation: Operation,
    graph: Graph,
    step: int,
    share: float,
    largest: float,
    source_at: str | None,
) -> NonFinite:
    return NonFinite(
        source=source,
        operation=graph.locate(operation, as_called=True),
        step=step,
        share=share,
        largest=largest,
        source_at=source_at,
    )
