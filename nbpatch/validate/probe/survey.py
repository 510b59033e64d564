"""What holds for the run as a whole: who is trained by whom, and where numbers went bad."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from .averaging import Averaging
from .forward import Forward
from .graph import GraphSurvey
from .hooks import wrap, wrap_on_import
from .log import Log
from .movement import fingerprint
from .non_finite import bad_weights, describe_non_finite
from .optimizers import LONGEST_GAP, OptimizerRegistry, Watched
from .outsiders import OutsiderSearch
from .parameters import Parameters
from .schedulers import Schedulers
from .settings import ProbeSettings
from .source import UserCode
from .steps import MeasuredStep
from .torch_warnings import TorchWarnings
from .usage import Usage

GROUP_SETTINGS = ("initial_lr", "max_lr", "weight_decay", "momentum", "betas")
USAGE_STEPS = 8
FIRST_MOVEMENT = 4


class Survey:
    """A survey reads the whole model and waits for the device, so they come ever more rarely."""

    def __init__(self, settings: ProbeSettings, code: UserCode, log: Log) -> None:
        self._settings, self._code, self._log = settings, code, log
        self.optimizers = OptimizerRegistry(code)
        self.parameters = Parameters(code)
        self.schedulers = Schedulers(self.optimizers, code, log)
        self.warnings = TorchWarnings(code, log)
        self._averaging = Averaging(log, lambda: self.is_due and not self.is_capturing)
        self._usage = Usage()
        self._will_fast_forward = settings.steps is not None and settings.forward_seconds > 0
        self._forwards: dict[Watched, Forward] = {}
        self._outsiders = OutsiderSearch(self.optimizers, self.parameters, code)
        self._formats: set[str] = set()
        self._loaded_weights = False
        self._last_grad_norm: float | None = None
        self.backwards = 0
        # The number of the coming step, counted from the first of the newest optimizer.
        self.age = 1
        self.saw_non_finite = False
        self.is_capturing = self.has_replicas = False

    def install(self) -> None:
        for part in (self.schedulers, self.warnings, self._averaging):
            part.install()
        wrap(torch.nn.Module, "load_state_dict", self._load)
        wrap_on_import("transformers.modeling_utils:PreTrainedModel.post_init", self._pretrained)

    @property
    def is_due(self) -> bool:
        """Steps 1 to 5, 8, 9, 16, 17 and so on: in pairs, for optimizers that take turns."""
        age = self.age
        return age.bit_count() == 1 or (age - 1).bit_count() == 1 or age % LONGEST_GAP < 2

    def may_wait_for(self, tensor: Tensor) -> bool:
        is_free = tensor.is_cpu and not self._settings.reads_cpu_late
        return is_free or self.is_due or self._settings.synchronous

    def is_exact(self, watched: Watched) -> bool:
        """Whether its numbers are read now, and not when the device has got to them."""
        optimizer: Any = watched.reference()
        firsts = (group["params"][0] for group in optimizer.param_groups if group["params"])
        return all(map(self.may_wait_for, firsts))

    def _load(self, load: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._loaded_weights = True
        return load(*args, **kwargs)

    def _pretrained(self, init: Callable[..., Any], model: Any, /, *args: Any, **kw: Any) -> Any:
        self._loaded_weights |= bool(getattr(model.config, "name_or_path", ""))
        return init(model, *args, **kw)

    def note_graph(self, graph: GraphSurvey) -> None:
        self._formats |= graph.formats
        self._outsiders.note_reached(graph.parameters)

    def count_step(self, watched: Watched, frames: list[FrameType]) -> None:
        self.optimizers.count_step(watched, frames)
        if self._settings.run not in (None, watched.run):
            self.age = LONGEST_GAP - 1  # not due
        elif watched.steps == 1:
            self.age = 1

    def note_step(self, watched: Watched, frames: list[FrameType], backwards: int) -> None:
        self._averaging.note_step()
        self.schedulers.note_step(watched, for_replay=self._will_fast_forward)
        if watched not in self._forwards:
            self._forwards[watched] = Forward(watched, self._code)
            self._describe(watched)
            watched.movement.note(watched.parameters(), 0)
        if self.has_replicas and self.is_due:
            self._write_fingerprint(watched)
        if self._will_fast_forward:
            self._forwards[watched].note_step(frames, backwards)

    def _write_fingerprint(self, watched: Watched) -> None:
        if sums := fingerprint(watched.parameters(), [h.name for h in watched.histories]):
            steps, place = watched.steps - 1, self._code.here()
            self._log.write(
                "weights", optimizer=watched.number, steps=steps, sums=sums, place=place
            )

    def note_settled(self, step: MeasuredStep, is_late: bool) -> None:
        """Called before the step is taken, unless its numbers came late."""
        if self._will_fast_forward:
            self._forwards[step.watched].note_rates(step.entry["rates"])
        if not step.is_finite:
            self._note_non_finite(step.number, step.watched, step, is_late)
        elif math.isfinite(step.entry["grad_norm"]):
            self._last_grad_norm = step.entry["grad_norm"]

    def after_step(self, step: MeasuredStep, is_last: bool) -> None:
        watched, is_due = step.watched, self.is_due
        self.age += 1
        if watched.steps >= FIRST_MOVEMENT and watched.steps.bit_count() == 1:
            watched.movement.note(watched.parameters(), watched.steps)
        reads_weights = (watched.is_due or is_last) and not self.saw_non_finite
        if reads_weights and bad_weights(watched, self.parameters):
            self._note_non_finite(step.number + 1, watched, None, is_late=False)
        if not (is_due or is_last):
            return
        self._watch_usage()
        self.schedulers.look_for_turns()
        self._outsiders.look()
        self.write()

    def _note_non_finite(
        self, number: int, watched: Watched, step: MeasuredStep | None, is_late: bool
    ) -> None:
        if not self.saw_non_finite:
            self.saw_non_finite = True
            batch_file = self._settings.batch if self._settings.scratch else None
            facts = describe_non_finite(
                watched, step, is_late, self.parameters, self._code, batch_file
            )
            self._log.write("non-finite", step=number, last_grad_norm=self._last_grad_norm, **facts)

    def _watch_usage(self) -> None:
        young = [watched for watched in self._forwards if watched.steps < USAGE_STEPS]
        self._usage.watch(
            {
                id(parameter): history
                for watched in young
                for parameter, history in zip(watched.parameters(), watched.histories, strict=False)
                if not (history.got_gradient or history.in_graph or history.was_read)
                and parameter.requires_grad
                and history.model is not None
            }
        )

    def _describe(self, watched: Watched) -> None:
        optimizer: Any = watched.reference()
        others = (o for o in self.optimizers.all if o.run != watched.run and o.steps)
        trained = {id(history) for other in others for history in other.histories}
        self._log.write(
            "optimizer",
            number=watched.number,
            run=watched.run,
            name=type(optimizer).__name__,
            place=watched.place or self._code.here(),
            device=str(watched.parameters()[0].device),
            default_rate=_plain(getattr(optimizer, "defaults", {}).get("lr")),
            groups=[
                {key: _plain(group[key]) for key in GROUP_SETTINGS if key in group}
                for group in optimizer.param_groups
            ],
            maximize=any(group.get("maximize") for group in optimizer.param_groups),
            tf32=_uses_tf32(),
            trained_before=self._loaded_weights
            or (watched.is_adopted and bool(optimizer.state))
            or not trained.isdisjoint(map(id, watched.histories)),
        )

    def write(self, is_final: bool = False) -> None:
        starved = []
        for watched in self._forwards:
            if is_final:
                watched.movement.note(watched.parameters(), watched.steps)
            learning = {
                history.library_model for history in watched.histories if history.got_gradient
            }
            starved += [
                {
                    "name": history.name,
                    "optimizer": watched.number,
                    "in_graph": history.in_graph,
                    "spare_part": history.library_model in learning - {None},
                    "never_called": history.was_read is False and bool(learning),
                }
                for history in watched.trainable.values()
                if not history.got_gradient
            ]
        self._log.write(
            "survey",
            starved=starved,
            outside=self._outsiders.survey(),
            schedulers=self.schedulers.survey(),
            backwards=self.backwards,
            movement=[(w.number, w.movement.share) for w in self._forwards if is_final],
            travel=[{"optimizer": w.number, **w.movement.describe()} for w in self._forwards],
            formats=sorted(self._formats),
            averaging=self._averaging.describe(),
            unstepped=[
                w.place for w in self.optimizers.all if not (w.steps or w.is_inner or w.is_adopted)
            ],
        )

    def fast_forward(self) -> None:
        """This changes the schedulers and the loop's counters, so the run must end after it."""
        if not self._will_fast_forward:
            return
        latest = max(self._forwards, key=lambda watched: watched.last_step_at)
        running = [w for w in self._forwards if w.run == latest.run and w.reference() is not None]
        for watched in running:
            forward = self._forwards[watched]
            # Optimizers that take turns need not each step once in a pass of the loop.
            length, slack = forward.length() if len(running) == 1 else (None, 0)
            horizon = max(self._settings.horizon, length or 0)
            with self.warnings.muted():
                schedulers = self.schedulers.of(watched)
                curve = forward.curve(schedulers, horizon, self._settings.forward_seconds)
            self._log.write(
                "schedule", optimizer=watched.number, length=length, slack=slack, **curve
            )


def _uses_tf32() -> bool:
    """Whether NVIDIA GPUs may use it for matrix products."""
    matmul = torch.backends.cuda.matmul
    # Once the newer setting has been used, reading the older one raises.
    return getattr(matmul, "fp32_precision", None) == "tf32" or (
        not hasattr(matmul, "fp32_precision") and matmul.allow_tf32
    )


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, int | float | Tensor) else None
