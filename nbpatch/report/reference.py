"""The reference trainer's results, as sentences, as tables and as JSON."""

from __future__ import annotations

import math
import textwrap
from dataclasses import asdict

from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report.safe import one_line
from nbpatch.report.table import aligned
from nbpatch.validate.reference_results import (
    Reference,
    ReferenceComparison,
    ReferenceSide,
    Takeover,
)

LIMITS = (
    "A small proxy shows settings that stall or blow up, and large differences. It cannot show "
    "faults in the notebook's own code or data, nor the best rate for its model: a small model on "
    "a short run favours higher rates than a large or a pretrained one. It keeps its own model, "
    "data, batch size and length, and the defaults of optimizer arguments that are not listed."
)
_WRAP = 96


def headline(reference: Reference) -> str:
    """For the report's first line, so that no one takes the verdict for the notebook's own."""
    return f"settings judged on another model, the {reference.size} reference GPT"


def reference_lines(reference: Reference) -> list[str]:
    return [
        *textwrap.wrap(describe(reference), _WRAP),
        "",
        *aligned(settings_table(reference)),
        "",
        *aligned(loss_table(reference)),
        *(line for text in conclusions(reference) for line in textwrap.wrap(text, _WRAP)),
        "",
        *textwrap.wrap(LIMITS, _WRAP),
    ]


def describe(reference: Reference) -> str:
    memory = f", {reference.peak_memory / 2**20:,.0f} MiB at peak" if reference.peak_memory else ""
    return (
        f"Reference trainer: {reference.size} GPT of {reference.parameters:,} parameters, "
        f"{reference.task} task, {len(reference.after.traces)} seeds, the schedule compressed to "
        f"{reference.steps:,} steps; {reference.tokens_per_second:,.0f} tokens a second{memory}."
    )


def settings_table(reference: Reference) -> list[list[str]]:
    """A header, and a row for each setting: what ran on each side, and why if it is a stand-in."""
    sides = {
        name: {entry.setting: entry for entry in side.settings}
        for name, side in _sides(reference).items()
    }
    rows = [["setting", *(name or "used" for name in sides), ""]]
    for setting in dict.fromkeys(setting for entries in sides.values() for setting in entries):
        entries = {name: side.get(setting, Takeover(setting, "-")) for name, side in sides.items()}
        remarks = {name: _remark(entry) for name, entry in entries.items()}
        remark = "; ".join(f"{name}, {text}" for name, text in remarks.items() if text)
        if len(distinct := set(remarks.values())) == 1:
            remark = distinct.pop()
        row = (setting, *(entry.used for entry in entries.values()), remark)
        rows.append([one_line(mask_secrets(text)) for text in row])
    return rows


def _remark(entry: Takeover) -> str:
    prefix = "not taken over: " if entry.status == "not taken" else ""
    return prefix + entry.why


def loss_table(reference: Reference) -> list[list[str]]:
    sides = _sides(reference)
    rows = [
        ["nats a token", *sides],
        ["held-out loss, unsmoothed", *(_heldout(side, reference) for side in sides.values())],
        ["training loss", *(_loss(side.training_loss) for side in sides.values())],
    ]
    if any(side.smoothing_floor for side in sides.values()):
        rows += [
            ["training loss, unsmoothed", *(_loss(s.plain_training_loss) for s in sides.values())],
            ["smoothing floor", *(_loss(side.smoothing_floor) for side in sides.values())],
        ]
    return rows


def conclusions(reference: Reference) -> list[str]:
    comparison = reference.comparison
    if comparison is None:
        return []
    if comparison.outcome == "unknown":
        return ["These losses say nothing of the notebook's pretrained weights."]
    sentences = [f"{comparison.outcome.capitalize()}: {_difference(comparison)}."]
    if abs(comparison.from_smoothing) >= 0.0005:
        rest = comparison.training_change - comparison.from_smoothing
        sentences.append(
            f"Of the {comparison.training_change:+.3f} in training loss, "
            f"{comparison.from_smoothing:+.3f} is only label smoothing and {rest:+.3f} is real."
        )
    if comparison.unequal:
        sentences.append(
            f"Take care: {' and '.join(comparison.unequal)} could be taken over on one side only, "
            "so the stand-in may explain the result."
        )
    return sentences


def _difference(comparison: ReferenceComparison) -> str:
    if not math.isfinite(comparison.difference):
        return "a held-out loss is not finite"
    return (
        f"the held-out loss changed by {comparison.difference:+.3f} "
        f"± {comparison.margin:.3f} (95% interval over paired seeds)"
    )


def _sides(reference: Reference) -> dict[str, ReferenceSide]:
    if reference.before is None:
        return {"": reference.after}
    return {"before": reference.before, "after": reference.after}


def _heldout(side: ReferenceSide, reference: Reference) -> str:
    spread = f" (sd {side.spread:.3f})" if math.isfinite(side.spread) else ""
    stopped = any(len(trace.losses) < reference.steps for trace in side.traces)
    return _loss(side.heldout_loss) + spread + (", stopped early" if stopped else "")


def _loss(value: float) -> str:
    return f"{value:.3f}" if abs(value) < 1e6 else f"{value:.3g}"


def reference_json(reference: Reference) -> dict[str, object]:
    """A loss that is not finite is null, since JSON has no way to spell it."""
    comparison = reference.comparison
    return {
        "size": reference.size,
        "task": reference.task,
        "parameters": reference.parameters,
        "steps": reference.steps,
        "seeds": [trace.seed for trace in reference.after.traces],
        "tokens_per_second": round(reference.tokens_per_second),
        "peak_memory_bytes": reference.peak_memory,
        "pretrained": reference.pretrained,
        "frequency_loss": reference.frequency_loss,
        **{name or "after": _side_json(side) for name, side in _sides(reference).items()},
        "comparison": comparison and {k: _finite(v) for k, v in asdict(comparison).items()},
    }


def _side_json(side: ReferenceSide) -> dict[str, object]:
    return {
        "heldout_loss": _finite(side.heldout_loss),
        "heldout_spread": _finite(side.spread),
        "heldout_losses": [_finite(trace.heldout_loss) for trace in side.traces],
        "steps": [len(trace.losses) for trace in side.traces],
        "training_loss": _finite(side.training_loss),
        "unsmoothed_training_loss": _finite(side.plain_training_loss),
        "smoothing_floor": side.smoothing_floor,
        "settings": [asdict(entry) | {"why": mask_secrets(entry.why)} for entry in side.settings],
    }


def _finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
