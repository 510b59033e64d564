"""What a model that ignores its inputs would score on this batch, in the units of the loss.

The autograd graph is followed from the loss down to torch's loss functions, through the sums and
constant factors that a loop puts around them. Any other operation makes the answer unknown.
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
from .readback import Fetched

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

    uniform: Fetched | None = None
    constant: Fetched | None = None
    factor: Fetched | None = 1.0

    def each(self, change: Callable[[Fetched], Fetched]) -> Guesses:
        values = (self.uniform, self.constant, self.factor)
        return Guesses(*(None if value is None else change(value) for value in values))

    def times(self, factor: Fetched) -> Guesses:
        return self.each(lambda value: value * factor)

    def plus(self, other: Guesses) -> Guesses:
        pairs = ((self.uniform, other.uniform), (self.constant, other.constant))
        uniform, constant = (None if a is None or b is None else a + b for a, b in pairs)
        first: Any = self.factor
        smaller = (first + other.factor - abs(first - other.factor)) / 2  # min() would wait
        return Guesses(uniform, constant, smaller)


UNKNOWN = Guesses(factor=None)


class _Unknown(Exception):
    pass


def guesses_for(loss: Tensor) -> Guesses:
    try:
        with torch.no_grad():
            return _follow(loss.grad_fn, 0)
    except _Unknown:
        return UNKNOWN


def mark_divergences() -> None:
    """torch builds `kl_div` of plain operations, so its result is marked to be known again."""

    def kl_div(function: Callable[..., Tensor], /, *args: Any, **kwargs: Any) -> Tensor:
        loss = function(*args, **kwargs)
        if not torch.compiler.is_compiling() and loss.dim() == 0 and (node := loss.grad_fn):
            metadata: Any = node.metadata
            metadata[_DIVERGENCE] = True
        return loss

    wrap(torch.nn.functional, "kl_div", kl_div)


def _follow(node: Any, depth: int) -> Guesses:
    """For a node that gives several values, their mean."""
    if node is not None and _DIVERGENCE in node.metadata:
        return Guesses()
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
    return value.detach().reshape(()).float()


def _same(node: Any, depth: int) -> Guesses:
    return _follow(_inputs(node)[0], depth)


def _sum(node: Any, depth: int) -> Guesses:
    return _same(node, depth).times(math.prod(input_shape(node)))


def _product(node: Any, depth: int) -> Guesses:
    before, factor = _constant(node)
    return _follow(before, depth).times(_scalar(factor))


def _quotient(node: Any, depth: int) -> Guesses:
    if any(_inputs(node)[1:]):
        raise _Unknown
    return _same(node, depth).times(1 / _scalar(_saved(node, "other")))


def _addition(node: Any, depth: int) -> Guesses:
    first, second = _inputs(node)
    # Label smoothing, which torch adds in this form, leaves the loss of even odds as it is.
    if type(first).__name__ == type(second).__name__ == "MulBackward1":
        return Guesses(_same(first, depth).uniform)
    return _follow(first, depth).plus(_follow(second, depth).times(node._saved_alpha))


def _negative_log_likelihood(node: Any, depth: int) -> Guesses:
    classes, reduction = classes_of(node), node._saved_reduction
    is_weighted = _saved(node, "weight") is not None
    if classes < 2 or (is_weighted and reduction == _NONE):
        raise _Unknown
    targets, entropy = _saved(node, "target"), None
    few = classes <= _MOST_CLASSES_COUNTED and not is_weighted
    if few and max(_FEWEST_TARGETS, 2 * classes) <= targets.numel() <= _MOST_TARGETS_COUNTED:
        counts = (targets.reshape(-1, 1) == torch.arange(classes, device=targets.device)).sum(0)
        total = counts.sum().clamp(min=1)
        # A batch's own shares fit it better than the true ones do (Miller and Madow's correction).
        entropy = torch.special.entr(counts / total).sum() + ((counts > 0).sum() - 1) / (2 * total)
    found = Guesses(math.log(classes), entropy)
    return found.times(_scalar(_saved(node, "total_weight"))) if reduction == _SUM else found


def _binary_cross_entropy(node: Any, depth: int) -> Guesses:
    weights = (name for name in ("weight", "pos_weight") if hasattr(node, f"_raw_saved_{name}"))
    if any(_saved(node, name) is not None for name in weights):
        return Guesses()
    targets, entropy = _saved(node, "target").detach().float(), None
    if targets.numel() >= _FEWEST_TARGETS:
        share = targets.mean()
        entropy = torch.special.entr(share) + torch.special.entr(1 - share)
        entropy += targets.var() / (2 * targets.numel() * (share * (1 - share)).clamp(min=1e-6))
    return Guesses(math.log(2), entropy).times(_count(node, targets))


def _squared_error(node: Any, depth: int) -> Guesses:
    first, second = _inputs(node)
    targets = _saved(node, "target" if second is None else "self")
    if (first and second) or targets.numel() < _FEWEST_TARGETS:
        raise _Unknown
    return Guesses(None, targets.float().var()).times(_count(node, targets))


def _count(node: Any, targets: Tensor) -> int:
    return targets.numel() if node._saved_reduction == _SUM else 1


_RULES: dict[str, Callable[[Any, int], Guesses]] = {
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
