"""A training run, whatever its framework, and what its settings are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Call, Value
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.model.settings import ADAPTER_SETTINGS, READ_SETTINGS, SEED
from nbpatch.training.adapters import adapter_setting
from nbpatch.training.loop.training_loop import TrainingLoop
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.pretrained import weights_loaded
from nbpatch.training.program import Program
from nbpatch.training.schedule.schedule import Schedule
from nbpatch.training.seeds import seed_setting
from nbpatch.training.setting import Setting, absent, unknown

Readers = Mapping[str, Callable[[], Setting]]


class Run(ABC):
    """A description only: a framework's `Changer` makes the edits."""

    framework: str
    loop: TrainingLoop | None = None  # if the notebook writes the loop out

    def __init__(self, program: Program, moment: Moment) -> None:
        self.program, self.moment = program, moment
        self.number = 0
        self._settings: dict[str, Setting] = {}

    @property
    def place(self) -> Place:
        return self.moment.place

    @abstractmethod
    def readers(self) -> Readers:
        """For each setting that the framework has, the function that reads it."""

    @property
    @abstractmethod
    def optimizer_name(self) -> str: ...

    @property
    @abstractmethod
    def families(self) -> set[str]:
        """The families of its optimizers, such as adam and sgd."""

    @property
    @abstractmethod
    def models(self) -> list[Value]: ...

    @property
    def schedules(self) -> Sequence[Schedule]:
        """One for each optimizer that the notebook makes itself."""
        return ()

    @property
    def optimizers(self) -> list[Optimizer]:
        return [schedule.optimizer for schedule in self.schedules]

    def roles(self) -> dict[str, list[Value]]:
        """The values that play $model, $optimizer, $scheduler, $loss and the other roles."""
        schedulers = [part.scheduler for each in self.schedules for part in each.parts]
        return {
            "model": self.models,
            "optimizer": [optimizer.root for optimizer in self.optimizers],
            "scheduler": [scheduler.root for scheduler in schedulers if scheduler],
        }

    def own_loop(self) -> TrainingLoop:
        """The hand-written loop. Refuses if the run has none."""
        if self.loop:
            return self.loop
        raise Refusal(
            f"the training loop is inside {self.framework}",
            self.place,
            "there is no place in it for new code",
            "Use a callback, or limit the step with `when: {framework: torch}`.",
        )

    @property
    def peak_is_derived(self) -> bool:
        """Whether the peak is no value of its own, but comes out of the schedule's formula."""
        return False

    @property
    def pretrained(self) -> Call | None:
        """The call that loads trained weights into the model."""
        return weights_loaded(self.program, self.models, self.moment)

    def resumes(self) -> Place | None:
        """Where the optimizer's state is restored from a checkpoint."""
        return None

    def notes(self) -> list[Note]:
        return []

    def schedule_arguments(self) -> list[Value]:
        """A framework's options that together describe the schedule."""
        return []

    def warmup_share(self) -> float | None:
        """The warmup, where the notebook gives it as a share of the run."""
        return None

    def schedule_length(self) -> Setting:
        return absent()

    def rate_curve(self, points: int) -> tuple[float, ...]:
        """The rate as a share of its peak, at evenly spaced steps; empty if it cannot be told."""
        return ()

    def traced_values(self) -> set[Value]:
        return {value for name in READ_SETTINGS for value in self.setting(name).values}

    def setting(self, name: str) -> Setting:
        if name not in self._settings:
            read = self.readers().get(name) or self._shared_readers().get(name)
            self._settings[name] = read() if read else self.unreadable()
        return self._settings[name]

    def _shared_readers(self) -> Readers:
        def adapter(name: str) -> Setting:
            return adapter_setting(name, self.program, self.trained, self.moment.end)

        return {
            SEED: lambda: seed_setting(self.program, self.moment.time, self.own_seed()),
            **{name: partial(adapter, name) for name in ADAPTER_SETTINGS},
        }

    @cached_property
    def trained(self) -> list[Value]:
        """Its models, and the trainer that holds them."""
        return [*self.models, *self.roles().get("trainer", [])]

    def own_seed(self) -> Value | None:
        """The option by which the framework seeds the run itself."""
        return None

    def unreadable(self) -> Setting:
        return unknown("it is not set in this file", self.place)
