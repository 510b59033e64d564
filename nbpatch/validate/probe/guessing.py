"""What a model that ignores its inputs would score on this batch, in the units of the loss.

The autograd graph is followed from the loss down to torch's loss functions, through the sums and
constant factors that a loop puts around them. Any other operation makes the answer unknown.
The few numbers that it takes are fetched, and the arithmetic waits until they have arrived.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .graph import classes_of, input_shape
from .hooks import wrap
from .readback import Fetched, fetch, number, numbers

_NONE, _MEAN, _SUM = range(3)  # torch's reductions
_MOST_CLASSES_COUNTED = 32
_MOST_TARGETS_COUNTED = 1 << 16
_FEWEST_TARGETS = 8
_DEEPEST = 32
_DIVERGENCE = "nbpatch.divergence"


@dataclass(frozen=True)
class Guesses:
    """The loss of giving each class the same odds, and that of the best constant prediction.

    `factor` is the smallest by which a loss function is multiplied. Above 0, the loss is too.
    """

    uniform: float | None = None
    constant: float | None = None
    factor: float | None = 1.0

    def times(self, factor: float) -> Guesses:
        values = (self.uniform, self.constant, self.factor)
        return Guesses(*(None if value is None else value * factor for value in values))

    def plus(self, other: Guesses) -> Guesses:
        pairs = ((self.uniform, other.uniform), (self.constant, other.constant))
        uniform, constant = (None if a is None or b is None else a + b for a, b in pairs)
        return Guesses(uniform, constant, min(self.factor or 0.0, other.factor or 0.0))


# To be called once a later `Fence` has passed.
Pending = Callable[[], Guesses]


def unknown() -> Guesses:
    return Guesses(factor=None)


class _Unknown(Exception):
    pass


def guesses_for(loss: Tensor) -> Pending:
    try:
        return _follow(loss.grad_fn, 0)
    except _Unknown:
        return unknown


def mark_divergences() -> None:
    """torch builds `kl_div` of plain operations, so its result is marked to be known again."""

    def kl_div(function: Callable[..., Tensor], /, *args: Any, **kwargs: Any) -> Tensor:
        loss = function(*args, **kwargs)
        if not torch.compiler.is_compiling() and loss.dim() == 0 and (node := loss.grad_fn):
            metadata: Any = node.metadata
            metadata[_DIVERGENCE] = True
        return loss

    wrap(torch.nn.functional, "kl_div", kl_div)


def _follow(node: Any, depth: int) -> Pending:
    """For a node that gives several values, their mean."""
    if node is not None and _DIVERGENCE in node.metadata:
        return Guesses
    rule = _RULES.get(type(node).__name__)
    if rule is None or depth > _DEEPEST:
        raise _Unknown
    return rule(node, depth + 1)


def _saved(node: Any, name: str) -> Any:
    raw = getattr(node, f"_raw_saved_{name}", None)
    # Unpacking through a hook would make a checkpointed model run again.
    if raw is not None and getattr(raw, "unpack_hook", True) is not None:
        raise _Unknown
    return getattr(node, f"_saved_{name}")


def _inputs(node: Any) -> list[Any]:
    return [before for before, _ in node.next_functions]


def _constant(node: Any) -> tuple[Any, Any]:
    """The input that needs a gradient, and the value of the one that does not."""
    first, second = (*_inputs(node), None)[:2]
    if first is not None and second is not None:
        raise _Unknown
    return (first, _saved(node, "other")) if second is None else (second, _saved(node, "self"))


def _scalar(value: Any) -> Fetched:
    if not isinstance(value, Tensor):
        return float(value)
    if value.numel() != 1:
        raise _Unknown
    fetched: Fetched = fetch(value)
    return fetched


def _times(guesses: Pending, factor: Fetched) -> Pending:
    return lambda: guesses().times(number(factor))


def _same(node: Any, depth: int) -> Pending:
    return _follow(_inputs(node)[0], depth)


def _sum(node: Any, depth: int) -> Pending:
    return _times(_same(node, depth), math.prod(input_shape(node)))


def _product(node: Any, depth: int) -> Pending:
    before, factor = _constant(node)
    return _times(_follow(before, depth), _scalar(factor))


def _quotient(node: Any, depth: int) -> Pending:
    if any(_inputs(node)[1:]):
        raise _Unknown
    dividend, divisor = _same(node, depth), _scalar(_saved(node, "other"))
    return lambda: dividend().times(1 / number(divisor) if number(divisor) else math.inf)


def _addition(node: Any, depth: int) -> Pending:
    first, second = _inputs(node)
    # Label smoothing, which torch adds in this form, leaves the loss of even odds as it is.
    if type(first).__name__ == type(second).__name__ == "MulBackward1":
        unsmoothed = _same(first, depth)
        return lambda: Guesses(unsmoothed().uniform)
    one, other = _follow(first, depth), _times(_follow(second, depth), node._saved_alpha)
    return lambda: one().plus(other())


def _negative_log_likelihood(node: Any, depth: int) -> Pending:
    classes, reduction = classes_of(node), node._saved_reduction
    is_weighted = _saved(node, "weight") is not None
    if classes < 2 or (is_weighted and reduction == _NONE):
        raise _Unknown
    targets, counts = _saved(node, "target"), None
    few = classes <= _MOST_CLASSES_COUNTED and not is_weighted
    if few and max(_FEWEST_TARGETS, 2 * classes) <= targets.numel() <= _MOST_TARGETS_COUNTED:
        matches = targets.reshape(-1, 1) == torch.arange(classes, device=targets.device)
        counts = fetch(matches.sum(0))

    def guess() -> Guesses:
        return Guesses(math.log(classes), None if counts is None else _fit(numbers(counts)))

    return _times(guess, _scalar(_saved(node, "total_weight"))) if reduction == _SUM else guess


def _fit(counts: list[float]) -> float:
    """A batch's own shares fit it better than the true ones do (Miller and Madow's correction)."""
    present, total = [count for count in counts if count], max(1, sum(counts))
    return _entropy([count / total for count in present]) + (len(present) - 1) / (2 * total)


def _entropy(shares: list[float]) -> float:
    return -sum(share * math.log(share) for share in shares if share > 0)


def _binary_cross_entropy(node: Any, depth: int) -> Pending:
    weights = (name for name in ("weight", "pos_weight") if hasattr(node, f"_raw_saved_{name}"))
    if any(_saved(node, name) is not None for name in weights):
        return Guesses
    targets = _saved(node, "target").detach().float()
    size = targets.numel()
    moments = (fetch(targets.mean()), fetch(targets.var())) if size >= _FEWEST_TARGETS else None

    def guess() -> Guesses:
        if moments is None:
            return Guesses(math.log(2))
        share, variance = map(number, moments)
        if not 0 <= share <= 1:
            return Guesses(math.log(2))
        correction = variance / (2 * size * max(share * (1 - share), 1e-6))
        return Guesses(math.log(2), _entropy([share, 1 - share]) + correction)

    return _times(guess, _count(node, targets))


def _squared_error(node: Any, depth: int) -> Pending:
    first, second = _inputs(node)
    targets = _saved(node, "target" if second is None else "self")
    if (first and second) or targets.numel() < _FEWEST_TARGETS:
        raise _Unknown
    variance = fetch(targets.float().var())
    return _times(lambda: Guesses(None, number(variance)), _count(node, targets))


def _count(node: Any, targets: Tensor) -> int:
    return targets.numel() if node._saved_reduction == _SUM else 1


_RULES: dict[str, Callable[[Any, int], Pending]] = {
    "NllLossBackward0": _negative_log_likelihood,
    "NllLoss2DBackward0": _negative_log_likelihood,
    "BinaryCrossEntropyBackward0": _binary_cross_entropy,
    "BinaryCrossEntropyWithLogitsBackward0": _binary_cross_entropy,
    "MseLossBackward0": _squared_error,
    "MeanBackward0": _same,
    "ToCopyBackward0": _same,
    "CloneBackward0": _same,
    "ViewBackward0": _same,
    "SumBackward0": _sum,
    "MulBackward0": _product,
    "MulBackward1": _product,
    "DivBackward0": _quotient,
    "DivBackward1": _quotient,
    "AddBackward0": _addition,
}
