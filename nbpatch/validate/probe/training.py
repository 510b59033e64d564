"""Record each optimizer step, from the calls that every PyTorch training loop goes through."""

from __future__ import annotations

import functools
import gc
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .backwards import BackwardWatcher
from .clipping import ClipWatcher
from .cuda_graphs import CudaGraphs
from .epochs import Epochs
from .gradients import Ledger
from .guessing import mark_divergences
from .hooks import Observation, observe, untraced, wrap_eagerly
from .log import Log
from .measuring import StepMeter
from .optimizers import Watched
from .scaling import Scaled, Scaling
from .settings import ProbeSettings
from .source import UserCode
from .steps import MeasuredStep
from .survey import Survey


class Recorder:
    """`stop` is called with a reason when there is nothing more to learn. It need not return."""

    def __init__(
        self, settings: ProbeSettings, code: UserCode, log: Log, stop: Callable[[str], None]
    ) -> None:
        self._settings, self._code, self._log, self._stop = settings, code, log, stop
        self.survey = Survey(settings, code, log)
        # Asked before each step and backward call whether this process is on record.
        self.is_recorded: Callable[[], bool] = lambda: log.in_kernel
        self._optimizers = self.survey.optimizers
        self._epochs = Epochs(self._optimizers)
        self._scaling = Scaling()
        self._clips = ClipWatcher(self.survey, self._scaling, code, log)
        self._backwards = BackwardWatcher(self.survey, self._scaling, code)
        self._graphs = CudaGraphs(self._on_capture)
        self._meter = StepMeter(
            settings,
            code,
            log,
            self.survey,
            self._scaling,
            self._clips,
            self._backwards,
            self._epochs,
        )
        self._stepping: Watched | None = None
        self._is_measured = self._in_backward = False
        self._wrapped_steps: weakref.WeakSet[Any] = weakref.WeakSet()

    def install(self) -> None:
        observe(torch.autograd, "backward", self._backward)
        observe(torch.amp.GradScaler, "step", self._scaler_step)
        wrap_eagerly(torch.optim.Optimizer, "__init__", self._create_optimizer)
        mark_divergences()
        for part in (self._scaling, self._clips, self._graphs, self._epochs, self.survey):
            part.install()
        if self._settings.watch_smoothing:
            self._backwards.smoothing.install()

    def adopt_existing(self) -> None:
        """Follow the optimizers and schedulers that were made before the probe came."""
        kinds = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
        found = [made for made in gc.get_objects() if issubclass(type(made), kinds)]
        for made in found:
            if isinstance(made, torch.optim.Optimizer) and "param_groups" in vars(made):
                self.follow(made).is_adopted = True
                if "step" in vars(made):  # a scheduler's wrapper, which bypasses the class
                    observe(made, "step", functools.partial(self._step, made))
        self.survey.schedulers.adopt([made for made in found if isinstance(made, kinds[1])])

    def follow(self, optimizer: Any) -> Watched:
        if type(optimizer).step not in self._wrapped_steps:
            self._wrapped_steps.add(observe(type(optimizer), "step", self._class_step))
        return self._optimizers.watch(optimizer)

    @property
    def has_idle_optimizer(self) -> bool:
        return not all(watched.steps for watched in self._optimizers.alive())

    def continue_from(self, steps: int, optimizers: int, runs: int) -> None:
        """Count on from what other processes have put on record."""
        self._meter.steps = max(self._meter.steps, steps)
        self._optimizers.continue_from(optimizers, runs)

    def flush(self) -> None:
        """Write the steps whose numbers were still on their way."""
        with self._log.guard():
            self._meter.write_settled(wait=True)

    def finish(self) -> None:
        if self._log.in_kernel:
            self.flush()
            with self._log.guard():
                self.survey.write(is_final=True)

    def _create_optimizer(self, init: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        init(optimizer, *args, **kwargs)
        with self._log.guard():
            self.follow(optimizer)

    def _on_capture(self, begins: bool) -> None:
        if begins:
            self.flush()
        else:
            self._defer_clips()
        self._clips.is_capturing = self.survey.is_capturing = begins

    def _defer_clips(self) -> None:
        if clips := self._clips.in_graphs:
            self._clips.in_graphs = ()
            self._graphs.defer(lambda: setattr(self._clips, "in_graphs", clips))

    def _backward(self, tensors: Any, *args: Any, **kwargs: Any) -> Observation:
        # Checkpointing calls backward from backward, and LBFGS repeats it within a step.
        if self._in_backward or self._is_measured or not self.is_recorded():
            yield None
            return
        losses = [tensors] if isinstance(tensors, Tensor) else tensors
        losses = [loss for loss in losses if isinstance(loss, Tensor)]
        scaled = self._scaling.take()
        if self._graphs.is_capturing:
            static = [loss.detach() for loss in losses]
            scaled = scaled and (scaled[0].detach(), scaled[1])
            self._graphs.defer(functools.partial(self._replay_backward, static, scaled))
            yield None
            return
        call = self._backwards.begin()
        with self._log.guard():
            self._clips.note_those_in_graphs()
            self._backwards.look_before(call, losses, scaled)
        self._in_backward = True
        try:
            yield None
        finally:
            self._in_backward = False
        with self._log.guard():
            self._backwards.finish(call, losses, scaled)
        if self._backwards.shows_no_step_is_coming():
            self._stop("no-steps")

    def _replay_backward(self, losses: list[Tensor], scaled: Scaled | None) -> None:
        with self._log.guard():
            self._backwards.finish(self._backwards.begin(), losses, scaled)

    def _scaler_step(self, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Observation:
        if scaler.is_enabled() and not self._stepping:
            yield from self._observe(optimizer, (), {}, has_scaler=True)
        else:
            yield None

    def _class_step(self, optimizer: Any, /, *args: Any, **kwargs: Any) -> Observation:
        for changed in self._step(optimizer, *args, **kwargs):
            yield changed and ((optimizer, *changed[0]), changed[1])

    def _step(self, optimizer: Any, /, *args: Any, **kwargs: Any) -> Observation:
        if self._stepping:  # a subclass calling its base, a wrapper, or a scaler
            with self._log.guard():
                inner = self._optimizers.watch(optimizer)
                inner.is_inner |= inner is not self._stepping
            yield None
        else:
            yield from self._observe(optimizer, args, kwargs, has_scaler=False)

    def _observe(
        self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any], has_scaler: bool
    ) -> Observation:
        """One step. It is measured when its gradients are there: now, or after its closure."""
        watched = self._optimizers.watch(optimizer)
        if not self.is_recorded():
            yield None
            return
        measured: list[MeasuredStep] = []

        def measure() -> None:
            if not self._is_measured:
                self._is_measured = True
                with self._log.guard():
                    measured.extend(self._meter.measure(watched, has_scaler))

        closure = args[0] if args else kwargs.get("closure")
        self._stepping = watched
        try:
            if self._graphs.is_capturing:
                yield None
                self._defer_clips()
                self._graphs.defer(functools.partial(self._replay_step, watched, has_scaler))
                return
            if callable(closure):
                both = functools.partial(_call_then, closure, untraced(measure))
                yield ((both, *args[1:]), kwargs) if args else ((), {**kwargs, "closure": both})
            else:
                measure()
                yield None
            measure()
        finally:
            self._stepping, self._is_measured = None, False
        watched.after_step()
        for step in measured:
            self._finish_step(step)

    def _replay_step(self, watched: Watched, has_scaler: bool) -> None:
        measured = []
        with self._log.guard():
            measured = self._meter.measure(watched, has_scaler, is_replayed=True)
        watched.ledger = Ledger()
        for step in measured:
            self._finish_step(step)

    def _finish_step(self, step: MeasuredStep) -> None:
        with self._log.guard():
            self._meter.note_taken(step)
        if self.survey.saw_non_finite:
            self._stop("non-finite")
        if self._settings.steps is not None and self._meter.steps >= self._settings.steps:
            with self._log.guard():
                self.survey.fast_forward()
            self._stop("budget")


def _call_then(closure: Callable[[], Any], then: Callable[[], None]) -> Any:
    loss = closure()
    then()
    return loss
