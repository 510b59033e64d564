"""Record each optimizer step, from the calls that every PyTorch training loop goes through."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .clipping import ClipWatcher
from .epochs import Epochs
from .hooks import wrap_eagerly
from .log import Log
from .losses import Smoothing, Window
from .optimizers import Watched, rates_of
from .settings import ProbeSettings
from .source import UserCode
from .survey import Survey
from .tensors import current_batch, survey_graph

# More than any accumulation: past this, the optimizer is never going to step.
MAX_BACKWARDS_A_STEP = 4096
SURVEYED_BACKWARDS = 4


class Recorder:
    """`stop` is called with a reason when there is nothing more to learn, and does not return."""

    def __init__(
        self, settings: ProbeSettings, code: UserCode, log: Log, stop: Callable[[str], None]
    ) -> None:
        self._settings, self._code, self._log, self._stop = settings, code, log, stop
        self.survey = Survey(settings, code, log)
        self._optimizers = self.survey.optimizers
        self._epochs = Epochs(self._optimizers)
        self._smoothing = Smoothing()
        self._window = Window(1)
        self._steps = 0
        self._scaled: tuple[Tensor, float] | None = None
        self._stepping: Watched | None = None
        self._measured = False
        self._in_backward = False
        self._wrapped_steps: weakref.WeakSet[Any] = weakref.WeakSet()

    def install(self) -> None:
        wrap_eagerly(torch.autograd, "backward", self._backward)
        wrap_eagerly(torch.optim.Optimizer, "__init__", self._create_optimizer)
        wrap_eagerly(torch.amp.GradScaler, "scale", self._scale)
        wrap_eagerly(torch.amp.GradScaler, "unscale_", self._unscale)
        wrap_eagerly(torch.amp.GradScaler, "step", self._scaler_step)
        ClipWatcher(self.survey, self._code, self._log).install()
        self._epochs.install()
        self.survey.install()
        if self._settings.watch_smoothing:
            self._smoothing.install()

    def _create_optimizer(self, init: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        init(optimizer, *args, **kwargs)
        with self._log.guard():
            self._optimizers.watch(optimizer)
            if type(optimizer).step not in self._wrapped_steps:
                self._wrapped_steps.add(wrap_eagerly(type(optimizer), "step", self._step))

    def _scale(self, scale: Any, scaler: Any, outputs: Any) -> Any:
        scaled = scale(scaler, outputs)
        if scaler.is_enabled() and isinstance(outputs, Tensor) and outputs.requires_grad:
            self._scaled = (outputs.detach(), scaler.get_scale())
        return scaled

    def _unscale(self, unscale: Any, scaler: Any, optimizer: Any) -> None:
        unscale(scaler, optimizer)
        with self._log.guard():
            self._optimizers.watch(optimizer).scale = 1.0

    def _backward(self, backward: Any, tensors: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Checkpointing calls backward from backward, and LBFGS repeats it within a step.
        if self._in_backward or self._measured or not self._log.in_kernel:
            return backward(tensors, *args, **kwargs)
        losses = [tensors] if isinstance(tensors, Tensor) else tensors
        losses = [loss for loss in losses if isinstance(loss, Tensor)]
        with self._log.guard():
            self._before_backward(losses)
        self._in_backward = True
        try:
            result = backward(tensors, *args, **kwargs)
        finally:
            self._in_backward = False
        with self._log.guard():
            self._after_backward(losses)
        if self._window.backwards >= MAX_BACKWARDS_A_STEP:
            self._stop("no-steps")
        return result

    def _before_backward(self, losses: list[Tensor]) -> None:
        if self._window.used:
            self._window = Window(self._window.number + 1)
        for watched in self._optimizers.alive():
            watched.forget_cleared()
        if _is_surveyed(self._steps + 1) and self._window.backwards < SURVEYED_BACKWARDS:
            reached, self._window.classes = survey_graph(losses)
            self.survey.note_graph(reached)

    def _after_backward(self, losses: list[Tensor]) -> None:
        window, scale = self._window, 1.0
        if self._scaled is not None:
            (unscaled, scale), self._scaled = self._scaled, None
            losses = [unscaled]
        for watched in self._optimizers.alive():
            watched.scale = scale
        window.backwards += 1
        self.survey.backwards += 1
        window.smoothing = sorted({*window.smoothing, *self._smoothing.take()})
        window.losses += [loss.item() for loss in losses if loss.numel() == 1]
        if window.bad_batch is None and not window.is_finite:
            window.bad_batch, window.bad_place = current_batch(self._code), self._code.here()

    def _scaler_step(self, step: Any, scaler: Any, optimizer: Any, *args: Any, **kw: Any) -> Any:
        if not scaler.is_enabled() or self._stepping:
            return step(scaler, optimizer, *args, **kw)
        return self._observe(optimizer, scaler, lambda _: step(scaler, optimizer, *args, **kw))

    def _step(self, step: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._stepping:  # a subclass calling its base, a wrapper, or a scaler
            with self._log.guard():
                inner = self._optimizers.watch(optimizer)
                inner.is_inner |= inner is not self._stepping
            return step(optimizer, *args, **kwargs)
        closure = args[0] if args else kwargs.get("closure")
        if not callable(closure):
            return self._observe(optimizer, None, lambda _: step(optimizer, *args, **kwargs))

        def call(measure: Callable[[], None]) -> Any:
            def measured_closure() -> Any:
                loss = closure()
                measure()
                return loss

            if args:
                return step(optimizer, measured_closure, *args[1:], **kwargs)
            return step(optimizer, **{**kwargs, "closure": measured_closure})

        return self._observe(optimizer, None, call, has_closure=True)

    def _observe(
        self,
        optimizer: Any,
        scaler: Any,
        call: Callable[[Callable[[], None]], Any],
        has_closure: bool = False,
    ) -> Any:
        """Take one step. It is measured when its gradients are there: now, or after the closure."""
        if not self._log.in_kernel:
            return call(lambda: None)
        watched = self._optimizers.watch(optimizer)
        record: dict[str, Any] = {}

        def measure() -> None:
            if not self._measured:
                self._measured = True
                with self._log.guard():
                    record.update(self._measure(watched, optimizer, scaler))
                self._window.used = True
                watched.clips, watched.known_norm = [], (None, 0.0)

        self._stepping = watched
        try:
            if not has_closure:
                measure()
            result = call(measure)
            measure()
        finally:
            self._stepping, self._measured = None, False
        watched.remember_gradients()
        if record:
            self._finish_step(watched, record)
        return result

    def _measure(self, watched: Watched, optimizer: Any, scaler: Any) -> dict[str, Any]:
        self._optimizers.count_step(watched)
        held = watched.note_gradients(self.survey.parameters)
        if self._settings.run not in (None, watched.run):
            return {}
        window = self._window
        stamp, norm = watched.known_norm
        bad: Sequence[str] = ()
        if not watched.clips or _is_surveyed(self._steps + 1) or stamp != watched.stamp():
            norm, bad = watched.gradient_norm(held, self.survey.parameters)
        before, first_bad = watched.unclipped if watched.clips else (norm, bad)
        skipped = scaler is not None and bool(bad)
        carried = watched.carried()
        self.survey.note_step(watched, window)
        # A scaler's overflow ends when the scale is small enough; this one has not.
        hopeless = skipped and scaler.get_scale() < 1
        if not window.is_finite or hopeless or (bad and not skipped):
            self.survey.note_non_finite(self._steps + 1, watched, window, [*(first_bad or bad)])
        elif math.isfinite(before):
            self.survey.last_grad_norm = before
        return {
            "optimizer": watched.number,
            "window": window.number,
            "loss": window.loss,
            "backwards": window.backwards,
            "classes": window.classes,
            "smoothing": window.smoothing,
            "rates": rates_of(optimizer),
            "grad_norm": before,
            "final_norm": norm,
            "clips": [
                {**vars(clip), "early": clip.after_backward < self.survey.backwards}
                for clip in watched.clips
            ],
            "skipped": skipped,
            "carried": carried,
            "epoch": self._epochs.finished,
            "batch_size": self._epochs.batch_size,
            "place": self._code.here(),
        }

    def _finish_step(self, watched: Watched, record: dict[str, Any]) -> None:
        self._steps += 1
        self._log.write("step", step=self._steps, **record)
        is_last = self._steps >= self._settings.steps
        with self._log.guard():
            if is_last or _is_surveyed(self._steps):
                self.survey.check_weights(self._steps, watched, self._window)
                self.survey.look_around()
                self.survey.write()
        if self.survey.saw_non_finite:
            self._stop("non-finite")
        if is_last:
            with self._log.guard():
                self.survey.fast_forward()
            self._stop("budget")


def _is_surveyed(step: int) -> bool:
    """Steps 1 to 5, 8, 9, 16, 17 and so on: in pairs, for optimizers that take turns."""
    return step.bit_count() == 1 or (step - 1).bit_count() == 1
