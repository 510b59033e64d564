"""A model's output that is not what its loss expects: squashed, clamped, or on the wrong axis."""

from __future__ import annotations

from collections.abc import Iterator

from nbpatch.analysis.values import Call
from nbpatch.faults.fault import Fault
from nbpatch.faults.flow import COPIES, RESHAPES, Flow, Operation
from nbpatch.faults.losses import LossCall
from nbpatch.model.problem import Note
from nbpatch.training.run import Run

KEEPS_THE_RANGE = RESHAPES | COPIES | {"dropout"}
SQUASHED = {
    "class logits": ("softmax-before-cross-entropy", "softmax"),
    "binary logits": ("sigmoid-before-bce-with-logits", "sigmoid"),
}


def last_operations(flow: Flow, loss: LossCall) -> list[Operation]:
    return flow.past(flow.makers(loss.prediction), KEEPS_THE_RANGE)


def wrong_outputs(flow: Flow, run: Run, loss: LossCall) -> Iterator[Fault]:
    last = last_operations(flow, loss)
    names = {each.name for each in last}
    if len(names) != 1 or not (at := last[0].fragment) or not loss.fragment:
        return
    name, sites = names.pop(), tuple(dict.fromkeys(e.fragment for e in last if e.fragment))
    related = (Note(f"{loss.name} is given the result", loss.fragment.place),)
    evidence = f"`{at.text}` is the last operation before {loss.name}"

    def fault(code: str, message: str, recipe: str) -> Fault:
        return Fault(code, at.place, message, evidence, recipe, sites, related)

    if loss.expects in SQUASHED and name in ("softmax", "sigmoid"):
        code, own = SQUASHED[loss.expects]
        message = (
            f"the output goes through a {name}, and {loss.name} applies a {own} of its own, "
            "so the model can never be confident"
        )
        yield fault(code, message, "drop-output-activation")
    elif loss.expects in SQUASHED and name in ("relu", "relu6"):
        message = "a ReLU after the last layer cuts off the negative logits, and their gradients"
        yield fault("relu-on-output", message, "drop-output-activation")
    elif loss.expects == "log-probabilities" and name in ("softmax", "sigmoid", "linear", "relu"):
        given = "probabilities" if name in ("softmax", "sigmoid") else "raw scores"
        message = f"{loss.name} needs log-probabilities, and is given {given}"
        if name == "softmax":
            yield fault("nll-without-log", message, "log-probabilities")
        else:
            edited = (loss.fragment,)
            yield Fault(
                "nll-without-log", edited[0].place, message, evidence, "log-probabilities", edited
            )
    if name in ("softmax", "logsoftmax") and _is_over_the_batch(flow, run, loss):
        message = "the softmax runs over the samples of a batch (dim=0), not over the classes"
        yield fault("softmax-wrong-dim", message, "set-softmax-dim")


def _is_over_the_batch(flow: Flow, run: Run, loss: LossCall) -> bool:
    """Axis 0 is the classes for a single sample, so the loss must get a loader's whole batch."""
    direct = flow.past(flow.makers(loss.prediction), COPIES)
    axes = [each.option("dim", 0) if "softmax" in each.name else None for each in direct]
    over_first = all(axis and axis.number == 0 for axis in axes)
    return over_first and run.setting("batch_size").status == "found"


def class_count(flow: Flow, loss: LossCall) -> int | None:
    """How many classes the loss tells apart, where the last layer's width is known."""
    if loss.expects in ("binary logits", "probabilities"):
        return 2
    passed = KEEPS_THE_RANGE | {"softmax", "logsoftmax", "sigmoid", "relu"}
    last = flow.past(flow.makers(loss.prediction), passed)
    layer = last[0].layer if len(last) == 1 and last[0].name == "linear" else None
    width = layer.argument("out_features", 1) if isinstance(layer, Call) else None
    return int(width.number) if width and width.number and loss.expects != "values" else None
