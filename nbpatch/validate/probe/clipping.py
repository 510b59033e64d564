"""Note each clip of gradients, and the norm that they had before it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from .hooks import wrap_eagerly
from .log import Log
from .optimizers import ClipCall, Watched
from .source import UserCode
from .survey import Survey

EPSILON = 1e-6  # that torch adds to the norm that it divides by


class ClipWatcher:
    def __init__(self, survey: Survey, code: UserCode, log: Log) -> None:
        self._survey, self._code, self._log = survey, code, log

    def install(self) -> None:
        for module in (torch.nn.utils, torch.nn.utils.clip_grad):
            wrap_eagerly(module, "clip_grad_norm_", self._by_norm)
            wrap_eagerly(module, "clip_grad_value_", self._by_value)
        if hasattr(torch.nn.utils, "clip_grads_with_norm_"):
            wrap_eagerly(torch.nn.utils, "clip_grads_with_norm_", self._with_norm)

    def _by_norm(self, clip: Any, parameters: Any, max_norm: Any, *args: Any, **kw: Any) -> Any:
        order = float(args[0] if args else kw.get("norm_type", 2))
        kind = "norm" if order == 2 else f"{order:g}-norm"
        return self._clip(parameters, kind, max_norm, lambda p: clip(p, max_norm, *args, **kw))

    def _with_norm(self, clip: Any, parameters: Any, max_norm: Any, *args: Any, **kw: Any) -> Any:
        return self._clip(parameters, "norm", max_norm, lambda p: clip(p, max_norm, *args, **kw))

    def _by_value(self, clip: Any, parameters: Any, clip_value: Any, *args: Any, **kw: Any) -> Any:
        return self._clip(
            parameters, "value", clip_value, lambda p: clip(p, clip_value, *args, **kw)
        )

    def _clip(
        self,
        given: Tensor | Iterable[Tensor],
        kind: str,
        limit: Any,
        clip: Callable[[list[Tensor]], Any],
    ) -> Any:
        parameters = [given] if isinstance(given, Tensor) else list(given)
        covered: list[Watched] = []
        with self._log.guard():
            if math.isfinite(limit):  # with no limit, the call only measures
                covered = self._note(parameters, kind, float(limit))
        result = clip(parameters)
        for watched in covered if kind == "norm" else ():
            norm, bad = watched.unclipped
            if len(watched.clips) == 1 and watched.scale == 1 and not bad:
                # This spares a second pass over the gradients, unless they change again.
                after = norm * min(1.0, float(limit) / (norm + EPSILON))
                watched.known_norm = (watched.stamp(), after)
        return result

    def _note(self, parameters: list[Tensor], kind: str, limit: float) -> list[Watched]:
        """Returns the optimizers whose gradients are exactly those that are clipped."""
        clipped = {id(parameter) for parameter in parameters if parameter.grad is not None}
        covered, after = [], self._survey.backwards
        for watched in self._survey.optimizers.alive():
            held = watched.with_gradients()
            identities = set(map(id, held))
            if not clipped.isdisjoint(identities):
                # One NaN spreads to every gradient in a clip, so its source is noted now.
                if not watched.clips or watched.clips[-1].after_backward != after:
                    watched.unclipped = watched.gradient_norm(held, self._survey.parameters)
                watched.clips.append(ClipCall(kind, limit, watched.scale, self._code.here(), after))
                covered += [watched] if identities == clipped else []
        return covered
