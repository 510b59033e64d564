"""The operations behind one loss, and the questions that the checks ask of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from torch import Tensor

from . import operations
from .evidence import Located
from .layers import Call, Layers
from .sites import Sites
from .tape import Operation, Value


def behind(value: Value, stop_at_weights: bool = False) -> list[Operation]:
    """The operations that `value` was computed by, in the order that they ran."""
    found: set[Operation] = set()
    waiting = [value]
    while waiting:
        operation = waiting.pop().operation
        if operation and operation not in found and not (stop_at_weights and _is_layer(operation)):
            found.add(operation)
            waiting += operation.inputs
    return sorted(found, key=lambda operation: operation.number)


def _is_layer(operation: Operation) -> bool:
    return operation.name in operations.AFFINE or any(
        value.kind == "weight" and value.shape for value in operation.inputs
    )


def chain(value: Value, through: frozenset[str]) -> Iterator[Value]:
    """`value`, and what it was before each of the operations named `through`."""
    yield value
    while value.operation and value.operation.name in through:
        value = value.operation.inputs[0]
        yield value


def producer(value: Value, through: frozenset[str] = frozenset()) -> Operation | None:
    """The operation that computed the numbers in `value`, wherever they were moved since."""
    *_, first = chain(value, operations.LAYOUT | operations.DROPOUT | through)
    return first.operation


class Graph:
    def __init__(self, loss: Value, sites: Sites, layers: Layers) -> None:
        self.loss, self.sites, self.layers = loss, sites, layers
        self.operations = behind(loss)
        # What comes after the model's last layer.
        self.loss_operations = behind(loss, stop_at_weights=True)

    def named(self, names: frozenset[str]) -> list[Operation]:
        return [operation for operation in self.operations if operation.name in names]

    @cached_property
    def consumers(self) -> dict[Operation, list[Operation]]:
        found = defaultdict(list)
        for operation in self.operations:
            for value in operation.inputs:
                if value.operation:
                    found[value.operation].append(operation)
        return found

    def followers(self, operation: Operation, through: frozenset[str]) -> Iterator[Operation]:
        for consumer in self.consumers[operation]:
            yield from self.followers(consumer, through) if consumer.name in through else [consumer]

    @cached_property
    def weights(self) -> dict[Tensor, Operation]:
        """Each trainable weight, and the operation that uses it."""
        return {
            value.tensor: operation
            for operation in self.operations
            for value in operation.inputs
            if value.kind == "weight" and value.tensor is not None and value.tensor.requires_grad
        }

    @cached_property
    def models(self) -> list[Call]:
        """The outermost calls of layers that have weights."""
        users = (o for o in self.operations if any(v.tensor in self.weights for v in o.inputs))
        return list({used.call.root: None for used in users if used.call})

    @cached_property
    def entries(self) -> list[tuple[Operation, Value]]:
        """Where data enters the model: the operation, and the batch."""
        found = []
        for operation in self.operations:
            first = operation.inputs[0]
            has_weights = any(value.kind == "weight" for value in operation.inputs)
            if operation.name == "getitem" and first.kind == "weight":
                batches = operation.inputs[1:2]
            elif operation.name == "cat" and operation not in self.loss_operations:
                batches = operation.inputs
            elif has_weights and operation.name not in operations.ARITHMETIC:
                batches = operation.inputs[1:2] if operation.name == "addmm" else [first]
            else:
                batches = []
            found += [(operation, batch) for batch in batches if batch.kind == "data"]
        return [(operation, batch) for operation, batch in found if batch.shape]

    def library_calls(self, operation: Operation) -> list[Call]:
        """The library's layers that ran `operation` for the user's code, innermost first."""
        calls = operation.call.outward() if operation.call else ()
        return [call for call in calls if call.at == operation.at]

    def locate(self, operation: Operation, as_called: bool = False) -> Located:
        """With `as_called`, a layer inside a container is located at the container's call."""
        at, layer = self.sites.spell(operation.at), ""
        if calls := self.library_calls(operation):
            own = calls[-1 if as_called else 0].layer
            layer = type(own).__name__
            if len(calls) > 1 and not as_called:
                at = self.layers.built_at(own) or at
        return Located(name=operation.name, at=at, layer=layer)

    def release(self) -> None:
        """Let go of the activations, as autograd is about to."""
        for operation in self.operations:
            for value in operation.inputs:
                if value.kind == "computed":
                    value.tensor = None
