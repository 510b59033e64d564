"""What a run already does by its own code."""

from __future__ import annotations

from collections.abc import Callable

from nbpatch.analysis.trace import Write
from nbpatch.analysis.values import Call, Value
from nbpatch.model.place import Place
from nbpatch.training.loop.evaluation import stops_on_validation
from nbpatch.training.loop.resumption import loads_of
from nbpatch.training.loop.structure import loops_of, models_of
from nbpatch.training.run import Run

AVERAGES = ("AveragedModel", "ModelEmaV2", "ModelEmaV3", "EMA")


def averages_of(run: Run) -> list[Call]:
    """The running averages of the model's weights that are made before training."""
    models = {model.root for model in (models_of(run.optimizers) if run.loop else run.models)}
    made = (call for call in run.program.calls(*AVERAGES) if call.time < run.moment.time)
    return [call for call in made if call.args and call.args[0].root in models]


def is_tf32_switch(write: Write) -> bool:
    covers_products = write.owner.text.endswith(("matmul", "backends"))
    return write.key in ("allow_tf32", "fp32_precision") and covers_products and write.moment.live


def _uses_tf32(run: Run) -> Place | None:
    for call in run.program.calls("set_float32_matmul_precision"):
        if call.moment.live and call.arguments and call.arguments[0].known != "highest":
            return call.place
    for write in run.program.trace.writes:
        if is_tf32_switch(write) and write.value.known in (True, "tf32"):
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


def unrestored(run: Run) -> dict[str, Value]:
    """The scaler and the average, where a run that resumes starts them afresh."""
    if not (run.loop and run.resumes()):
        return {}
    roles: dict[str, list[Value]] = {
        "scaler": run.roles()["scaler"],
        "average": [*averages_of(run)],
    }
    held = ((role, value) for role, values in roles.items() for value in values)
    return {role: value for role, value in held if not _is_loaded(run, value)}


def _is_loaded(run: Run, value: Value) -> bool:
    return any(loads_of(run.program, root) for root in value.alternatives)
