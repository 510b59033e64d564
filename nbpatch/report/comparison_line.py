"""A paired comparison in words."""

from __future__ import annotations

import math

from nbpatch.model.wording import counted
from nbpatch.validate.trial_results import Coverage, PairedComparison, Yardstick


def sentence(comparison: PairedComparison) -> str:
    """The outcome, the measure, the size of the change, and how much was run. No full stop."""
    yardstick, before, after = comparison.yardstick, comparison.before, comparison.after
    if yardstick is None or before is None or after is None:
        lead = "unknown whether it helps" if comparison.outcome == "unknown" else comparison.outcome
        return f"{lead}: {_as_clause(comparison.reason)}" if comparison.reason else lead
    change = f"{shown(before, yardstick)} -> {shown(after, yardstick)}"
    facts = [counted(comparison.seeds, "seed"), covered(comparison.coverage)]
    if math.isfinite(after - before):
        margin = (
            f" +/- {comparison.margin:.2g}"
            if comparison.margin and math.isfinite(comparison.margin)
            else ""
        )
        facts.insert(0, f"{yardstick.shown(after - before) + 0.0:+.3g}{margin}")
    return f"{comparison.outcome}: {yardstick.name} {change} ({'; '.join(facts)})"


def caveat(comparison: PairedComparison) -> str:
    """What the sentence leaves out, if anything."""
    if comparison.outcome == "worse" or comparison.before is None or comparison.crash:
        return ""
    return comparison.doubt or comparison.reason


def shown(score: float | None, yardstick: Yardstick | None) -> str:
    if score is None or yardstick is None:
        return "none"
    return f"{yardstick.shown(score) + 0.0:.4g}" if math.isfinite(score) else "diverged"


def covered(coverage: Coverage) -> str:
    steps = counted(coverage.steps, "step")
    if coverage.kind == "whole":
        return f"the whole run, {steps}"
    part = f"{steps} of {coverage.length:,}" if coverage.length else f"{steps} of a longer run"
    return (
        f"{part}, schedule squeezed to fit" if coverage.kind == "squeezed" else f"the first {part}"
    )


def _as_clause(text: str) -> str:
    return text[0].lower() + text[1:].rstrip(".")
