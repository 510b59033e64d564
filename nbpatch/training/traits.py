"""What a run already does by its own code, and whether it has that code to itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from nbpatch.analysis.moments import Moment
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.training.evaluation import stops_on_validation
from nbpatch.training.frameworks.torch_loop import LoopRun
from nbpatch.training.run import Run
from nbpatch.training.turns import averages_of, loops_of, own_loop


def _uses_tf32(run: Run) -> Place | None:
    for call in run.program.calls("set_float32_matmul_precision"):
        if call.moment.live and call.arguments and call.arguments[0].known != "highest":
            return call.place
    for write in run.program.trace.writes:
        is_switch = write.key in ("allow_tf32", "fp32_precision") and "matmul" in write.owner.text
        if is_switch and write.moment.live and write.value.known in (True, "tf32"):
            return write.moment.place
    return None


HABITS: dict[str, Callable[[Run], Place | None]] = {
    "resumes": lambda run: run.resumes(),
    "stops-early": lambda run: stops_on_validation(own_loop(run)),
    "averages": lambda run: next((call.place for call in averages_of(run)), None),
    "uses-tf32": _uses_tf32,
}


def loop_kind(run: Run) -> str:
    """`flat` for a single loop over steps; any other run is `nested`."""
    return "flat" if isinstance(run, LoopRun) and not loops_of(run)[1:] else "nested"


def check_alone(chosen: Sequence[Run], runs: Sequence[Run], edited: Iterable[Moment]) -> None:
    """Refuse to edit a function that a run which was not chosen goes through too."""
    functions = {frame.value.node: at for at in edited for frame in at.path if frame.kind == "call"}
    for other in runs:
        if other in chosen or not isinstance(other, LoopRun):
            continue
        frames = (frame for site in other.clipping.sites for frame in site.update.moment.path)
        for frame in frames:
            if frame.kind == "call" and (at := functions.get(frame.value.node)):
                raise Refusal(
                    f"run {chosen[0].number} shares its code with run {other.number}.\n"
                    f"{at.place}: both go through here.\n"
                    "Patch both with --run all, or give each its own code."
                )


def check_once(recipe: str, chosen: Sequence[Run]) -> None:
    """Refuse where training starts again, as for each of several folds."""
    repeats = [frame for frame in chosen[0].moment.path if frame.kind in ("loop", "turn")]
    if repeats or chosen[1:]:
        raise Refusal(
            f"{recipe} serves a single run.\n"
            f"{repeats[0].moment.place if repeats else chosen[1].place}: this trains again, and "
            "would take the first run's files for its own.\nPatch one run that is in no outer loop."
        )


def unrestored(run: Run) -> set[str]:
    """The roles that a run which resumes starts afresh, as it restores no state for them."""
    if not (isinstance(run, LoopRun) and run.resumes()):
        return set()
    loads = (call.receiver for call in run.program.calls("load_state_dict") if call.receiver)
    restored = {root for receiver in loads for root in receiver.alternatives}
    roles = run.roles() | {"average": [*averages_of(run)]}
    return {
        role
        for role in ("scheduler", "scaler", "average")
        if any(restored.isdisjoint(value.alternatives) for value in roles[role])
    }
