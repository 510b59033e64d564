"""What there is to say of a diagnosis, whether in a terminal or on a page."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence

from nbpatch.diagnose.results import Cause, Diagnosis, Proof
from nbpatch.model.wording import counted
from nbpatch.report import comparison_line
from nbpatch.report.curves import LOGARITHMIC_RATIO, Line, Panel

_MOST_POINTS = 120
_WITHOUT_CAUSE = {"healthy": "no cause found", "inconclusive": "cannot tell", "error": "error"}


def answer(diagnosis: Diagnosis) -> str:
    if not diagnosis.causes:
        return _WITHOUT_CAUSE[diagnosis.verdict]
    proven = sum(cause.proof is not None for cause in diagnosis.causes)
    found = counted(len(diagnosis.causes), "cause")
    if not proven:
        return found
    state = "mended" if diagnosis.written else "with a proven mend"
    return f"{found}, {state}" if diagnosis.verdict == "mended" else f"{found}, {proven} {state}"


def details(cause: Cause) -> Iterator[tuple[str, str]]:
    """Labelled lines, from the evidence to the mend. The proof follows the diff."""
    yield "Evidence", cause.evidence
    yield from (("See", str(note)) for note in cause.related)
    if cause.attempt:
        yield "Not mended", cause.attempt
    elif cause.mend:
        yield "Mend", cause.mend.recipe
    elif cause.recipe:
        yield "Try", f"the recipe {cause.recipe}"


def proof_lines(proof: Proof) -> Iterator[str]:
    if leak := proof.leak:
        yield f"closed: {leak.measure} {leak.before:.3g} -> 0. The training loss may now be higher."
    if (comparison := proof.comparison) and comparison.before is None:
        yield "the notebook now trains, where it did not before"
    elif comparison:
        yield comparison_line.sentence(comparison)


def closing(diagnosis: Diagnosis) -> Iterator[str]:
    """What all the mends do together, and what became of them."""
    if diagnosis.comparison and diagnosis.comparison.before is not None:
        yield f"All together, {comparison_line.sentence(diagnosis.comparison)}."
    if diagnosis.blame:
        yield f"The fault is most likely in the {diagnosis.blame}."
    if patch := diagnosis.patch:
        yield from (f"warning: {warning}" for warning in patch.warnings)
        if diagnosis.written:
            yield "Written. `nbpatch undo` takes it back."
        else:
            yield f"Not written: {patch.reason}" if patch.reason else "Write it with --fix."
    if diagnosis.saved:
        yield f"Saved the recipe as {diagnosis.saved}."


def loss_panel(diagnosis: Diagnosis) -> Panel | None:
    sides = {"": diagnosis.losses}
    if diagnosis.mended_losses:
        sides = {"before": diagnosis.losses, "after": diagnosis.mended_losses}
    lines = [Line(side, 1, points) for side, each in sides.items() if (points := _thinned(each))]
    if max((len(line.points) for line in lines), default=0) < 2:
        return None
    values = [value for line in lines for _, value in line.points]
    guess = f" (guessing: {diagnosis.guess:.3g})" if diagnosis.guess else ""
    is_wide = min(values) > 0 and max(values) > LOGARITHMIC_RATIO * min(values)
    return Panel("loss", f"Training loss{guess}", tuple(lines), is_wide)


def _thinned(losses: Sequence[float]) -> tuple[tuple[float, float], ...]:
    """The means of equal stretches, so that a long run's plot shows its trend."""
    width = max(1, math.ceil(len(losses) / _MOST_POINTS))
    stretches = ((start, losses[start : start + width]) for start in range(0, len(losses), width))
    return tuple(
        (start + len(stretch), statistics.fmean(stretch))
        for start, stretch in stretches
        if all(map(math.isfinite, stretch))
    )
