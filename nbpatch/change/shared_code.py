"""Refusals to edit code that serves more runs than the one that is patched."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nbpatch.analysis.moments import Moment
from nbpatch.model.errors import Refusal
from nbpatch.training.run import Run


def check_alone(chosen: Sequence[Run], runs: Sequence[Run], edited: Iterable[Moment]) -> None:
    """Refuse to edit a function that a run which was not chosen goes through too."""
    functions = {frame.value.node: at for at in edited for frame in at.path if frame.kind == "call"}
    for other in runs:
        if other in chosen or not other.loop:
            continue
        frames = (frame for site in other.loop.clipping.sites for frame in site.update.moment.path)
        for frame in frames:
            if frame.kind == "call" and (at := functions.get(frame.value.node)):
                raise Refusal(
                    f"run {chosen[0].number} shares its code with run {other.number}",
                    at.place,
                    "both go through here",
                    "Patch both with --run all, or give each its own code.",
                )


def check_once(recipe: str, chosen: Sequence[Run]) -> None:
    """Refuse where training starts again, as for each of several folds."""
    repeats = [frame for frame in chosen[0].moment.path if frame.kind in ("loop", "turn")]
    if repeats or chosen[1:]:
        raise Refusal(
            f"{recipe} serves a single run",
            repeats[0].moment.place if repeats else chosen[1].place,
            "this trains again, and would take the first run's files for its own",
            "Patch one run that is in no outer loop.",
        )
