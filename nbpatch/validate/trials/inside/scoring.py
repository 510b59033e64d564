"""The plug-in of every trial: it times the steps, keeps to the horizon, and takes the measures."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .measures import Measure, watch_losses
from .squeeze import Curve, Cutter, Rates

# An evaluation counts if it comes this late in the run, and covers this many targets.
_LATE = 0.9
_FEWEST_TARGETS = 16


def install(session: Any, **arguments: Any) -> Callable[[], dict[str, Any]]:
    return Scorer(session, **arguments).report


class Scorer:
    """Training is cut after `steps` or `seconds`. The cells after it get `seconds` again."""

    def __init__(
        self,
        session: Any,
        expressions: Sequence[str],
        run: int | None,
        steps: int | None,
        seconds: float | None,
        curves: Sequence[Curve],
        tail: float,
    ) -> None:
        self._session, self._expressions, self._run = session, expressions, run
        self._most_steps, self._most_seconds = steps, seconds
        self._rates, self._tail = Rates(curves), tail
        self._started = time.monotonic()
        self._stepped_at: list[float] = []
        self._last_cell = 0
        self._stepping: Any = None
        self._pending: list[Measure] = []
        self._training: list[Measure] = []
        self._evaluation: tuple[int, list[Measure]] = (0, [])
        self._cutter = Cutter(session.shell, self._stop) if steps or seconds else None
        self._was_too_slow = False
        if seconds:
            timer = threading.Timer(2 * seconds, self._stop_late)
            timer.daemon = True
            timer.start()
        watch_losses(self._pending.append)
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)

    def _stop(self) -> None:
        self._session.stop("finished")

    def _stop_late(self) -> None:
        """Slow cells after the training cost their own evaluation, but not the trial."""
        still_trains = self._session.code.cell == self._last_cell or not self._stepped_at
        self._was_too_slow |= still_trains and len(self._stepped_at) != self._most_steps
        self._stop()

    def _before_step(self, optimizer: Any, *_: Any) -> None:
        if not self._session.log.in_kernel:
            return
        run = self._session.optimizers.watch(optimizer).run if self._run else 0
        if self._run and run > self._run:
            self._pending[:] = [measure for measure in self._pending if not measure.has_gradient]
            self._stop()
        if self._run and 0 < run < self._run:
            self._pending.clear()
            return
        steps = len(self._stepped_at)
        if self._cutter and (steps == self._most_steps or self._is_out_of_time()):
            self._was_too_slow = steps != self._most_steps
            self._pending[:] = [measure for measure in self._pending if not measure.has_gradient]
            self._cutter.cut()
        self._stepping = optimizer
        if self._most_steps:
            self._rates.impose(optimizer, steps / max(1, self._most_steps - 1))

    def _is_out_of_time(self) -> bool:
        return time.monotonic() - self._started > (self._most_seconds or float("inf"))

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        self._rates.restore(optimizer)
        if self._stepping is not optimizer:  # another run's, or one that wraps the last to step
            return
        self._stepping = None
        if trained := [measure for measure in self._pending if measure.has_gradient]:
            self._training.append(_pooled(trained))
        evaluated = [measure for measure in self._pending if not measure.has_gradient]
        # What is no larger than the training batch is only logging.
        if _targets(evaluated) > _targets(trained):
            self._evaluation = (len(self._stepped_at), evaluated)
        self._pending.clear()
        self._stepped_at.append(time.monotonic())
        self._last_cell = self._session.code.cell

    def report(self) -> dict[str, Any]:
        times, training = self._stepped_at, self._training
        at, evaluated = self._evaluation
        if _targets(self._pending) >= _FEWEST_TARGETS:
            at, evaluated = len(times), list(self._pending)
        tail = training[-max(1, round(self._tail * len(training))) :]
        return {
            "steps": len(times),
            "setup_seconds": (times[0] if times else time.monotonic()) - self._started,
            "step_seconds": _step_seconds(times),
            "is_out_of_time": self._was_too_slow,
            "last_cell": self._last_cell,
            "first": vars(training[0]) if training else None,
            "training": vars(_pooled(tail)) if tail else None,
            "evaluation": vars(_pooled(evaluated)) if at >= _LATE * len(times) > 0 else None,
            "values": {text: self._evaluate(text) for text in self._expressions},
        }

    def _evaluate(self, expression: str) -> float | str:
        """The number, or why there is none."""
        try:
            return float(eval(expression, self._session.shell.user_ns))
        except BaseException as error:
            return f"{type(error).__name__}: {error}"


def _targets(measures: Sequence[Measure]) -> int:
    return sum(measure.count for measure in measures)


def _pooled(measures: Sequence[Measure]) -> Measure:
    loss = sum(measure.loss * measure.count for measure in measures) / (_targets(measures) or 1)
    graded = [measure for measure in measures if measure.accuracy is not None]
    hits = sum((measure.accuracy or 0.0) * measure.count for measure in graded)
    accuracy = hits / _targets(graded) if graded else None
    smoothed = any(measure.is_smoothed for measure in measures)
    return Measure(loss, accuracy, _targets(measures), is_smoothed=smoothed)


def _step_seconds(times: Sequence[float]) -> float:
    """The later steps alone, since the first ones compile and fill caches."""
    later = times[len(times) // 4 :]
    return (later[-1] - later[0]) / (len(later) - 1) if len(later) > 1 else 0.0
