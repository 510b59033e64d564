"""The report of `diagnose` for programs."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.diagnose.results import Cause, Diagnosis, Proof
from nbpatch.model.problem import Note
from nbpatch.model.site import Site
from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report.diff import plain_diff
from nbpatch.report.envelope import place_fields, report_json
from nbpatch.report.paired_json import comparison, finite
from nbpatch.report.tuning_json import search_fields


def render(results: Iterable[Diagnosis]) -> str:
    return report_json(_file(result) for result in results)


def cause_fields(cause: Cause) -> dict[str, object]:
    mend = cause.mend or next(iter(cause.mends), None)
    parameters = mend.parameters.items() if mend else ()
    return {
        "code": cause.code,
        **place_fields(cause.place),
        "message": mask_secrets(cause.message),
        "evidence": mask_secrets(cause.evidence),
        "related": [_note(note) for note in cause.related],
        "recipe": cause.recipe,
        "parameters": {name: str(v) if isinstance(v, Site) else v for name, v in parameters},
        "choices": list(cause.choices),
        "not_mended": mask_secrets(cause.attempt) or None,
        "proof": cause.proof and _proof(cause.proof),
        "diff": cause.patch and plain_diff(cause.patch),
    }


def _file(diagnosis: Diagnosis) -> dict[str, object]:
    patch = diagnosis.patch and {
        "status": diagnosis.patch.status,
        "reason": mask_secrets(diagnosis.patch.reason),
        "warnings": [mask_secrets(warning) for warning in diagnosis.patch.warnings],
        "diff": plain_diff(diagnosis.patch),
    }
    return {
        "path": str(diagnosis.path),
        "verdict": diagnosis.verdict,
        "reason": mask_secrets(diagnosis.reason),
        "ran": diagnosis.ran,
        "causes": [cause_fields(cause) for cause in diagnosis.causes],
        "blame": diagnosis.blame,
        "notes": [_note(note) for note in diagnosis.notes],
        "patch": patch,
        "comparison": diagnosis.comparison and comparison(diagnosis.comparison),
        "search": diagnosis.search and search_fields(diagnosis.search),
        "guess": finite(diagnosis.guess),
        "written": diagnosis.written,
        "saved": diagnosis.saved and str(diagnosis.saved),
        "seconds": round(diagnosis.seconds, 2),
    }


def _note(note: Note) -> dict[str, object]:
    return {"message": mask_secrets(note.message), **place_fields(note.place)}


def _proof(proof: Proof) -> dict[str, object]:
    leak = proof.leak and {"measure": proof.leak.measure, "before": proof.leak.before, "after": 0}
    return {**(comparison(proof.comparison) if proof.comparison else {}), "leak": leak}
