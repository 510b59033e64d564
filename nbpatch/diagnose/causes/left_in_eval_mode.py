"""The model trains in evaluation mode."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import Kind, mend
from nbpatch.diagnose.results import Cause


def check(case: Case) -> Cause | None:
    found = case.evidence.get("eval_mode")
    if not found or case.is_adversarial:
        return None
    return KIND.found(
        found["call_at"],
        f"From step {found['step']}, it trains with {' and '.join(found['layers'])} in evaluation "
        "mode.",
        mend("restore-train-mode", at=found["call_at"]),
        mend("restore-train-mode", at=found["eval_at"]),
        related=[("where it was switched to evaluation", found["eval_at"])],
    )


KIND = Kind(
    code="left-in-eval-mode",
    area="Model",
    summary=(
        "The model is trained while it is still in evaluation mode, so its dropout and batch "
        "normalisation are switched off."
    ),
    test=(
        "Gradients flow through a model that is in evaluation mode as a whole and has dropout or "
        "batch normalisation."
    ),
    mend="`restore-train-mode`",
    check=check,
)
