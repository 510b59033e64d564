"""A paired comparison for programs. Scores are lower for better runs, whatever the measure."""

from __future__ import annotations

import math

from nbpatch.notebook.secrets import mask_secrets
from nbpatch.validate.trial_results import PairedComparison


def comparison(found: PairedComparison) -> dict[str, object]:
    return {
        "outcome": found.outcome,
        "metric": found.yardstick and mask_secrets(found.yardstick.score_name),
        "before": finite(found.before),
        "after": finite(found.after),
        "margin": finite(found.margin),
        "seeds": found.seeds,
        "pairs": [[finite(score) for score in pair] for pair in found.pairs],
        "coverage": found.coverage.kind,
        "steps": found.coverage.steps,
        "total_steps": found.coverage.length,
        "reason": mask_secrets(found.reason),
        "doubt": mask_secrets(found.doubt),
    }


def finite(value: float | None) -> float | None:
    """JSON has no NaN and no infinity."""
    return value if value is not None and math.isfinite(value) else None
