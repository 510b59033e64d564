"""From what is known of a run to its causes. Pure, and quick enough to call on a growing record."""

from __future__ import annotations

from nbpatch.diagnose.case import Case
from nbpatch.diagnose.causes import KINDS
from nbpatch.diagnose.examination.evidence import Evidence
from nbpatch.diagnose.results import Cause
from nbpatch.validate.record import Record


def candidates(case: Case) -> list[Cause]:
    """Every cause whose property holds: the certain ones first, and then the suspects."""
    kinds = [kind for kind in KINDS.values() if not (kind.of_data and case.record.stand_ins)]
    found = filter(None, (kind.check(case) for kind in kinds))
    return sorted(found, key=lambda cause: (not cause.certain, KINDS[cause.code].is_last_resort))


def causes_in(record: Record, evidence: Evidence) -> tuple[Cause, ...]:
    """The causes that one run shows, with no trial. Suspects count only if it is stuck.

    In a run that learns well, only a leak counts: it is what makes the run look good.
    """
    case = Case(record, evidence, is_whole=record.ending == "finished")
    found = candidates(case)
    if case.learns_well:
        return tuple(cause for cause in found if cause.certain and KINDS[cause.code].leak)
    certain = [cause for cause in found if cause.certain]
    has_had_time = record.non_finite or case.is_whole
    return tuple(certain or (found if has_had_time and case.is_stuck else ()))
