"""Note each clip of gradients, and the norm that they had before it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from .gradients import ClipCall, Norms
from .hooks import rebind, wrap
from .log import Log
from .optimizers import Watched
from .readback import fetch
from .scaling import Scaling
from .source import UserCode
from .survey import Survey

# A clip in a compiled or captured graph: its kind, limit, parameters and their norm if it is known.
GraphClip = tuple[str, float, list[Tensor], Tensor | None]


class ClipWatcher:
    def __init__(self, survey: Survey, scaling: Scaling, code: UserCode, log: Log) -> None:
        self._survey, self._scaling, self._code, self._log = survey, scaling, code, log
        self._order = 2.0
        self.is_capturing = False
        self.in_graphs: tuple[GraphClip, ...] = ()

    def install(self) -> None:
        utils = torch.nn.utils
        self._wrap(utils.clip_grad, "clip_grad_norm_", self._by_norm)
        self._wrap(utils.clip_grad, "clip_grad_value_", self._by_value)
        # From torch 2.6 on a clip by norm ends in this, which is given the norm and so spares the
        # probe a pass over the gradients.
        self._has_second_half = hasattr(utils.clip_grad, "_clip_grads_with_norm_")
        if self._has_second_half:
            self._wrap(utils.clip_grad, "_clip_grads_with_norm_", self._with_norm)

    def _wrap(self, module: Any, name: str, around: Callable[..., Any]) -> None:
        original = getattr(module, name)
        wrapper = wrap(module, name, around)
        rebind(original, wrapper, within=("torch.nn.utils", "__main__"))

    def _by_norm(self, clip: Any, parameters: Any, max_norm: Any, *args: Any, **kw: Any) -> Any:
        self._order = float(args[0] if args else kw.get("norm_type", 2))
        try:
            if self._has_second_half:
                return clip(parameters, max_norm, *args, **kw)
            return self._clip(parameters, max_norm, None, lambda p: clip(p, max_norm, *args, **kw))
        finally:
            self._order = 2.0

    def _with_norm(
        self, clip: Any, parameters: Any, max_norm: Any, total_norm: Any, *args: Any, **kw: Any
    ) -> Any:
        # The norm of sharded gradients is not at hand in one process.
        known = total_norm if self._order == 2 and type(total_norm) is Tensor else None
        return self._clip(
            parameters, max_norm, known, lambda p: clip(p, max_norm, total_norm, *args, **kw)
        )

    def _by_value(self, clip: Any, parameters: Any, clip_value: Any, *args: Any, **kw: Any) -> Any:
        return self._clip(
            parameters, clip_value, None, lambda p: clip(p, clip_value, *args, **kw), "value"
        )

    def _clip(
        self,
        given: Tensor | Iterable[Tensor],
        limit: Any,
        norm: Tensor | None,
        clip: Callable[[list[Tensor]], Any],
        kind: str = "",
    ) -> Any:
        if not isinstance(given, list):
            given = [given] if isinstance(given, Tensor) else list(given)
        parameters = given
        kind = kind or ("norm" if self._order == 2 else f"{self._order}-norm")
        if torch.compiler.is_compiling() or self.is_capturing:
            # An assignment breaks no graph. The clip is noted when the optimizer steps.
            self.in_graphs = (*self.in_graphs, (kind, limit, [*parameters], norm))
            return clip(parameters)
        clipped: list[Watched] = []
        with self._log.guard():
            clipped = self._note(kind, limit, parameters, norm, is_done=False)
        result = clip(parameters)
        for watched in clipped:
            watched.ledger.stamp, watched.ledger.clipped_stamp = None, watched.quick_stamp()
        return result

    def note_those_in_graphs(self) -> None:
        clips, self.in_graphs = self.in_graphs, ()
        for clip in clips:
            self._note(*clip, is_done=True)

    def _note(
        self, kind: str, limit: Any, parameters: list[Tensor], norm: Tensor | None, is_done: bool
    ) -> list[Watched]:
        """Returns the optimizers that hold any of the parameters."""
        if not math.isfinite(limit) or not self._log.in_kernel:  # with no limit, it only measures
            return []
        found, after = [], self._survey.backwards
        for watched in self._survey.optimizers.alive():
            is_clipped, is_whole = _overlap(parameters, watched.parameters())
            if not is_clipped:
                continue
            ledger, scale = watched.ledger, self._scaling.factor_of(watched.reference())
            if not ledger.clips or ledger.clips[-1].after_backward != after:
                exact = self._survey.is_exact(watched)
                # One NaN spreads to every gradient in a clip, so its source is looked for now.
                given = norm if is_whole else None
                if given is not None and (is_done or not exact or math.isfinite(given)):
                    ledger.unclipped = Norms([fetch(given)], [], scale)
                else:
                    ledger.unclipped = watched.norms(self._survey.parameters, scale, exact)
            ledger.is_norm_known = kind == "norm" and is_whole and not ledger.clips and not is_done
            ledger.clips.append(ClipCall(kind, float(limit), scale, self._code.here(), after))
            found.append(watched)
        return found


def _overlap(clipped: list[Tensor], held: list[Tensor]) -> tuple[bool, bool]:
    """Whether the two lists of parameters share a gradient, and whether they share all."""
    if len(clipped) == len(held) and all(map(operator.is_, clipped, held)):
        return any(parameter.grad is not None for parameter in held), True
    one, other = ({id(p) for p in each if p.grad is not None} for each in (clipped, held))
    return not one.isdisjoint(other), one == other
