"""Shorten a run: play its whole rate curve in fewer steps, then leave the loop."""

from __future__ import annotations

import ast
import bisect
import builtins
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

# (share of the run, rate of the largest group), in order.
Curve = Sequence[Sequence[float]]

_GUARD = "_nbpatch_statement"
# A loop that catches everything would never let go.
_MOST_CUTS = 20


class CutShort(BaseException):
    """Unwinds the training loop, up to the notebook's own top-level statement."""


class Cutter(ast.NodeTransformer):
    """Wraps each top-level statement, so that the ones after a cut still run and evaluate."""

    def __init__(self, shell: Any, give_up: Callable[[], None]) -> None:
        self.cuts = 0
        self._give_up = give_up
        setattr(builtins, _GUARD, self)
        shell.ast_transformers.append(self)

    def cut(self) -> NoReturn:
        self.cuts += 1
        if self.cuts > _MOST_CUTS:
            self._give_up()
        raise CutShort

    def visit_Module(self, module: ast.Module) -> ast.Module:
        guard = [ast.withitem(ast.Name(_GUARD, ast.Load()))]
        module.body = [
            node
            if isinstance(node, ast.ImportFrom)
            else ast.copy_location(ast.With(guard, [node]), node)
            for node in module.body
        ]
        return ast.fix_missing_locations(module)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> bool:
        """After a cut, a statement may well fail for want of what the loop would have made."""
        return self.cuts > 0


class Rates:
    """Sets the rates for one step, and then puts the notebook's back for its scheduler."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        self._waiting = list(curves)
        self._curves: dict[int, Curve | None] = {}
        self._saved: dict[int, list[Any]] = {}

    def impose(self, optimizer: Any, share: float) -> None:
        key, groups = id(optimizer), optimizer.param_groups
        if key not in self._curves:
            self._curves[key] = self._waiting.pop(0) if self._waiting else None
        curve = self._curves[key]
        if curve and key not in self._saved:
            own = self._saved[key] = [group["lr"] for group in groups]
            sizes = own if max(own) else [group.get("initial_lr", 1.0) for group in groups]
            for group, size in zip(groups, sizes, strict=True):
                group["lr"] = _rate_at(curve, share) * (size / (max(sizes) or 1.0))

    def restore(self, optimizer: Any) -> None:
        own = self._saved.pop(id(optimizer), ())
        for group, rate in zip(optimizer.param_groups, own, strict=False):
            group["lr"] = rate


def _rate_at(curve: Curve, share: float) -> float:
    index = bisect.bisect(curve, share, key=lambda point: point[0])
    (x0, y0), (x1, y1) = curve[max(index - 1, 0)], curve[min(index, len(curve) - 1)]
    return y0 + (y1 - y0) * (share - x0) / (x1 - x0) if x1 > x0 else y0
