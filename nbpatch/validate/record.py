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
from nbpatch.validate.observations import (
    CellError,
    Fingerprint,
    NonFiniteStep,
    ObservedClip,
    ObservedOptimizer,
    ObservedScheduler,
    ObservedStep,
    Outsider,
    PlayedSchedule,
    Skipped,
    Starved,
    Travel,
    WeightAverage,
)

VERSION = 1

# The probe writes the first five. The others are what the process that started the kernel saw.
Ending = Literal[
    "budget", "finished", "error", "non-finite", "no-steps", "timeout", "interrupted", "died"
]
Entry = TypeVar("Entry")
_OF_A_RANK = ("step", "optimizer", "weights", "schedule", "survey", "non-finite", "warning")
_DEVICE_ERROR = re.compile(r"(CUDA|HIP) error: (?!out of memory)|CUDNN_STATUS_|device-side assert")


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
    non_finite: NonFiniteStep | None = None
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
            self.non_finite = _build(NonFiniteStep, event)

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
