"""Two experiments' settings side by side, by role."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from nbpatch.engine.inspect import inspect_document
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import Plain, Reading, RunChoice, RunSummary
from nbpatch.model.problem import Note, Problem
from nbpatch.model.settings import (
    ADAPTER_SETTINGS,
    LORA_TARGETS,
    READ_SETTINGS,
    SETTINGS,
    WARMUP_STEPS,
)
from nbpatch.notebook.files import read_document
from nbpatch.project.failures import explain
from nbpatch.transfer.authoring import DECAYS, FLOOR_PRECISION, percent

# A setting that can differ between parameter groups has a row for its largest value, and one for
# each group's share of that.
GROUPED = {"lr": "lr_groups", "weight_decay": "decay_groups"}
ROWS = ("optimizer", *(row for name in READ_SETTINGS for row in (name, GROUPED.get(name)) if row))
_CURVE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ComparedFile:
    """One file's chosen runs; or, in `reason`, why it has none."""

    path: Path
    runs: tuple[RunSummary, ...] = ()
    warnings: tuple[str, ...] = ()
    status: Literal["read", "refused", "error"] = "read"
    reason: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    first: Reading
    second: Reading
    verdict: Literal["same", "different", "unknown"]
    remark: str = ""


@dataclass(frozen=True)
class Pair:
    first: RunSummary
    second: RunSummary
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class SettingsComparison:
    sides: tuple[ComparedFile, ComparedFile]
    pairs: tuple[Pair, ...] = ()

    @property
    def differs(self) -> bool:
        return any(row.verdict == "different" for pair in self.pairs for row in pair.rows)


def compare(
    paths: tuple[Path, Path],
    runs: tuple[RunChoice, RunChoice] = (None, None),
    names: Collection[str] = ROWS,
) -> SettingsComparison:
    first, second = map(_read, paths)
    # One number for both is meant for the file that has a choice.
    is_shared = runs[0] == runs[1] and max(len(first.runs), len(second.runs)) > 1
    first, second = (
        side if is_shared and len(side.runs) == 1 else _choose(side, run)
        for side, run in zip((first, second), runs, strict=True)
    )
    count = max(len(first.runs), len(second.runs))
    if first.runs and second.runs and not {len(first.runs), len(second.runs)} <= {1, count}:
        second = _refused(second, "the files' runs cannot be paired, as their numbers differ.")
    if not (first.runs and second.runs):
        return SettingsComparison((first, second))
    matched = zip(*(side.runs * (count // len(side.runs)) for side in (first, second)), strict=True)
    pairs = (Pair(one, other, tuple(compare_runs(one, other, names))) for one, other in matched)
    return SettingsComparison((first, second), tuple(pairs))


def _read(path: Path) -> ComparedFile:
    try:
        inspection = inspect_document(read_document(path), curves=True)
    except (NbpatchError, Refusal, OSError, MemoryError) as error:
        return ComparedFile(path, status="error", reason=str(explain(path, error)))
    if inspection.error:
        return ComparedFile(path, status="error", reason=inspection.error)
    if not inspection.runs:
        return ComparedFile(
            path, (), inspection.warnings, "refused", "found no PyTorch training run."
        )
    return ComparedFile(path, inspection.runs, inspection.warnings)


def _choose(side: ComparedFile, run: RunChoice) -> ComparedFile:
    if not side.runs or run == "all" or (run is None and len(side.runs) == 1):
        return side
    if run is None:
        return _refused(side, f"there are {len(side.runs)} training runs.")
    if run > len(side.runs):
        return replace(_refused(side, f"there is no run {run}."), status="error")
    return replace(side, runs=(side.runs[run - 1],))


def _refused(side: ComparedFile, why: str) -> ComparedFile:
    listed = tuple(Note(f"run {run.number}, {_optimizer(run)}", run.place) for run in side.runs)
    advice = "Choose with --run N. Give it twice to choose in each file."
    problem = Problem(why, advice=advice, related=listed)
    return replace(side, runs=(), status="refused", reason=str(problem))


def compare_runs(first: RunSummary, second: RunSummary, names: Collection[str]) -> Iterator[Row]:
    ours, theirs = _readings(first), _readings(second)
    if first.warmup_share and second.warmup_share:
        for readings, share in ((ours, first.warmup_share), (theirs, second.warmup_share)):
            readings[WARMUP_STEPS] = Reading("found", percent(share), readings[WARMUP_STEPS].place)
    for name in (name for name in ROWS if name in names):
        one, other = ours[name], theirs[name]
        if (
            name in (*GROUPED.values(), *ADAPTER_SETTINGS)
            and one.status == other.status == "absent"
        ):
            continue
        if "unknown" in (one.status, other.status):
            yield Row(name, one, other, "unknown")
        elif not _is_same(_effective(name, one), _effective(name, other), name):
            yield Row(name, one, other, "different")
        elif name == "schedule" and one.value not in (None, "constant", *DECAYS):
            yield _by_curve(Row(name, one, other, "same"), first, second)
        else:
            yield Row(name, one, other, "same")


def _by_curve(row: Row, first: RunSummary, second: RunSummary) -> Row:
    """Two schedules that are both called `step` or `other` may have nothing else in common."""
    if not (first.rate_curve and second.rate_curve):
        return replace(row, verdict="unknown", remark="the same kind; the curves cannot be told")
    gaps = (abs(a - b) for a, b in zip(first.rate_curve, second.rate_curve, strict=True))
    if max(gaps) > _CURVE_TOLERANCE:
        return replace(row, verdict="different", remark="the same kind, but another curve")
    return row


def _readings(run: RunSummary) -> dict[str, Reading]:
    readings = dict(run.settings)
    is_seen = "unknown" not in run.optimizer
    readings["optimizer"] = Reading("found", _optimizer(run)) if is_seen else Reading("unknown")
    for name, groups in GROUPED.items():
        reading, readings[groups] = readings[name], Reading("absent")
        if isinstance(reading.value, list):
            values = sorted(each for each in reading.value if isinstance(each, int | float))
            if values and values[-1] > 0:
                shares: list[Plain] = [float(f"{each / values[-1]:.6g}") for each in values]
                readings[name] = replace(reading, value=values[-1])
                readings[groups] = Reading("found", shares, reading.place, "shares of the largest")
    return readings


def _optimizer(run: RunSummary) -> str:
    return ", ".join(sorted(name.rpartition(".")[2] for name in run.optimizer.split(", ")))


def _effective(name: str, reading: Reading) -> Plain:
    is_absent = reading.status == "absent" and name in SETTINGS
    return SETTINGS[name].neutral if is_absent else reading.value


def _is_same(first: Plain, second: Plain, name: str = "") -> bool:
    if isinstance(first, list) and isinstance(second, list):
        if name == LORA_TARGETS:
            return {*first} == {*second}
        return len(first) == len(second) and all(map(_is_same, first, second))
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, abs_tol=FLOOR_PRECISION * (name == "min_lr_ratio"))
    return first == second
