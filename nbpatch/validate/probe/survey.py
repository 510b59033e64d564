"""What holds for the run as a whole: who is trained by whom, and where numbers went bad."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .forward import Forward
from .hooks import wrap, wrap_on_import
from .log import Log
from .losses import Window
from .optimizers import OptimizerRegistry, Watched
from .parameters import History, Parameters
from .schedulers import Schedulers, turn_of
from .settings import ProbeSettings
from .source import UserCode
from .tensors import current_batch, norms, values_of

GROUP_SETTINGS = ("initial_lr", "max_lr", "weight_decay", "momentum", "betas")


class Survey:
    def __init__(self, settings: ProbeSettings, code: UserCode, log: Log) -> None:
        self._settings, self._code, self._log = settings, code, log
        self.optimizers = OptimizerRegistry(code)
        self.parameters = Parameters(code)
        self._schedulers = Schedulers(self.optimizers, code, log)
        self._forwards: dict[Watched, Forward] = {}
        self._reached: dict[int, tuple[History, weakref.ref[Tensor]]] = {}
        self._outside: dict[int, dict[str, Any]] = {}
        self._loaded_weights = False
        self.backwards = 0
        self.last_grad_norm: float | None = None
        self.saw_non_finite = False

    def install(self) -> None:
        self._schedulers.install()
        wrap(torch.nn.Module, "load_state_dict", self._load)
        wrap_on_import("transformers.modeling_utils:PreTrainedModel.post_init", self._pretrained)

    def _load(self, load: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._loaded_weights = True
        return load(*args, **kwargs)

    def _pretrained(self, init: Callable[..., Any], model: Any, /, *args: Any, **kw: Any) -> Any:
        self._loaded_weights |= bool(getattr(model.config, "name_or_path", ""))
        return init(model, *args, **kw)

    def note_graph(self, reached: list[Any]) -> None:
        for parameter, history in zip(reached, self.parameters.histories(reached), strict=True):
            history.in_graph = True
            self._reached[id(history)] = (history, weakref.ref(parameter))

    def note_step(self, watched: Watched, window: Window) -> None:
        self._schedulers.note_step(watched)
        if watched not in self._forwards:
            self._forwards[watched] = Forward(watched, self._code)
            self._describe(watched)
            watched.note_movement()
        self._forwards[watched].note_step(window.backwards)

    def _describe(self, watched: Watched) -> None:
        optimizer: Any = watched.reference()
        others = (o for o in self.optimizers.all if o.run != watched.run and o.steps)
        trained = {id(history) for other in others for history in other.histories}
        self._log.write(
            "optimizer",
            number=watched.number,
            run=watched.run,
            name=type(optimizer).__name__,
            place=watched.place,
            device=str(watched.parameters()[0].device),
            default_rate=_plain(getattr(optimizer, "defaults", {}).get("lr")),
            groups=[
                {key: _plain(group[key]) for key in GROUP_SETTINGS if key in group}
                for group in optimizer.param_groups
            ],
            trained_before=self._loaded_weights
            or not trained.isdisjoint(map(id, watched.histories)),
        )

    def look_around(self) -> None:
        """Read what needs the loop to be running: who holds what, and whose turn is to come."""
        self._schedulers.look_for_turns()
        alive = self.optimizers.alive()
        idle = [w for w in alive if not (w.steps or w.is_inner)]
        idle = [w for w in idle if turn_of(w.reference(), self._code) == "absent"]
        held = {id(p) for w in alive if w not in idle for p in w.parameters()}
        idle_places = {id(p): w.place for w in idle for p in w.parameters()}
        trained_models = {history.model for w in alive for history in w.histories}
        for key, (history, reference) in self._reached.items():
            parameter = reference()
            if parameter is None:
                continue
            if id(parameter) in held or history.got_gradient:
                self._outside.pop(key, None)
            elif parameter.grad is not None or key in self._outside:
                self.parameters.note_movement([parameter])
                self._outside[key] = {
                    "name": history.name,
                    "moved": history.moved,
                    "fixed": history.in_eval_model and history.model not in trained_models,
                    "idle_optimizer": idle_places.get(id(parameter)),
                }

    def write(self, is_final: bool = False) -> None:
        starved = []
        for watched in self._forwards:
            if is_final:
                watched.note_movement()
            learning = {
                history.library_model for history in watched.histories if history.got_gradient
            }
            starved += [
                {
                    "name": history.name,
                    "optimizer": watched.number,
                    "in_graph": history.in_graph,
                    "spare_part": history.library_model in learning - {None},
                }
                for history in watched.trainable.values()
                if not history.got_gradient
            ]
        self._log.write(
            "survey",
            starved=starved,
            outside=list(self._outside.values()),
            schedulers=self._schedulers.survey(),
            backwards=self.backwards,
            movement=[(watched.number, watched.movement) for watched in self._forwards if is_final],
            unstepped=[w.place for w in self.optimizers.all if not (w.steps or w.is_inner)],
        )

    def check_weights(self, step: int, watched: Watched, window: Window) -> None:
        if not self.saw_non_finite and self._bad_weights(watched):
            self.note_non_finite(step + 1, watched, Window(window.number), [])

    def _bad_weights(self, watched: Watched) -> list[str]:
        weights = [parameter for parameter in watched.parameters() if parameter.requires_grad]
        bad = [
            p for p, norm in zip(weights, norms(weights), strict=True) if not math.isfinite(norm)
        ]
        return [history.name for history in self.parameters.histories(bad)]

    def note_non_finite(self, step: int, watched: Watched, window: Window, bad: list[str]) -> None:
        """Called before `step` is taken, so weights that are bad were left so by the one before."""
        self.saw_non_finite = True
        weights = [parameter for parameter in watched.parameters() if parameter.numel()]
        sizes = [float(values_of(p).abs().nan_to_num(0.0, 0.0).max()) for p in weights]
        largest = max(range(len(sizes)), key=sizes.__getitem__)
        batch = window.bad_batch or current_batch(self._code)
        if batch:
            torch.save(batch, self._settings.batch)
        self._log.write(
            "non-finite",
            step=step,
            loss=window.loss,
            gradients=bad,
            weights=self._bad_weights(watched),
            last_grad_norm=self.last_grad_norm,
            largest_weight=sizes[largest],
            largest_name=self.parameters.histories([weights[largest]])[0].name,
            batch=sorted(batch),
            place=window.bad_place or self._code.here(),
        )

    def fast_forward(self) -> None:
        """This changes the schedulers and the loop's counters, so the run must end after it."""
        latest = max(self._forwards, key=lambda watched: watched.last_step_at)
        running = [w for w in self._forwards if w.run == latest.run and w.reference() is not None]
        for watched in running:
            forward = self._forwards[watched]
            # Optimizers that take turns need not each step once in a pass of the loop.
            length, slack = forward.length() if len(running) == 1 else (None, 0)
            horizon = max(self._settings.horizon, length or 0)
            curve = forward.curve(
                self._schedulers.of(watched), horizon, self._settings.forward_seconds
            )
            self._log.write(
                "schedule", optimizer=watched.number, length=length, slack=slack, **curve
            )


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, int | float | Tensor) else None
