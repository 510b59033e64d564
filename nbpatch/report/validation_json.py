"""The report of a validation for programs."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report.envelope import place_fields, report_json
from nbpatch.report.paired_json import comparison, finite
from nbpatch.report.reference import reference_json
from nbpatch.report.tuning_json import search_fields
from nbpatch.validate.results import Claim, Finding, StepRecord, Validation


def render(results: Iterable[Validation]) -> str:
    return report_json(_file(result) for result in results)


def _file(result: Validation) -> dict[str, object]:
    entry: dict[str, object] = {"path": str(result.path), **_run(result)}
    entry["seconds"] = round(result.seconds, 2)
    if result.patch:
        entry["patch"] = {
            "status": result.patch.status,
            "reason": mask_secrets(result.patch.reason),
            "warnings": [mask_secrets(warning) for warning in result.patch.warnings],
        }
        entry["claims"] = [_claim(claim) for claim in result.claims]
    if result.before:
        entry["before"] = _run(result.before)
    if result.comparison:
        entry["comparison"] = comparison(result.comparison)
    if result.rate_search:
        entry["rate_search"] = search_fields(result.rate_search)
    if result.runs:
        entry["runs"] = [{"run": run.run, **_file(run)} for run in result.runs]
    if result.reference:
        entry["reference"] = reference_json(result.reference)
    return entry


def _run(result: Validation) -> dict[str, object]:
    return {
        "verdict": result.verdict,
        "reason": mask_secrets(result.reason),
        "steps": result.steps,
        "device": result.device or None,
        "protection": result.protection or None,
        "findings": [_finding(finding) for finding in result.findings],
        "notes": [mask_secrets(note) for note in result.notes],
        "curves": [_step(step) for step in result.curves],
        "schedule": [[step, finite(rate)] for step, rate in result.schedule],
    }


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "code": finding.code,
        "step": finding.step,
        "message": mask_secrets(finding.message),
        **place_fields(finding.place),
        "recipe": finding.recipe or None,
    }


def _claim(claim: Claim) -> dict[str, object]:
    return {
        "setting": mask_secrets(claim.setting),
        "expected": mask_secrets(claim.expected),
        "status": claim.status,
        "evidence": claim.evidence,
        **place_fields(claim.place),
    }


def _step(step: StepRecord) -> dict[str, object]:
    return {
        "step": step.step,
        "optimizer": step.optimizer,
        "loss": finite(step.loss),
        "rates": [finite(rate) for rate in step.rates],
        "grad_norm": finite(step.grad_norm),
        "clipped_grad_norm": finite(step.clipped_grad_norm),
        "skipped": step.skipped,
    }
