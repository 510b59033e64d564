"""What the loss is given: the range of its input, the operation that made it, and its shape."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from . import operations
from .evidence import Broadcast, Normalised, Output, Rejected
from .graph import Graph, behind, producer
from .replay import replayed
from .tape import Operation, Value
from .terms import Term

_MOST_ROWS = 2048
_TOLERANCE = 0.02  # of a sum of half-precision probabilities
_ACTIVATIONS = operations.RECTIFIER | operations.SQUASHING


def tensor_of(value: Value) -> Tensor:
    return replayed(value, {}) if value.tensor is None else value.tensor


def examine_output(term: Term, graph: Graph) -> Output:
    logits = _logits(term)
    made_by, values = producer(logits), tensor_of(logits)
    same_layout = logits.shape == term.prediction.shape
    rows = term.rows(values) if same_layout else values.reshape(-1, values.shape[-1])
    rows = rows[:_MOST_ROWS].float()
    low, high = float(rows.min()), float(rows.max())
    sums_to_one = rows.shape[1] > 1 and low >= 0 and _all_near(rows.sum(1), 1)
    # Written out by hand, a softmax or sigmoid ends in a division.
    by_hand = made_by and made_by.name in ("div", "rdiv", "reciprocal") and 0 <= low <= high <= 1
    is_activation = made_by and (made_by.name in _ACTIVATIONS or sums_to_one or by_hand)
    labels = term.labels()
    labels = labels[term.counted(labels)].float()
    around = [*behind(term.prediction, stop_at_weights=True), *graph.loss_operations]
    return Output(
        task=term.task,
        loss=graph.locate(term.operation, as_called=True),
        expects=term.expects,
        classes=term.classes,
        class_dim=term.class_dim,
        activation=graph.locate(made_by) if made_by and is_activation else None,
        low=low,
        high=high,
        zeros=float((rows == 0).float().mean()),
        sums_to_one=sums_to_one,
        is_rectified=bool(made_by and _is_rectifier(made_by)),
        normalised=logits is not term.prediction,
        takes_log=any(operation.name in operations.LOGARITHM for operation in around),
        wrong_axis=_wrong_axis(term, graph),
        target_low=float(labels.min()) if len(labels) else 0.0,
        target_high=float(labels.max()) if len(labels) else 0.0,
    )


def _is_rectifier(operation: Operation) -> bool:
    if operation.name in ("clamp", "clamp_min"):
        return operation.argument(1, "min") == 0 and operation.argument(2, "max") is None
    return operation.name in operations.RECTIFIER


def _normaliser(term: Term) -> Operation | None:
    """The softmax or sigmoid that the loss needs, where that is not part of the loss function."""
    made_by = producer(term.prediction)
    if made_by and made_by.name == "log_softmax":
        return made_by
    if made_by and made_by.name == "log":
        made_by = producer(made_by.inputs[0], frozenset({"add", "clamp", "clamp_min"}))
    elif term.expects != "probabilities":
        return None
    return made_by if made_by and made_by.name in ("softmax", "sigmoid") else None


def _logits(term: Term) -> Value:
    normaliser = _normaliser(term) if term.task != "regression" else None
    return normaliser.inputs[0] if normaliser else term.prediction


def _all_near(values: Tensor, wanted: float) -> bool:
    return bool(((values - wanted).abs() < _TOLERANCE).all())


def softmax_dim(operation: Operation) -> int:
    """With none given, torch takes axis 0 of a tensor with one or three, and otherwise axis 1."""
    axes = len(operation.inputs[0].shape)
    dim = operation.argument(1, "dim", operation.kwargs.get("axis"))
    return int(dim) % axes if dim is not None else int(axes not in (1, 3))


def _wrong_axis(term: Term, graph: Graph) -> Normalised | None:
    softmax = _normaliser(term)
    if term.task != "classes" or not softmax or softmax.name not in operations.SOFTMAX:
        return None
    rows = term.rows(tensor_of(term.prediction))[:_MOST_ROWS].float()
    sums = (rows if term.expects == "probabilities" else rows.exp()).sum(1)
    shape, dim = softmax.inputs[0].shape, softmax_dim(softmax)
    axes = [axis for axis, size in enumerate(shape) if size == term.classes and axis != dim]
    if not axes or (shape[dim] == term.classes and _all_near(sums, 1)):
        return None
    if shape == term.prediction.shape and term.class_dim % len(shape) in axes:
        axes = [term.class_dim % len(shape)]
    right = -1 if axes[-1] == len(shape) - 1 > 1 else axes[-1]
    return Normalised(operation=graph.locate(softmax), shape=[*shape], dim=dim, right_dim=right)


def find_broadcast(graph: Graph) -> Broadcast | None:
    """Predictions and targets that pair up one to one, but are combined each with each."""
    for operation in graph.loss_operations:
        elementwise = operation.name in operations.ARITHMETIC or operation.name in operations.LOSSES
        pair = operation.inputs[:2]
        if not elementwise or sorted(value.kind for value in pair) != ["computed", "data"]:
            continue
        shapes = [value.shape for value in pair]
        squeezed = [[size for size in shape if size != 1] for shape in shapes]
        if squeezed[0] != squeezed[1] or len(shapes[0]) == len(shapes[1]):
            continue
        if operation.name in ("cross_entropy", "nll_loss", "kl_div"):
            continue
        result = torch.broadcast_shapes(*shapes)  # type: ignore[no-untyped-call]
        if math.prod(result) > math.prod(shapes[0]):
            operand = int(len(shapes[1]) > len(shapes[0]))
            return Broadcast(
                operation=graph.locate(operation, as_called=True),
                shapes=[[*shape] for shape in shapes],
                result=[*result],
                operand=operand,
                dim=shapes[operand].index(1),
            )
    return None


def will_be_rejected(term: Term) -> bool:
    """Whether a label is no class, or a binary cross-entropy is given what is no probability."""
    are_shares = term.task == "classes" and tensor_of(term.targets).is_floating_point()
    if are_shares or not term.is_aligned:
        return False
    labels = term.labels()
    if term.task == "classes":
        fits = ~term.counted(labels) | (labels >= 0) & (labels < term.classes)
    else:
        both = torch.cat([labels, tensor_of(term.prediction).flatten()])
        fits = (both >= 0) & (both <= 1)
    try:
        return not fits.all()
    except RuntimeError:  # under vmap, no value can be read
        return False


def rejected_targets(term: Term, graph: Graph) -> Rejected | None:
    """For a loss function that will raise: its targets, if they are what it cannot take."""
    labels = term.labels()
    labels = labels[term.counted(labels)]
    low, high = float(labels.min()), float(labels.max())
    if low >= 0 and high <= (term.classes - 1 if term.classes else 1):
        return None
    loss = graph.locate(term.operation, as_called=True)
    return Rejected(loss=loss, low=low, high=high, classes=term.classes)
