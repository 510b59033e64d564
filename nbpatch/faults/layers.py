"""Faults in how a model's layers are put together."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbpatch.analysis.values import Call, as_op
from nbpatch.faults.fault import Fault
from nbpatch.faults.flow import COPIES, RESHAPES, Flow, Operation
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.losses import LossCall
from nbpatch.faults.symptoms import stays_at_guessing
from nbpatch.training.run import Run

LINEAR = frozenset({"linear", "lazylinear", "conv1d", "conv2d", "conv3d"})
KEEPS_LINEAR = RESHAPES | COPIES | {"dropout", "dropout2d", "batchnorm1d", "batchnorm2d"}
_OUTPUTS = frozenset({"softmax", "logsoftmax", "sigmoid"})
_RECURRENT = ("lstm", "gru", "rnn")
_KEEPS_THE_AXES = COPIES | {"embedding", "linear", "relu", "dropout"}


def linear_stack(flow: Flow, run: Run, loss: LossCall) -> Iterator[Fault]:
    """Only a model that is linear from end to end: two linear layers in a row can be meant.

    Even that may be meant, as a baseline, so it is minor unless the saved loss is stuck.
    """
    layers = []
    for operation in flow.chain(flow.past(flow.makers(loss.prediction), _OUTPUTS | RESHAPES)):
        if _is_data(operation, run):
            break
        if operation.name in LINEAR:
            layers.append(operation)
        elif operation.name not in KEEPS_LINEAR:
            return
    else:
        return
    hidden = tuple(each.fragment for each in reversed(layers[1:]) if each.fragment)
    if hidden and not _reconstructs(flow, loss):
        yield Fault(
            "missing-activation",
            hidden[0].place,
            "no activation stands between the layers, so together they are one linear layer",
            f"the input goes through {len(layers)} linear layers and nothing else that bends it",
            "add-activation",
            hidden,
            minor=not stays_at_guessing(flow, run, loss),
        )


def _is_data(operation: Operation, run: Run) -> bool:
    made = operation.applied
    is_older = made.moment is not None and made.moment.time < run.moment.time
    return bool(as_op(made, "element")) or (is_older and not operation.layer)


def _reconstructs(flow: Flow, loss: LossCall) -> bool:
    """A linear autoencoder is linear on purpose."""
    predicted = {each.applied for each in flow.chain(flow.makers(loss.prediction))}
    targets = flow.past(flow.makers(loss.target), COPIES | RESHAPES - {"index"})
    return any(each.applied in predicted for each in targets)


def time_first_layers(flow: Flow, run: Run, loss: LossCall) -> Iterator[Fault]:
    """A recurrent layer that gets a loader's batch as it is, and is read as `output[:, -1]`."""
    chain = list(flow.chain(flow.makers(loss.prediction)))
    for index, operation in enumerate(chain):
        made = Fragment.of(operation.layer)
        if operation.name not in _RECURRENT or not (made and operation.layer) or index < 2:
            continue
        flag = operation.layer.argument_or("batch_first", 4 + (operation.name == "rnn"), False)
        before = [each for each in chain[index + 1 :] if each.name not in _KEEPS_THE_AXES]
        is_a_batch = [each.name for each in before] == ["index", "element"]
        read = chain[index - 2].fragment
        if (
            flag.known is False
            and is_a_batch
            and read
            and _takes_last_column(read)
            and (run.setting("batch_size").status == "found" and not _collates(run))
        ):
            yield Fault(
                "batch-first-mismatch",
                made.place,
                f"{operation.layer.short_name} takes the first axis for time, and is given "
                "batches, so it runs across the samples",
                f"it has no batch_first=True, and its output is read as `{read.text}`",
                "set-batch-first",
                (made,),
            )


def _takes_last_column(read: Fragment) -> bool:
    match read.node:
        case ast.Subscript(slice=ast.Tuple(elts=[ast.Slice(None, None, None), column, *_])):
            return read.beside(column).literal == -1
    return False


def _collates(run: Run) -> bool:
    loaders: list[Call] = run.program.calls("DataLoader")
    return any("collate_fn" in each.keywords for each in loaders)
