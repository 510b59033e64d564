"""What is worth pointing out about a run: gaps, and settings that never take effect."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nbpatch.analysis.numeric import walk
from nbpatch.analysis.values import Const, Table, Value
from nbpatch.model.problem import Note
from nbpatch.training.run import Run

# Names only suggest what to look at. Whether a value takes effect is traced.
SUGGESTIVE_NAMES = {
    "lr": (re.compile(r"(?i)(max_|peak_|base_)?(lr|learning_?rate)"), "set-lr"),
    "max_grad_norm": (
        re.compile(r"(?i)\w*(grad\w*_(clip|norm)|clip_?(grad|norm))\w*|clip"),
        "clip-grad-norm",
    ),
    "warmup_steps": (re.compile(r"(?i)\w*warm_?up\w*"), "warmup"),
    "label_smoothing": (re.compile(r"(?i)(label_)?smoothing\w*"), "label-smoothing"),
    "weight_decay": (re.compile(r"(?i)weight_decay|wd"), ""),
}
GAPS = {
    "max_grad_norm": ("gradients are not clipped", "clip-grad-norm"),
    "warmup_steps": ("there is no warmup", "warmup"),
    "schedule": ("the rate never decays", "cosine-decay"),
}


def gaps(run: Run) -> Iterator[Note]:
    for name, (message, recipe) in GAPS.items():
        setting = run.setting(name)
        if setting.status == "absent":
            yield Note(
                f"{message}: {setting.reason}" if setting.reason else message, setting.place, recipe
            )


def idle_settings(runs: list[Run]) -> Iterator[Note]:
    """Variables and entries that look like settings, and that reach no run."""
    candidates = [
        (name, value, setting, recipe)
        for name, value in _named_numbers(runs[0])
        for setting, (pattern, recipe) in SUGGESTIVE_NAMES.items()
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
