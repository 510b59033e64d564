"""Measure each call of a standard loss function: its plain value, and the accuracy behind it.

Plain means unsmoothed, unweighted, averaged and not broadcast, so that patches do not change it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...probe.hooks import wrap, wrap_on_import

_IGNORED = -100


@dataclass(frozen=True)
class Measure:
    loss: float
    accuracy: float | None
    count: int
    has_gradient: bool = False
    is_smoothed: bool = False


Plain = tuple[Tensor, Tensor | None, int]


def watch_losses(note: Callable[[Measure], None]) -> None:
    for name, measure in _MEASURES.items():
        wrap(functional, name, functools.partial(_call, note, measure))
    smoother = functools.partial(_smoother, note, functional.cross_entropy)
    wrap_on_import("transformers.trainer_pt_utils:LabelSmoother.__call__", smoother)


def _call(note: Any, measure: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    loss = function(*args, **kwargs)
    if not torch.compiler.is_compiling():
        names = ("input", "target", "weight", "size_average", "ignore_index")
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        smoothed = bool(kwargs.get("label_smoothing"))
        _note(
            note, loss, smoothed, lambda: measure(function, given["input"], given["target"], given)
        )
    return loss


def _smoother(note: Any, function: Any, call: Any, /, smoother: Any, *args: Any, **kw: Any) -> Any:
    loss = call(smoother, *args, **kw)

    def measure(model_output: Any, labels: Tensor, shift_labels: bool = False, **_: Any) -> Plain:
        logits = model_output["logits"] if isinstance(model_output, dict) else model_output[0]
        if shift_labels:
            logits, labels = logits[..., :-1, :], labels[..., 1:]
        return _of_classes(function, logits.flatten(0, -2), labels.flatten(), {})

    _note(note, loss, True, lambda: measure(*args, **kw))
    return loss


def _note(
    note: Callable[[Measure], None], loss: Tensor, smoothed: bool, measure: Callable[[], Plain]
) -> None:
    if loss.is_cuda and torch.cuda.is_current_stream_capturing():
        return
    # A call that cannot be measured, as under vmap, must not stop the notebook.
    with suppress(Exception), torch.no_grad():
        plain, hits, count = measure()
        accuracy = None if hits is None else float(hits) / count
        note(Measure(float(plain), accuracy, count, loss.requires_grad, smoothed))


def _of_classes(function: Any, scores: Tensor, target: Tensor, given: dict[Any, Any]) -> Plain:
    axis = min(1, scores.dim() - 1)
    if target.is_floating_point():
        hits = scores.argmax(axis) == target.argmax(axis)
        return function(scores, target), hits.sum(), hits.numel()
    ignored = given.get("ignore_index", _IGNORED)
    counted = target != ignored
    hits = (scores.argmax(axis) == target) & counted
    return function(scores, target, ignore_index=ignored), hits.sum(), int(counted.sum())


def _of_flags(threshold: float, function: Any, scores: Tensor, target: Tensor, _: Any) -> Plain:
    is_binary = bool(((target == 0) | (target == 1)).all())
    hits = ((scores > threshold) == (target == 1)).sum() if is_binary else None
    return function(scores, target), hits, target.numel()


def _of_values(function: Any, values: Tensor, target: Tensor, _: Any) -> Plain:
    if values.numel() == target.numel():
        target = target.reshape(values.shape)
    both = torch.broadcast_tensors(values, target)  # type: ignore[no-untyped-call]
    return function(*both), None, values.numel()


_MEASURES: dict[str, Callable[..., Plain]] = {
    "cross_entropy": _of_classes,
    "nll_loss": _of_classes,
    "binary_cross_entropy": functools.partial(_of_flags, 0.5),
    "binary_cross_entropy_with_logits": functools.partial(_of_flags, 0.0),
    **dict.fromkeys(("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"), _of_values),
}
