"""What is worth pointing out about a run: gaps, and settings that never take effect."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import Const, Table, Value
from nbpatch.model.problem import Note
from nbpatch.model.settings import SETTINGS
from nbpatch.training.run import Run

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
