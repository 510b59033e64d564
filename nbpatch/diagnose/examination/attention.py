"""Whether attention's weights are normalised along the axis that they are summed over."""

from __future__ import annotations

from collections.abc import Iterator

from . import operations
from .evidence import Located, Normalised
from .graph import Graph, chain
from .non_finite import is_fully_masked
from .outputs import softmax_dim
from .tape import Value


def attention_axis(graph: Graph) -> Normalised | None:
    for weights, summed in _weighted_sums(graph):
        *steps, made = chain(weights, operations.LAYOUT | operations.DROPOUT)
        softmax = made.operation
        if not softmax or softmax.name != "softmax" or weights.shape[summed] == 1:
            continue
        ours, theirs = (_long_axes(value) for value in (made, weights))
        same_order = [made.shape[a] for a in ours] == [weights.shape[a] for a in theirs]
        turned = any(v.operation and v.operation.name in operations.TRANSPOSING for v in steps)
        if not same_order or (turned and 1 not in made.shape[-2:]):
            continue
        right, dim = ours[theirs.index(summed)], softmax_dim(softmax)
        if right != dim:
            return Normalised(
                operation=graph.locate(softmax),
                shape=[*made.shape],
                dim=dim,
                right_dim=-1 if right == len(made.shape) - 1 > 1 else right,
            )
    return None


def _weighted_sums(graph: Graph) -> Iterator[tuple[Value, int]]:
    """Each factor of a sum of products, and its axis that is summed over."""
    for product in graph.named(frozenset({"matmul", "bmm"})):
        if (weights := product.inputs[0]).shape:
            yield weights, len(weights.shape) - 1
    for total in graph.named(frozenset({"sum"})):
        summand, dim = total.inputs[0], total.argument(1, "dim")
        if total in graph.loss_operations or not isinstance(dim, int):
            continue
        if summand.operation and summand.operation.name == "mul":
            factors = (v for v in summand.operation.inputs if len(v.shape) == len(summand.shape))
            yield from ((factor, dim % len(summand.shape)) for factor in factors)


def _long_axes(value: Value) -> list[int]:
    return [axis for axis, size in enumerate(value.shape) if size > 1]


def masked_rows(graph: Graph) -> Located | None:
    found = [o for o in graph.named(operations.FUSED_ATTENTION) if is_fully_masked(o)]
    return graph.locate(found[0], as_called=True) if found else None
