"""Change some inputs, replay the model, and see which predictions move that should not."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor

from . import operations
from .evidence import Leak, Mixing
from .graph import Graph
from .replay import replay
from .shifts import Alignment
from .tape import Operation, Value
from .terms import IGNORED, Term

_LOOKING_AROUND = (
    operations.FUSED_ATTENTION | operations.RECURRENT | operations.CONVOLUTION | {"softmax"}
)


def find_leak(alignment: Alignment, term: Term, graph: Graph) -> Leak | None:
    """Does the first prediction that is trained on see the inputs after its own?"""
    trained = alignment.targets != IGNORED
    samples, length = alignment.inputs.shape
    # Position 0 is passed over: it often holds the same start token in every sample.
    candidates = [t for t in trained.any(0).nonzero()[:, 0].tolist() if 0 < t < length - 1]
    if not candidates:
        return None
    position, culprit, moved = candidates[0], None, torch.zeros(())
    later = _changed_from(alignment.batch, alignment.time_dim, position + 1)
    for operation, moved in _movements(term.prediction, alignment.batch, later):
        if not culprit and operation.name in _LOOKING_AROUND:
            culprit = operation if _reaches(moved, length, position) else None
    per_row = term.rows(moved).reshape(alignment.targets.numel(), -1).amax(1)
    grid = per_row.view(-1, samples).T if alignment.time_major else per_row.view(samples, -1)
    return Leak(
        by=alignment.by,
        size=float(grid[:, position][trained[:, position]].max()),
        position=position,
        operation=graph.locate(culprit, as_called=True) if culprit else None,
        time_dim=_time_dim(culprit, graph, alignment.time_dim),
        call_at=graph.sites.spell(graph.models[0].at) if graph.models else None,
    )


def _time_dim(operation: Operation | None, graph: Graph, otherwise: int) -> int:
    calls = graph.library_calls(operation) if operation else []
    return int(getattr(calls[0].layer, "batch_first", otherwise)) if calls else otherwise


def find_mixing(term: Term, graph: Graph, alignment: Alignment | None) -> Mixing | None:
    """Does a sequence layer pass information from one row of the batch to another?"""
    batches = [batch for _, batch in graph.entries if len(batch.shape) > 1]
    if not batches or not graph.named(operations.SEQUENCE_LAYERS):
        return None
    batch = alignment.batch if alignment else max(batches, key=lambda found: found.shape)
    rows, columns = batch.shape[:2]
    labelled = tuple(size for size in term.targets.shape if size > 1)
    if rows < 2 or (alignment.time_dim == 0 if alignment else labelled == (columns,) != (rows,)):
        return None  # the first axis is time, as the layer expects
    sure = bool(alignment) or (labelled == (rows,) != (columns,) and columns > 1)
    # Row 0 is changed, and so is every row that a recurrent layer reaches after it.
    changed = _changed_from(batch, 0, 0)
    assert batch.tensor is not None
    changed[1:] = batch.tensor[1:]
    for operation, moved in _movements(term.prediction, batch, changed):
        calls = graph.library_calls(operation)
        if operation.name not in operations.SEQUENCE_LAYERS or not calls:
            continue
        layer = calls[0].layer
        first = bool(getattr(layer, "batch_first", False))
        # Attention's function is handed time first, whatever the layer was told.
        time_dim = int(first and operation.name in operations.RECURRENT and moved.dim() == 3)
        if operation.inputs[1].kind == "data" and len(operation.inputs[1].shape) == 1:
            return None  # a packed sequence has no batch axis
        reached = moved.movedim(time_dim, 0).flatten(1)
        if len(reached) != rows or not reached[1:].any():
            return None
        # Were it along time, the other samples' rows would be untouched at every step.
        if moved.dim() == 3 and not moved.movedim(1 - time_dim, 0)[1:].any():
            return None
        return Mixing(
            operation=graph.locate(operation, as_called=True),
            built_at=graph.layers.built_at(layer),
            shape=[*batch.shape],
            batch_first=first,
            size=float(reached[1:].max()),
            sure=sure,
        )
    return None


def _changed_from(batch: Value, dim: int, start: int) -> Tensor:
    """A copy of the batch with other values from `start` on, along `dim`."""
    assert batch.tensor is not None
    changed = batch.tensor.clone()
    part = changed.narrow(dim, start, changed.shape[dim] - start)
    if changed.is_floating_point():
        part.mul_(-1).add_(changed.float().std())
    else:
        part.copy_((part + 1) % (changed.max() + 1))
    return changed


def _movements(
    prediction: Value, batch: Value, changed: Tensor
) -> Iterator[tuple[Operation, Tensor]]:
    """How far each output moves, as a share of its size. What rounding can explain counts as 0."""
    for operation, outputs in replay(prediction, {}, {id(batch.tensor): changed}, isolated=True):
        is_last = operation is prediction.operation
        if is_last or operation.name in _LOOKING_AROUND:
            before, after = (found[prediction.position if is_last else 0] for found in outputs)
            rounding = 16 * torch.finfo(operation.autocast or before.dtype).eps
            before, after = before.float().nan_to_num(0, 0, 0), after.float().nan_to_num(0, 0, 0)
            moved = (after - before).abs() / before.abs().max().clamp_min(1e-30)
            yield operation, moved * (moved > rounding)


def _reaches(moved: Tensor, length: int, position: int) -> bool:
    """Whether the change got to `position`, whichever of the tensor's axes is time."""
    axes = [axis for axis, size in enumerate(moved.shape) if size == length]
    return bool(axes) and all(bool(moved.select(axis, position).any()) for axis in axes)
