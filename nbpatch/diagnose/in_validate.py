"""Let `validate` name the causes that its one run shows."""

from __future__ import annotations

from dataclasses import replace

from nbpatch.diagnose.judge import causes_in
from nbpatch.diagnose.observe import EXAMINATION
from nbpatch.diagnose.results import Cause
from nbpatch.validate.notebook import Examiner
from nbpatch.validate.results import Finding, Validation
from nbpatch.validate.trial import Plugin, TrialResult


def with_causes(validation: Validation, result: TrialResult) -> Validation:
    """The causes come before the symptoms, whose general remedies they replace."""
    known = {finding.code for finding in validation.findings}
    causes = [
        cause
        for cause in causes_in(result.record, result.reports.get(EXAMINATION, {}))
        if cause.code not in known and (cause.certain or validation.verdict == "fail")
    ]
    if not causes:
        return validation
    is_certain = any(cause.certain for cause in causes)
    others = (
        replace(finding, recipe="")
        if is_certain and finding.recipe == "fix-stuck-loss"
        else finding
        for finding in validation.findings
    )
    findings = (*map(_finding, causes), *others)
    return replace(validation, verdict="fail", reason="", findings=findings)


def _finding(cause: Cause) -> Finding:
    doubt = "" if cause.certain else "Suspected: "
    after = " `nbpatch diagnose` tries a mend." if cause.mends or not cause.certain else ""
    message = f"{doubt}{cause.message} {cause.evidence}{after}"
    return Finding(cause.code, message, None, cause.place)


EXAMINER = Examiner(Plugin(EXAMINATION, {"passive": True}), with_causes)
