"""The report of `tune` for programs. Scores are lower for better trials, whatever the measure."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress

from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report.diff import plain_diff
from nbpatch.report.envelope import report_json
from nbpatch.report.paired_json import comparison, finite
from nbpatch.validate.trial_results import Attempt, Search, Tuning, Values


def render(results: Iterable[Tuning]) -> str:
    return report_json(_file(result) for result in results)


def _file(tuning: Tuning) -> dict[str, object]:
    patch = tuning.patch and {
        "status": tuning.patch.status,
        "reason": mask_secrets(tuning.patch.reason),
        "diff": plain_diff(tuning.patch),
    }
    return {
        "path": str(tuning.path),
        **search_fields(tuning.search),
        "patch": patch,
        "written": tuning.written,
        "saved": tuning.saved and str(tuning.saved),
        "seconds": round(tuning.seconds, 2),
    }


def search_fields(search: Search) -> dict[str, object]:
    return {
        "outcome": search.outcome,
        "reason": mask_secrets(search.reason),
        "metric": search.yardstick and mask_secrets(search.yardstick.score_name),
        "trials": [_attempt(attempt) for attempt in search.trials],
        "current": _values(search.current),
        "best": _values(search.best),
        "good_range": search.good_range,
        "comparison": search.comparison and comparison(search.comparison),
        "notes": [mask_secrets(str(note)) for note in search.notes],
    }


def _attempt(attempt: Attempt) -> dict[str, object]:
    return {
        "values": _values(attempt.values),
        "score": finite(attempt.score),
        "steps": attempt.steps,
        "diverged": attempt.score == math.inf,
        "failure": mask_secrets(attempt.failure) or None,
        "learned": attempt.learned,
        "good": attempt.is_good,
        "current": attempt.is_current,
    }


def _values(values: Values | None) -> dict[str, object] | None:
    return None if values is None else {name: _typed(text) for name, text in values.items()}


def _typed(text: str) -> object:
    for kind in (int, float):
        with suppress(ValueError):
            if math.isfinite(number := kind(text)):
                return number
    return {"True": True, "False": False}.get(text, mask_secrets(text))
