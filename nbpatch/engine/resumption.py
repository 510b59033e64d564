"""A check of the engine's own work: what a patch adds to a run should survive its resuming."""

from __future__ import annotations

from collections.abc import Iterator

from nbpatch.steps.context import Context


def left_out_of_checkpoints(original: Context, patched: Context) -> Iterator[str]:
    if not (original.is_traced and patched.is_traced):
        return
    from nbpatch.training.habits import unrestored

    for old, new in zip(original.all_runs, patched.all_runs, strict=False):
        for role in sorted(unrestored(new) - unrestored(old)):
            yield (
                f"{old.resumes()}: the checkpoint does not hold the new {role}, so a resumed run "
                "starts that afresh. Add it; if checkpoint-resume wrote this, apply that again."
            )
