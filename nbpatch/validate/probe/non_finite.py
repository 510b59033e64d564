"""The evidence at the first step with a loss, gradient or weight that is NaN or infinite."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import torch

from .optimizers import Watched
from .parameters import Parameters
from .source import UserCode
from .steps import MeasuredStep
from .tensors import current_batch, finite_total, local, norms


def bad_weights(watched: Watched, known: Parameters) -> list[str]:
    weights = [parameter for parameter in watched.parameters() if parameter.requires_grad]
    with torch.no_grad():
        if finite_total(weights) is not None:
            return []
    bad = [p for p, norm in zip(weights, norms(weights), strict=True) if not math.isfinite(norm)]
    return [history.name for history in known.histories(bad)]


def describe_non_finite(
    watched: Watched,
    step: MeasuredStep | None,
    is_late: bool,
    known: Parameters,
    code: UserCode,
    batch_file: Path | None,
) -> dict[str, Any]:
    """Weights that are bad as a step begins were left so by the one before.

    If the step's numbers came late, its weights and its batch are gone.
    """
    first_bad = next((call for call in step.backwards if call.bad_place), None) if step else None
    facts = {
        "loss": step and step.entry["loss"],
        "gradients": step.bad_gradients if step else [],
        "place": first_bad.bad_place if first_bad else step.facts["place"] if step else code.here(),
        "late": is_late,
    }
    if is_late:
        return facts
    weights = [parameter for parameter in watched.parameters() if local(parameter).numel()]
    sizes = [float(local(p).detach().abs().nan_to_num(0.0, 0.0).max()) for p in weights]
    largest = max(range(len(sizes)), key=sizes.__getitem__)
    batch = (first_bad and first_bad.bad_batch) or current_batch(code)
    if batch and batch_file:
        torch.save(batch, batch_file)
    return facts | {
        "weights": bad_weights(watched, known),
        "largest_weight": sizes[largest],
        "largest_name": known.histories([weights[largest]])[0].name,
        "batch": sorted(batch),
    }
