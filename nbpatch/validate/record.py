"""The probe's record of a run, read into the plain values that the judging works on."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from nbpatch.model.errors import NbpatchError
from nbpatch.model.place import Place
from nbpatch.model.problem import Note

VERSION = 1

# The probe writes the first five. The others are what the process that started the kernel saw.
Ending = Literal[
    "budget", "finished", "error", "non-finite", "no-steps", "timeout", "interrupted", "died"
]
Turn = Literal["waiting", "absent", "unknown"]
Entry = TypeVar("Entry")
_OF_A_RANK = ("step", "optimizer", "weights", "schedule", "survey", "non-finite", "warning")
_DEVICE_ERROR = re.compile(r"(CUDA|HIP) error: (?!out of memory)|CUDNN_STATUS_|device-side assert")


@dataclass(frozen=True, kw_only=True)
class ObservedClip:
    """A call that clipped gradients, which a scaler had multiplied by `scale`.

    It is `early` if a backward call came between it and the step.
    """

    kind: str = "norm"
    limit: float
    scale: float = 1.0
    early: bool = False
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class ObservedStep:
    """`loss` sums the backward calls that fed the step. Steps with one `window` share them.

    At some steps the guesses say what a model that ignores its inputs would have scored: by giving
    each class the same odds, and by the best constant prediction. A `replayed` step ran in a CUDA
    graph, and its gradients were read afterwards.
    """

    step: int
    optimizer: int = 1
    window: int
    loss: float | None
    backwards: int = 1
    classes: int | None = None
    uniform_guess: float | None = None
    constant_guess: float | None = None
    smoothing: Sequence[float] = ()
    rates: Sequence[float]
    grad_norm: float = 1.0
    final_norm: float = 1.0
    clips: Sequence[ObservedClip] = ()
    scaled: bool = False
    skipped: bool = False
    replayed: bool = False
    carried: Sequence[str] = ()
    epoch: int = 0
    batch_size: int | None = None
    place: Place | None = None

    @property
    def rate(self) -> float | None:
        return max(self.rates, default=None)


@dataclass(frozen=True, kw_only=True)
class ObservedOptimizer:
    number: int = 1
    run: int = 1
    name: str
    place: Place | None = None
    device: str = "cpu"
    default_rate: float | None = None
    groups: Sequence[Mapping[str, Any]] = ()
    trained_before: bool = False
    # Its loss is an objective to raise.
    maximize: bool = False
    tf32: bool | None = None


@dataclass(frozen=True, kw_only=True)
class ObservedScheduler:
    """`steps` counts its optimizer's, and `position` is where it stood at the first of them."""

    name: str
    place: Place | None = None
    optimizer: int = 1
    calls: int
    steps: int
    turn: Turn = "unknown"
    follows_metric: bool = False
    position: int = 0
    replaced_by: int | None = None


@dataclass(frozen=True, kw_only=True)
class Starved:
    """A trainable parameter with no gradient at any step. A spare part is a library model's."""

    name: str
    optimizer: int = 1
    in_graph: bool = False
    spare_part: bool = False
    never_called: bool = False


@dataclass(frozen=True, kw_only=True)
class Travel:
    """How far an optimizer's weights went in its first `steps`, as the length of the whole move.

    `heading` is near 1 if they kept their direction, and near 0 if they wandered.
    """

    optimizer: int = 1
    distance: float
    heading: float | None = None
    steps: int


@dataclass(frozen=True, kw_only=True)
class WeightAverage:
    """The updates of an average of the weights, and the share of it that one was seen to keep."""

    updates: int = 0
    decay: float | None = None


@dataclass(frozen=True, kw_only=True)
class Outsider:
    """A parameter with gradients that no stepping optimizer holds."""

    name: str
    moved: bool = False
    fixed: bool = False
    idle_optimizer: Place | None = None


@dataclass(frozen=True, kw_only=True)
class NonFinite:
    """What was bad as `step` began. If it was seen `late`, the weights and the batch were gone."""

    step: int
    loss: float | None
    gradients: Sequence[str] = ()
    weights: Sequence[str] = ()
    last_grad_norm: float | None = None
    late: bool = False
    largest_weight: float = 0.0
    largest_name: str = ""
    batch: Sequence[str] = ()
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class PlayedSchedule:
    """A whole run's rates, or the `reason` why not all. The run is `length` ± `slack` steps."""

    optimizer: int = 1
    points: Sequence[tuple[int, float]] = ()
    length: int | None = None
    slack: int = 0
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """A command that was not run. For a `capture`, the notebook wanted its output."""

    kind: Literal["shell", "capture", "upload"] = "shell"
    text: str
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class CellError:
    """`kinds` names its classes and its causes'. `function` is the one of torch's that raised."""

    name: str
    kinds: Sequence[str] = ()
    message: str
    module: str | None = None
    function: str = ""
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    """A number for each parameter of a rank's optimizer, after it has taken `steps`."""

    optimizer: int = 1
    steps: int
    sums: Mapping[str, float]
    place: Place | None = None


@dataclass(kw_only=True)
class Record:
    steps: list[ObservedStep] = field(default_factory=list)
    optimizers: list[ObservedOptimizer] = field(default_factory=list)
    schedulers: list[ObservedScheduler] = field(default_factory=list)
    schedules: list[PlayedSchedule] = field(default_factory=list)
    starved: list[Starved] = field(default_factory=list)
    outsiders: list[Outsider] = field(default_factory=list)
    unstepped: list[Place | None] = field(default_factory=list)
    backwards: int = 0
    # By optimizer: how far its weights moved, as a share of their size.
    movement: dict[int, float | None] = field(default_factory=dict)
    travel: dict[int, Travel] = field(default_factory=dict)
    # Those of the forward pass's matrix products, such as "bfloat16".
    formats: Sequence[str] = ()
    average: WeightAverage = field(default_factory=WeightAverage)
    warnings: list[Note] = field(default_factory=list)
    non_finite: NonFinite | None = None
    saved_batch: str = ""
    error: CellError | None = None
    skipped: list[Skipped] = field(default_factory=list)
    # The data sets that were replaced by other text, by name.
    stand_ins: list[Note] = field(default_factory=list)
    diverted: list[str] = field(default_factory=list)
    probe_errors: list[str] = field(default_factory=list)
    ending: Ending | None = None
    # For an ending that came from outside: the cell that was running, and the kernel's last words.
    last_cell: int | None = None
    last_words: str = ""
    # What kept the run from the user's files: "overlay", "landlock" or "mirror".
    protection: str = ""
    ranks: int = 1
    fingerprints: list[Fingerprint] = field(default_factory=list)
    replicas: dict[int, Record] = field(default_factory=dict)
    _rank_of: dict[int | None, int] = field(default_factory=dict, repr=False)
    _surveys: dict[int | None, dict[str, Any]] = field(default_factory=dict, repr=False)

    @property
    def needs_synchronous_run(self) -> bool:
        """A GPU reports a fault after the fact. A run that waits for it finds the true place."""
        errors = [*self.probe_errors, *([self.error.message] if self.error else [])]
        is_late = self.non_finite is not None and self.non_finite.late
        return is_late or any(_DEVICE_ERROR.search(message) for message in errors)

    def steps_of(self, optimizer: ObservedOptimizer) -> list[ObservedStep]:
        return [step for step in self.steps if step.optimizer == optimizer.number]

    def schedulers_of(self, optimizer: ObservedOptimizer) -> list[ObservedScheduler]:
        return [found for found in self.schedulers if found.optimizer == optimizer.number]

    def schedule_of(self, optimizer: ObservedOptimizer) -> PlayedSchedule | None:
        return next((s for s in self.schedules if s.optimizer == optimizer.number), None)

    def ran_to_its_end(self, optimizer: ObservedOptimizer) -> bool:
        return self.ending == "finished" or any(o.run > optimizer.run for o in self.optimizers)

    def read(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.add(json.loads(line))

    def add(self, event: dict[str, Any]) -> None:
        """The training of ranks other than 0 goes to their own records, in `replicas`."""
        kind, process = event["event"], event.get("process")
        if kind == "rank":
            self.ranks = max(self.ranks, event["ranks"])
            self._rank_of[process] = event["rank"]
        elif kind in _OF_A_RANK and (rank := self._rank_of.get(process)):
            self.replicas.setdefault(rank, Record()).add(event)
            if kind == "non-finite":
                self._add_non_finite(event)
        elif kind == "survey":
            self._surveys[process] = event
            self._read_surveys()
        else:
            self._add_own(event)

    def _add_own(self, event: dict[str, Any]) -> None:
        match event["event"]:
            case "start" if event["version"] != VERSION:
                raise NbpatchError(f"cannot read a run's record of version {event['version']}.")
            case "protection":
                self.protection = event["kind"]
            case "step":
                clips = [_build(ObservedClip, clip) for clip in event["clips"]]
                self.steps.append(_build(ObservedStep, {**event, "clips": clips}))
            case "optimizer":
                self.optimizers.append(_build(ObservedOptimizer, event))
            case "weights":
                self.fingerprints.append(_build(Fingerprint, event))
            case "schedule":
                points = [(step, rate) for step, rate in event["points"]]
                self.schedules.append(_build(PlayedSchedule, {**event, "points": points}))
            case "non-finite":
                self._add_non_finite(event)
            case "warning":
                self.warnings.append(Note(event["message"], Place(**event["place"])))
            case "error":
                self.error = self.error or _build(CellError, event)
            case "skipped" if (skipped := _build(Skipped, event)) not in self.skipped:
                self.skipped.append(skipped)
            case "stand-in":
                replaced = Note(event["name"], event["place"] and Place(**event["place"]))
                self.stand_ins += [replaced] if replaced not in self.stand_ins else []
            case "diverted":
                self.diverted.append(event["path"])
            case "probe-error":
                self.probe_errors.append(event["message"])
            case "end":
                self.ending = self.ending or event["reason"]

    def _add_non_finite(self, event: dict[str, Any]) -> None:
        """One rank's bad loss spoils the gradients of all, so that rank tells the most."""
        if self.non_finite is None or not math.isfinite(event["loss"] or 0.0):
            self.non_finite = _build(NonFinite, event)

    def _read_surveys(self) -> None:
        """Each process that leads some of the training keeps its own survey up to date."""
        surveys = list(self._surveys.values())

        def each(key: str) -> list[Any]:
            return [found for survey in surveys for found in survey.get(key, ())]

        self.schedulers = [_build(ObservedScheduler, found) for found in each("schedulers")]
        self.starved = [_build(Starved, found) for found in each("starved")]
        self.outsiders = [_build(Outsider, found) for found in each("outside")]
        self.unstepped = [place and Place(**place) for place in each("unstepped")]
        self.backwards = sum(survey["backwards"] for survey in surveys)
        self.movement = dict(each("movement"))
        self.travel = {found["optimizer"]: _build(Travel, found) for found in each("travel")}
        self.formats = sorted(set(each("formats")))
        averages = (_build(WeightAverage, survey.get("averaging", {})) for survey in surveys)
        self.average = max(averages, key=lambda average: average.updates)


def _build(kind: type[Entry], event: Mapping[str, Any]) -> Entry:
    assert dataclasses.is_dataclass(kind)
    values = {}
    # Fields that were added within a version have defaults.
    for entry in (entry for entry in dataclasses.fields(kind) if entry.name in event):
        value = event[entry.name]
        values[entry.name] = Place(**value) if value and entry.type == "Place | None" else value
    return kind(**values)
