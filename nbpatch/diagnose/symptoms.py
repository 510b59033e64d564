"""What is said of a run that does not learn, where no cause was found. Pure."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.kind import name_of, place_at
from nbpatch.diagnose.results import Blame, Cause
from nbpatch.validate.trial_results import Search

_FITS = 0.5  # of the loss of guessing
_RELATED = 4.0  # standard errors
_OVERFLOWING = 1e4
_NEAR_ZERO = (
    "If it takes a logarithm, a root or a quotient, keep its input from 0 with clamp(min=...).",
    "For the logarithm of a softmax or a sigmoid, use log_softmax or logsigmoid.",
)


def symptom(case: Case, search: Search | None) -> tuple[Cause, Blame | None] | None:
    if case.record.non_finite:
        return _non_finite(case)
    if not case.is_stuck or case.validation.verdict == "pass":
        return None
    finding, standing = case.finding("loss-stuck"), case.standing
    if not (finding or case.is_whole):
        return None  # it may still be warming up
    blame, verdict = _blame(case, search)
    seen = finding.message if finding else ""
    if standing and "scores" in case.evidence:
        seen = f"The loss ends at {standing.loss:.3g}, and guessing scores {standing.guess:.3g}."
    message = "The model does not learn, and none of the known causes explains it."
    place = case.record.optimizers[-1].place if case.record.optimizers else None
    return Cause("loss-stuck", place, message, f"{seen} {verdict}".strip()), blame


def _non_finite(case: Case) -> tuple[Cause, Blame | None]:
    first, finding = case.evidence.get("non_finite"), case.finding("non-finite")
    if not first or first["source"] not in ("operation", "gradient"):
        message = "The training breaks down into NaN or infinity."
        evidence = finding.message if finding else ""
        return Cause("non-finite", finding.place if finding else None, message, evidence), None
    name, is_overflow = name_of(first["operation"]), first["largest"] > _OVERFLOWING
    what = f"the gradient of {name}" if first["source"] == "gradient" else name
    message = f"The first NaN or infinity comes from {what}, and spreads to every weight."
    evidence = f"At step {first['step']}, its inputs were all finite, and so was the data."
    if is_overflow:
        evidence += f" They had grown to {first['largest']:.2g}."
    choices = ("Lower the rate, or clip the gradients.",) if is_overflow else _NEAR_ZERO
    place = place_at(first["operation"]["at"])
    cause = Cause("non-finite", place, message, evidence, choices=choices)
    return cause, "settings" if is_overflow else "code"


def _blame(case: Case, search: Search | None) -> tuple[Blame | None, str]:
    found = case.evidence.get("experiments")
    rates = f" None of {len(search.trials)} rates cured it." if search and search.trials else ""
    relation, fit = (found["relation"], found["fit"]) if found else (None, None)
    if relation is not None and relation >= _RELATED:
        return "settings", (
            "A copy of the model does learn from these batches under plain Adam, so look at the "
            f"optimizer, the loop and the loss's extra terms.{rates}"
        )
    if fit is not None and fit > _FITS:
        return "code", (
            f"A copy of the model cannot even fit one batch, so look at the model's code.{rates}"
        )
    if fit is not None and not case.record.stand_ins:
        return "data", (
            "A copy of the model can fit one batch, but was not seen to learn anything that "
            f"carries over, so look at the data.{rates}"
        )
    return None, f"The model could not be copied for experiments.{rates}"
