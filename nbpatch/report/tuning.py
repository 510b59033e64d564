"""What there is to say of a search, whether in a terminal or on a page."""

from __future__ import annotations

import math

from nbpatch.model.settings import LR
from nbpatch.model.wording import counted
from nbpatch.report import comparison_line
from nbpatch.report.curves import LOGARITHMIC_RATIO, Line, Panel
from nbpatch.validate.trial_results import Attempt, Search, Tuning, Values

_WITHOUT_ANSWER = {"none learned": "no trial learned", "unknown": "cannot tell", "error": "error"}


def answer(search: Search) -> str:
    if search.outcome == "kept":
        return f"keep {listed(search.current)}" if search.current else "keep it as it is"
    if search.outcome != "changed":
        return _WITHOUT_ANSWER[search.outcome]
    current = search.current or {}
    changes = (
        f"{name} {current[name]} -> {text}" if current.get(name, text) != text else f"{name} {text}"
        for name, text in (search.best or {}).items()
    )
    return ", ".join(changes)


def listed(values: Values | None) -> str:
    return ", ".join(f"{name} {text}" for name, text in (values or {}).items())


def conclusions(search: Search) -> list[str]:
    lines = [search.reason]
    if search.comparison and search.comparison.before is not None:
        lines.append(f"On fresh seeds, {comparison_line.sentence(search.comparison)}.")
    if search.good_range:
        low, high = map(_short, search.good_range)
        span = f"only {low}" if low == high else f"{low} to {high}"
        is_inside = search.outcome == "kept" and not search.comparison
        lines.append(
            f"The good range is {span}{', and holds the current value' if is_inside else ''}."
        )
    return [line for line in lines if line]


def measured_rate(search: Search) -> str:
    """What became of `lr: auto`, where the original does not learn."""
    lead = "The original does not learn, so the rate was measured"
    if search.outcome != "changed" or not (search.best and search.comparison):
        return " ".join([f"{lead}: {answer(search)}.", *conclusions(search)])
    rival = f", against {listed(search.current)}," if search.current else ""
    found = comparison_line.sentence(search.comparison)
    return f"{lead}.\nWith the other changes, {listed(search.best)}{rival} is {found}."


def method(tuning: Tuning) -> str:
    search = tuning.search
    trials = counted(len(search.trials), "trial")
    measure = f", scored by {search.yardstick.name}" if search.yardstick else ""
    return f"{trials} on one seed{measure} ({comparison_line.covered(search.coverage)})."


def ranked_table(search: Search) -> list[list[str]]:
    """With a header row."""
    names = list(dict.fromkeys(name for attempt in search.trials for name in attempt.values))
    rows = [
        [
            str(rank) if attempt.score is not None else "",
            *(attempt.values.get(name, "as it is") for name in names),
            comparison_line.shown(attempt.score, search.yardstick),
            f"{attempt.steps:,}",
            _remark(attempt, search),
        ]
        for rank, attempt in enumerate(search.trials, 1)
    ]
    return [["rank", *names, "score", "steps", "remark"], *rows]


def _remark(attempt: Attempt, search: Search) -> str:
    is_chosen = search.outcome == "changed" and attempt.values == search.best
    is_idle = attempt.score is not None and math.isfinite(attempt.score) and not attempt.learned
    remarks = {
        "chosen": is_chosen,
        "current": attempt.is_current,
        "good": attempt.is_good and not is_chosen,
        "did not learn": is_idle and not attempt.is_good,
        attempt.failure.partition("\n")[0]: bool(attempt.failure),
    }
    return ", ".join(remark for remark, holds in remarks.items() if holds)


def score_panel(search: Search) -> Panel | None:
    """The score against the value, where one name was tried with positive numbers."""
    names = {name for attempt in search.trials for name in attempt.values}
    if len(names) != 1 or search.yardstick is None:
        return None
    (name,), yardstick = names, search.yardstick
    try:
        points = sorted(
            (float(attempt.values[name]), yardstick.shown(attempt.score))
            for attempt in search.trials
            if attempt.values and attempt.score is not None and math.isfinite(attempt.score)
        )
    except ValueError:
        return None
    if len({x for x, _ in points}) < 2:
        return None
    marks = {"current": search.current, "chosen": search.best if search.steps else None}
    direction = "higher" if yardstick.higher_is_better else "lower"
    return Panel(
        "score",
        f"{yardstick.name[0].upper()}{yardstick.name[1:]} ({direction} is better)",
        (Line("", 1, tuple(points)),),
        _is_wide([y for _, y in points]),
        x_label="learning rate" if name == LR else name,
        x_logarithmic=_is_wide([x for x, _ in points]),
        band=search.good_range,
        marks=tuple((label, float(values[name])) for label, values in marks.items() if values),
    )


def _is_wide(values: list[float]) -> bool:
    return min(values) > 0 and max(values) > LOGARITHMIC_RATIO * min(values)


def _short(number: float) -> str:
    digits, _, exponent = f"{number:.2e}".partition("e")
    is_small = 0 < abs(number) < 0.1
    return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}" if is_small else f"{number:g}"
