"""What a recipe can require of a run. Each check raises a Refusal, or gives a warning."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Callable, Iterator

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Value
from nbpatch.model.errors import Refusal
from nbpatch.model.problem import Note
from nbpatch.model.settings import EPOCHS
from nbpatch.model.wording import counted
from nbpatch.training.habits import is_tf32_switch
from nbpatch.training.known.versions import Feature
from nbpatch.training.loop.structure import models_of
from nbpatch.training.loop.training_loop import backpropagated
from nbpatch.training.run import Run

_PER_GROUP = ("get_last_lr", "get_lr", "param_groups", "base_lrs")


def need_copyable_model(run: Run) -> None:
    what = "the model cannot be copied before training"
    need_sized_weights(run, what, run.moment.time)
    for call in model_calls(run, run.moment.time):
        if call.name.startswith(("torch.nn.utils.weight_norm", "torch.nn.utils.prune")):
            why = f"{call.short_name} leaves a weight that deepcopy rejects"
            advice = "Use torch.nn.utils.parametrizations, and try again."
            raise Refusal(what, call.place, why, advice)


def need_sized_weights(run: Run, what: str, time: int) -> None:
    """By `time`, each lazy layer must have seen a batch."""
    for call in model_calls(run, time):
        if call.short_name.startswith("Lazy"):
            later, parts = run.program.between(call.time, time), _model_parts(run)
            if not any(c.moment.live and not c.name and c.callee.root in parts for c in later):
                why = "a lazy layer has no weights until its first batch"
                advice = "Pass one batch through the model first, and try again."
                raise Refusal(what, call.place, why, advice)


def _model_parts(run: Run) -> set[Value]:
    models = models_of(run.optimizers) if run.loop else run.models
    return {part for model in models for part in sources(model)}


def model_calls(run: Run, time: int) -> Iterator[Call]:
    """Those before `time` that make or wrap the model's layers."""
    parts = _model_parts(run)
    for call in (call for call in run.program.between(0, time) if call.moment.live):
        touched = (call, *(each.root for each in call.args[:1]))
        if not parts.isdisjoint(touched) or _is_in_constructor(call):
            yield call


def _is_in_constructor(call: Call) -> bool:
    functions = (frame.value.node for frame in call.moment.path if frame.kind == "call")
    return any(getattr(function, "name", "") == "__init__" for function in functions)


def need_scalar_loss(run: Run) -> None:
    for backward in run.own_loop().backwards:
        gradient = backward.argument("gradient", 0 if _is_tensor(backward) else None)
        if gradient and gradient.known is not None:
            why, advice = "it is given a gradient", "Reduce it to one number, and try again."
            raise Refusal("the loss may not be one number", backward.place, why, advice)


def _is_tensor(backward: Call) -> bool:
    """Whether `backward` is the loss's own method, and not that of a helper such as Fabric."""
    return backpropagated(backward) is backward.receiver


def need_fixed_groups(run: Run) -> None:
    """No group is added later, and no code counts on how many there are."""
    what = "the optimizer's groups have to stay as they are"
    for group in (group for optimizer in run.optimizers for group in optimizer.added_groups):
        raise Refusal(what, group.place, "this adds one later", "Make the change by hand.")
    for unit in run.program.trace.units:
        for node in unit.parents if any(word in unit.source for word in _PER_GROUP) else ():
            if isinstance(node, ast.expr) and _counts_groups(node, unit.parents[node]):
                why = "this code counts on their number or their order"
                raise Refusal(what, unit.place(node), why, "Make the change by hand.")


def _counts_groups(node: ast.expr, parent: ast.AST) -> bool:
    named = node.func if isinstance(node, ast.Call) else node
    if not (isinstance(named, ast.Attribute) and named.attr in _PER_GROUP):
        return False
    match parent:
        case ast.Assign([ast.Tuple(targets) | ast.List(targets)]):
            return not any(isinstance(target, ast.Starred) for target in targets)
        case ast.Subscript(slice=ast.Constant(int(index))):
            return index > 0
        case ast.Call(ast.Name("zip"), given):
            return any(isinstance(each, ast.List | ast.Tuple | ast.Name) for each in given)
    return False


def need_tf32_not_overridden(run: Run) -> None:
    switches = [(w.value, w.moment.place) for w in run.program.trace.writes if is_tf32_switch(w)]
    calls = run.program.calls("set_float32_matmul_precision")
    switches += [(call.arguments[0], call.moment.place) for call in calls if call.arguments]
    for value, place in switches:
        if value.known not in (True, "tf32", "high", "medium"):
            why = f"`{value.text}` decides it here"
            raise Refusal("the notebook has its own switch for TF32", place, why, "Set that one.")


def need_free_file(run: Run, name: str) -> None:
    for unit in run.program.trace.units:
        for node in unit.parents if posixpath.basename(name) in unit.source else ():
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(node, ast.expr) and isinstance(text, str) and _is_same_file(text, name):
                why = "the notebook uses that file itself"
                raise Refusal(
                    f"cannot use {name}", unit.place(node), why, "Give another with --set."
                )


def _is_same_file(first: str, second: str) -> bool:
    return posixpath.normpath(first) == posixpath.normpath(second)


def _need_version(run: Run, requirement: str) -> None:
    package, _, since = (part.strip() for part in requirement.partition(">="))
    run.program.environment.need(Feature("the new code", package, since))


def patience_warning(run: Run, patience: str | int) -> Note | None:
    epochs = run.setting(EPOCHS)
    if not isinstance(epochs.value, int | float) or epochs.value > int(patience) + 1:
        return None
    words = f"a patience of {patience} cannot end a run of {counted(int(epochs.value), 'epoch')}"
    return Note(f"{words} early. Lower it, or evaluate more often.", epochs.place)


RUN_CONDITIONS: dict[str, Callable[[Run], None]] = {
    "copyable-model": need_copyable_model,
    "scalar-loss": need_scalar_loss,
    "fixed-groups": need_fixed_groups,
    "tf32-not-overridden": need_tf32_not_overridden,
}
# By the keys of `requires`.
REQUIREMENTS: dict[str, Callable[[Run, str], Note | None]] = {
    "run": lambda run, name: RUN_CONDITIONS[name](run),
    "version": _need_version,
    "free-file": need_free_file,
    "patience": patience_warning,
}
