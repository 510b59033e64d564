"""Every mend: what it accepts as its place, and the function that makes its edits."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence

from nbpatch.faults.flow import Flow, canonical
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.losses import trained_losses
from nbpatch.mend import (
    arguments,
    attention,
    embeddings,
    labels,
    loops,
    losses,
    masks,
    modes,
    optimizers,
    rows,
    scales,
    schedulers,
    updates,
    wrapping,
)
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch
from nbpatch.model.frozen import frozen

Test = Callable[[Flow, Fragment], bool]
Apply = Callable[[Patch, list[Fragment], Options], None]


@frozen
class Mend:
    """`goal` completes "cannot ...". `fits` narrows a line down, where no fault shows on it.

    With neither a place nor a cause, it acts on what `default` gives, or on what it `accepts`:
    on all of that if `everywhere`, and else only if there is just one.
    """

    goal: str
    accepts: Test
    apply: Apply
    fits: Test = lambda flow, at: True
    default: Callable[[Flow], list[Fragment]] | None = None
    everywhere: bool = False


def _each(mend_one: Callable[[Patch, Fragment, Options], None]) -> Apply:
    def apply(patch: Patch, places: list[Fragment], options: Options) -> None:
        for at in places:
            mend_one(patch, at, options)

    return apply


def _named(*names: str) -> Test:
    """Accepts the operations with these names, or with none any call."""
    wanted = set(map(canonical, names))

    def accepts(flow: Flow, at: Fragment) -> bool:
        name = wrapping.operation_name(flow, at)
        return name in wanted if wanted else isinstance(at.node, ast.Call)

    return accepts


def _either(*tests: Test) -> Test:
    return lambda flow, at: any(test(flow, at) for test in tests)


def _training_losses(flow: Flow) -> list[Fragment]:
    found = (each.fragment for run in flow.code.runs for each in trained_losses(flow, run))
    return list(dict.fromkeys(filter(None, found)))


def _is_difference(flow: Flow, at: Fragment) -> bool:
    return isinstance(at.node, ast.BinOp)


def _is_no_difference(flow: Flow, at: Fragment) -> bool:
    return not isinstance(at.node, ast.BinOp) or isinstance(at.node.op, ast.Sub)


def _is_expression(flow: Flow, at: Fragment) -> bool:
    return isinstance(at.node, ast.expr)


def _is_whole(flow: Flow, at: Fragment) -> bool:
    """The outermost expression of its statement."""
    return at.parent == at.statement


def unwrapping(names: Sequence[str]) -> Mend:
    return Mend(
        "take the operation out",
        _named(*names),
        lambda patch, places, _: wrapping.unwrap_all(patch, places),
        fits=wrapping.feeds_no_layer,
        everywhere=True,
    )


def wrapping_in(names: Sequence[str], code: str, layer: str) -> Mend:
    def apply(patch: Patch, places: list[Fragment], options: Options) -> None:
        wrapping.wrap(patch, places, code, layer)

    return Mend(
        f"add {code.replace('$value', '...')}",
        _named(*names),
        apply,
        wrapping.is_layer,
        everywhere=True,
    )


def setting(names: Sequence[str], given: Mapping[str, str]) -> Mend:
    apply = _each(lambda patch, at, _: arguments.set_arguments(patch, at, given))
    return Mend(f"set {', '.join(given)}", _named(*names), apply, everywhere=True)


def moving(names: Sequence[str], place: str) -> Mend:
    apply = _each(lambda patch, at, _: loops.move_statement(patch, at, place))
    return Mend(f"move the call to {place}", _named(*names), apply, everywhere=True)


MENDS = {
    "log-probabilities": Mend(
        "give the loss log-probabilities",
        _named("softmax", "nll_loss"),
        _each(losses.use_log_probabilities),
    ),
    "match-shapes": Mend(
        "match the prediction's shape to the target's",
        _either(losses.is_loss, _is_difference),
        _each(losses.match_shapes),
        fits=_is_no_difference,
    ),
    "scale-targets": Mend(
        "scale the targets", losses.is_loss, _each(losses.scale_targets), default=_training_losses
    ),
    "standardise": Mend(
        "standardise the inputs",
        _is_expression,
        scales.standardise,
        fits=_is_whole,
        default=scales.input_places,
    ),
    "pair-rows": Mend(
        "keep each input with its label",
        rows.parts_the_rows,
        _each(rows.pair_rows),
        everywhere=True,
    ),
    "shift-labels": Mend(
        "shift the labels", losses.is_loss, _each(labels.shift_labels), default=_training_losses
    ),
    "unshift-labels": Mend(
        "shift the labels only once", labels.takes_labels, _each(labels.unshift_labels)
    ),
    "causal-mask": Mend(
        "hide the later positions",
        attention.may_attend,
        _each(attention.add_causal_mask),
        fits=attention.is_attention,
        default=attention.attentions,
    ),
    "finite-fill": Mend(
        "keep masked rows finite",
        masks.can_empty_a_row,
        _each(masks.fill_finitely),
        everywhere=True,
    ),
    "shrink-embeddings": Mend(
        "start the embeddings small",
        _either(embeddings.is_table, _named("Parameter", "randn", "rand")),
        _each(embeddings.shrink_embedding),
        fits=lambda flow, at: at.called_name != "Parameter",
        default=embeddings.all_tables,
        everywhere=True,
    ),
    "register-layers": Mend(
        "register the layers", optimizers.is_unregistered, _each(optimizers.register_layers)
    ),
    "rebuild-optimizer": Mend(
        "give the optimizer the weights that are trained",
        optimizers.is_optimizer,
        optimizers.rebuild_optimizer,
    ),
    "train-mode": Mend(
        "switch back to training mode", _named(), _each(modes.restore_train_mode), fits=_is_whole
    ),
    "clear-gradients": Mend("clear the gradients", _named("step"), _each(loops.clear_gradients)),
    "step-every-batch": Mend(
        "step on every batch", _named("step", "backward"), _each(updates.step_every_batch)
    ),
    "step-scheduler": Mend(
        "step the scheduler", schedulers.is_scheduler, _each(schedulers.step_scheduler)
    ),
    "epoch-interval": Mend(
        "step the scheduler once an epoch",
        schedulers.is_scheduler,
        _each(schedulers.step_each_epoch),
    ),
}
