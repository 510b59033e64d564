"""Find where predictions meet targets, in torch's loss functions or in a hand-written one."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from . import operations
from .evidence import Scale, Task
from .graph import Graph, chain, producer
from .tape import Operation, Value

IGNORED = -100
_TINY = 1e-12
_SHIFTING = frozenset({"add", "clamp", "clamp_min"})  # as in log(p + 1e-9)
_PASSING = operations.LAYOUT | _SHIFTING


@dataclass(frozen=True)
class Term:
    """One part of a loss. `class_dim` is the prediction's axis of classes."""

    task: Task
    expects: Scale
    operation: Operation
    prediction: Value
    targets: Value
    class_dim: int = -1
    ignore_index: int = IGNORED

    @property
    def classes(self) -> int:
        return self.prediction.shape[self.class_dim] if self.task == "classes" else 0

    def rows(self, prediction: Tensor) -> Tensor:
        """A row for each target: its classes' scores, or the one number predicted."""
        if self.task == "classes":
            return prediction.movedim(self.class_dim, -1).reshape(-1, self.classes)
        return prediction.reshape(-1, 1)

    def labels(self) -> Tensor:
        """The targets in the order of `rows`. Soft class labels count as their likeliest class."""
        targets = self.targets.tensor
        assert targets is not None
        if self.task != "classes":
            return targets.reshape(-1).float()
        if self.targets.shape == self.prediction.shape and self.classes > 1:
            return self.rows(targets.float()).argmax(1)
        labels = targets.reshape(-1).long()
        return labels.masked_fill(labels == self.ignore_index, IGNORED)

    def counted(self, labels: Tensor) -> Tensor:
        return labels != IGNORED if self.task == "classes" else labels.isfinite()

    @property
    def is_aligned(self) -> bool:
        """Whether there is one target for each row."""
        predicted, wanted = math.prod(self.prediction.shape), math.prod(self.targets.shape)
        return predicted > 0 and predicted in (wanted, wanted * self.classes)

    def errors(self, rows: Tensor, labels: Tensor) -> Tensor:
        """Each row's loss by the textbook: cross-entropy, or squared error."""
        rows = rows.float()
        if self.task == "regression":
            return (rows[:, 0] - labels) ** 2
        if self.task == "classes":
            scores = rows.clamp_min(_TINY).log() if self.expects == "probabilities" else rows
            return torch.nn.functional.cross_entropy(scores, labels, reduction="none")
        logits = rows[:, 0].logit(1e-7) if self.expects == "probabilities" else rows[:, 0]
        return torch.nn.functional.softplus(logits) - logits * labels.clamp(0, 1)

    def hits(self, rows: Tensor, labels: Tensor) -> Tensor:
        if self.task == "classes":
            return rows.argmax(1) == labels
        return (rows[:, 0] > (0.5 if self.expects == "probabilities" else 0)) == (labels > 0.5)


def terms_of(graph: Graph) -> list[Term]:
    """Hand-written terms are looked for only where none of torch's is used."""
    found = [library_term(operation) for operation in graph.loss_operations]
    if not any(found):
        found = [_written_term(operation, graph) for operation in reversed(graph.loss_operations)]
        binary = [term for term in found if term and term.task == "binary"]
        found = [*binary[-1:]] or found  # both halves of a binary loss are one term
    return [term for term in found if term and term.is_aligned]


def library_term(operation: Operation) -> Term | None:
    if operation.name not in operations.LOSSES or len(operation.inputs) < 2:
        return None
    task, expects = operations.LOSSES[operation.name]
    prediction, targets = operation.inputs[:2]
    if task == "regression" and prediction.kind == "data":
        prediction, targets = targets, prediction
    if targets.kind != "data" or not (prediction.shape or task != "classes"):
        return None
    class_dim = 1 if len(prediction.shape) > 1 and operation.name != "kl_div" else -1
    ignored = operation.kwargs.get("ignore_index", IGNORED)
    return Term(task, expects, operation, prediction, targets, class_dim, ignored)


def _written_term(operation: Operation, graph: Graph) -> Term | None:
    computed = [value for value in operation.inputs if value.kind == "computed"]
    data = [value for value in operation.inputs if value.kind == "data" and value.shape]
    if len(computed) != 1 or not data:
        return None
    prediction, targets = computed[0], data[-1]
    after = {follower.name for follower in graph.followers(operation, _PASSING)}
    if operation.name in operations.SUBTRACTING and after & operations.MAGNITUDE:
        return Term("regression", "values", operation, prediction, targets)
    if operation.name == "mul":
        return _weighted_log(operation, prediction, targets)
    assert targets.tensor is not None
    if operation.name not in ("gather", "getitem") or targets.tensor.dtype != torch.long:
        return None
    is_gather = operation.name == "gather"
    if (not is_gather and len(data) < 2) or _is_reweighted(graph):
        return None
    expects: Scale = "probabilities" if after & operations.LOGARITHM else "log-probabilities"
    if any(o.name in ("logsumexp", "exp") and prediction in o.inputs for o in graph.operations):
        expects = "logits"
    class_dim = operation.argument(1, "dim") if is_gather else -1
    return Term("classes", expects, operation, prediction, targets, class_dim)


def _weighted_log(operation: Operation, logged: Value, targets: Value) -> Term | None:
    """`targets * log(p)`: a cross-entropy with one-hot targets, or half of a binary one."""
    log, values = producer(logged), targets.tensor
    if not log or log.name not in operations.LOGARITHM or values is None:
        return None
    *_, inner = chain(log.inputs[0], _SHIFTING)
    source = producer(inner)
    if log.name == "log_sigmoid" and not (source and source.name == "neg"):
        return Term("binary", "logits", operation, inner, targets)
    if source and source.name == "sigmoid":
        return Term("binary", "probabilities", operation, inner, targets)
    is_soft = len(logged.shape) > 1 and bool((values.float().sum(-1) - 1).abs().max() < 1e-3)
    if logged.shape == targets.shape and is_soft:
        return Term("classes", "log-probabilities", operation, logged, targets)
    return None


def _is_reweighted(graph: Graph) -> bool:
    """Weights other than a mask, such as a policy gradient's returns, make it no classifier."""
    factors = (v for o in graph.loss_operations if o.name == "mul" for v in o.inputs)
    tensors = (v.tensor for v in factors if v.kind == "data" and v.shape)
    return any(t is not None and bool(((t != 0) & (t != 1)).any()) for t in tensors)
