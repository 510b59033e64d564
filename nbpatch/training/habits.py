"""What a run already does by its own code."""

from __future__ import annotations

from collections.abc import Callable

from nbpatch.analysis.values import Call
from nbpatch.model.place import Place
from nbpatch.training.loop.evaluation import stops_on_validation
from nbpatch.training.loop.structure import loops_of, models_of
from nbpatch.training.run import Run

AVERAGES = ("AveragedModel", "ModelEmaV2", "ModelEmaV3", "EMA")


def averages_of(run: Run) -> list[Call]:
    """The running averages of the model's weights that are made before training."""
    models = {model.root for model in (models_of(run.optimizers) if run.loop else run.models)}
    made = (call for call in run.program.calls(*AVERAGES) if call.time < run.moment.time)
    return [call for call in made if call.args and call.args[0].root in models]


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
    "stops-early": lambda run: stops_on_validation(run.own_loop()),
    "averages": lambda run: next((call.place for call in averages_of(run)), None),
    "uses-tf32": _uses_tf32,
}


def loop_kind(run: Run) -> str:
    """`flat` for a single loop over steps; any other run is `nested`."""
    return "flat" if run.loop and not loops_of(run.loop)[1:] else "nested"


def unrestored(run: Run) -> set[str]:
    """The roles that a run which resumes starts afresh, as it restores no state for them."""
    if not (run.loop and run.resumes()):
        return set()
    loads = (call.receiver for call in run.program.calls("load_state_dict") if call.receiver)
    restored = {root for receiver in loads for root in receiver.alternatives}
    roles = run.roles() | {"average": [*averages_of(run)]}
    return {
        role
        for role in ("scheduler", "scaler", "average")
        if any(restored.isdisjoint(value.alternatives) for value in roles[role])
    }
