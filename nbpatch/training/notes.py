"""What is worth pointing out about a run: gaps, and settings that never take effect."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nbpatch.analysis.numeric import compute, sources, walk
from nbpatch.analysis.operators import terms, truth
from nbpatch.analysis.values import UNKNOWN, Call, Const, Table, Value, as_op
from nbpatch.model.problem import Note
from nbpatch.model.settings import SETTINGS
from nbpatch.training.run import Run

WARMUP_IN_STEPS = re.compile(r"(?i)(num_|lr_)?warm_?up_?steps")
FILE_CHECKS = ("exists", "isfile", "is_file")
TRACKER_CALLS = ("init", "init_trackers", "log_params", "log_hyperparams", "add_hparams")
# Names only suggest what to look at. Whether a value takes effect is traced.
USUAL_NAMES = {
    name: re.compile(kind.usual_names, re.IGNORECASE)
    for name, kind in SETTINGS.items()
    if kind.usual_names
}


def gaps(run: Run) -> Iterator[Note]:
    for name, kind in SETTINGS.items():
        if kind.if_missing and (setting := run.setting(name)).status == "absent":
            message = ": ".join(filter(None, (kind.if_missing, setting.reason)))
            yield Note(message, setting.place, kind.recipe)


def skipped_if_saved(run: Run) -> Iterator[Note]:
    """A file that keeps the run from starting, such as weights that it saved or downloaded."""
    for frame in (each for each in run.moment.path if each.kind == "branch"):
        negated = as_op(frame.value, "Not")
        test, trains = (
            (negated.operands[0], not frame.taken) if negated else (frame.value, frame.taken)
        )
        reasons = terms(test, "or" if trains else "and")  # each is enough to train
        if any(truth(reason) is trains for reason in reasons):
            continue
        if any(_outcome_without_file(reason) is trains for reason in reasons):
            yield Note(
                "this skips training where the file is there, so the patch shows only once that "
                "is moved aside.",
                frame.moment.place,
            )


def _outcome_without_file(test: Value) -> bool | None:
    calls = sources(test, lambda root: isinstance(root, Call))
    checks = [each for each in calls if getattr(each, "short_name", "") in FILE_CHECKS]
    outcome = compute(test, dict.fromkeys(checks, False)) if checks else UNKNOWN
    return None if outcome is UNKNOWN else bool(outcome)


def unread_warmup(run: Run) -> tuple[str, Value] | None:
    """A number of steps that the author meant for a warmup, and that nothing at all reads."""
    for name, value in _named_numbers(run):
        if WARMUP_IN_STEPS.fullmatch(name) and isinstance(value.number, int):
            words = (re.findall(rf"\b{name}\b", unit.source) for unit in run.program.trace.units)
            if sum(map(len, words)) == 1:
                return name, value
    return None


def logged_copies(run: Run, setting: str, runs: list[Run]) -> Iterator[Note]:
    """Numbers that are written out again for an experiment tracker."""
    pattern = USUAL_NAMES.get(setting)
    for call in run.program.calls(*TRACKER_CALLS) if pattern else ():
        tables = (each.root for each in call.arguments if isinstance(each.root, Table))
        for name, entry in (pair for table in tables for pair in table.store.items()):
            if not (pattern and pattern.fullmatch(str(name)) and isinstance(entry, Const)):
                continue
            traced = (part for each in runs for part in walk(each.traced_values()))
            if entry.number is not None and all(part.node is not entry.node for part in traced):
                message = f"{name} is logged as {entry.text} here, which the run does not read."
                yield Note(message, entry.place)


def idle_settings(runs: list[Run]) -> Iterator[Note]:
    """Variables and entries that look like settings, and that reach no run."""
    candidates = [
        (name, value, setting, SETTINGS[setting].recipe)
        for name, value in _named_numbers(runs[0])
        for setting, pattern in USUAL_NAMES.items()
        if pattern.fullmatch(name) and all(run.setting(setting).status != "unknown" for run in runs)
    ]
    used = (
        {part.node for run in runs for part in walk(run.traced_values())} if candidates else set()
    )
    for name, value, setting, recipe in candidates:
        if value.node not in used:
            used.add(value.node)
            is_missing = all(run.setting(setting).status == "absent" for run in runs)
            yield Note(
                f"{name} = {value.text} never takes effect", value.place, recipe * is_missing
            )


def _named_numbers(run: Run) -> Iterator[tuple[str, Value]]:
    for moment, value in run.program.trace.assignments:
        statement = moment.statement
        target = (
            statement.targets[0]
            if isinstance(statement, ast.Assign)
            else getattr(statement, "target", None)
        )
        entries = (
            value.store.items()
            if isinstance(value, Table)
            else [(getattr(target, "id", ""), value)]
        )
        for name, entry in entries if moment.live and not moment.unit.module else ():
            if isinstance(name, str) and isinstance(entry, Const) and entry.number:
                yield name, entry
