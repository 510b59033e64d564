"""Where a mend acts: at the places that it is given, or where the code shows the fault."""

from __future__ import annotations

from collections.abc import Sequence

from nbpatch.analysis.interpreter import probe_methods
from nbpatch.faults.find import faults_in_code, faults_in_outputs
from nbpatch.faults.fragment import Fragment
from nbpatch.mend.patch import Patch
from nbpatch.mend.table import Mend
from nbpatch.model.errors import NoMatch, Refusal
from nbpatch.model.problem import Note
from nbpatch.model.site import Location, Site


def places_to_mend(
    patch: Patch, mend: Mend, given: Sequence[Location], causes: Sequence[str]
) -> list[Fragment]:
    flow = patch.flow
    faults = [*faults_in_code(flow), *faults_in_outputs(flow)] if causes else []
    # Code that only a framework runs, such as a validation step, needs the mend too.
    probe_methods(flow.code.program.machine)
    faults = [
        each
        for each in faults
        if each.code in causes and each.sites and mend.accepts(flow, each.sites[0])
    ]
    if not given:
        if causes:
            return list(dict.fromkeys(site for fault in faults for site in fault.sites))
        return _unprompted(patch, mend)
    places: list[Fragment] = []
    for location in given:
        here = [each for each in flow.code.at(location) if mend.accepts(flow, each)]
        if not isinstance(location, Site):
            shown = [site for fault in faults for site in fault.sites if site.place == location]
            shown = shown or [
                site for fault in faults if fault.place == location for site in fault.sites
            ]
            here = shown or _only(patch, [each for each in here if mend.fits(flow, each)])
        places += here
    return list(dict.fromkeys(places))


def _unprompted(patch: Patch, mend: Mend) -> list[Fragment]:
    flow = patch.flow
    if mend.default:
        found = mend.default(flow)
    else:
        found = [
            each
            for each in flow.code.fragments
            if flow.code.program.is_editable(each.unit) and mend.accepts(flow, each)
        ]
    if not found:
        raise NoMatch(f"found no place to {mend.goal}", advice="Name it with --set at=CELL:LINE.")
    return found if mend.everywhere else _only(patch, found)


def _only(patch: Patch, candidates: list[Fragment]) -> list[Fragment]:
    if candidates[1:]:
        raise Refusal(
            f"cannot tell where to {patch.goal}",
            advice="Name one of these with --set at=PLACE.",
            related=[Note(f"`{each.text}` is at {each.site}", each.place) for each in candidates],
        )
    return candidates
