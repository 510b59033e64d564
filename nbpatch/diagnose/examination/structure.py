"""What the graph shows of the model: its inputs' scale, its layers, and who trains its weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch.optim import Optimizer

from . import operations
from .evidence import Embeddings, Inputs, Located, Outsiders
from .graph import Graph, behind
from .replay import replay
from .sites import Instruction
from .tape import Operation, Value
from .terms import Term

_MOST_COLUMNS = 256
_BETWEEN_LAYERS = (
    operations.LAYOUT | operations.DROPOUT | operations.BATCH_NORM | operations.POOLING
) | {"add", "cat", "mean", "sum"}


def feature_entry(graph: Graph) -> tuple[Operation, Value] | None:
    """Where the largest real-valued inputs meet a layer that does not normalise them."""
    takers = operations.AFFINE | operations.RECURRENT | {"cat"}
    found = [
        (float(batch.tensor.abs().max()), operation, batch)
        for operation, batch in graph.entries
        if operation.name in takers and batch.tensor is not None and len(batch.shape) > 1
        if batch.tensor.is_floating_point() and batch.tensor.numel()
    ]
    return max(found, key=lambda entry: entry[0])[1:] if found else None


def examine_inputs(operation: Operation, batch: Value, graph: Graph) -> Inputs | None:
    assert batch.tensor is not None
    axis = 1 if operation.name in operations.CONVOLUTION else -1
    table = batch.tensor.movedim(axis, -1).reshape(-1, batch.shape[axis]).float()
    if len(table) < 2:
        return None
    calls = graph.library_calls(operation)
    # BatchNorm takes the features on axis 1.
    fits = calls and (axis == 1 or len(batch.shape) == 2) and len(batch.shape) < 5
    return Inputs(
        means=table.mean(0)[:_MOST_COLUMNS].tolist(),
        deviations=table.std(0)[:_MOST_COLUMNS].tolist(),
        features=batch.shape[axis],
        dims=max(1, len(batch.shape) - 2),
        per="column" if len(batch.shape) == 2 else "channel" if axis == 1 else "feature",
        source_at=graph.sites.spell(batch.origin.source.at) if batch.origin else None,
        made_at=None,
        layer_at=graph.layers.built_at(calls[0].layer) if fits else None,
    )


def linear_stack(term: Term, graph: Graph) -> list[Located]:
    """In a model with no non-linearity, the layers that feed straight into another."""
    body = [o for o in behind(term.prediction) if o not in graph.loss_operations]
    linear = operations.AFFINE | operations.EMBEDDING | _BETWEEN_LAYERS
    for operation in body:
        kinds = [value.kind for value in operation.inputs]
        is_bilinear = operation.name in operations.PRODUCT and "weight" not in kinds
        if operation.name not in linear or is_bilinear or "untraced" in kinds:
            return []
    stacked = [
        graph.locate(operation)
        for operation in body
        if operation.name in operations.AFFINE
        and any(o.name in operations.AFFINE for o in graph.followers(operation, _BETWEEN_LAYERS))
    ]
    return list({layer["at"]: layer for layer in stacked}.values())


def examine_embeddings(graph: Graph, drawn: Mapping[int, Instruction | None]) -> Embeddings | None:
    """The trainable tables that start at about the default scale of 1, or above it."""
    tables: dict[str, float] = {}
    for operation, _ in graph.entries:
        is_layer = operation.name in operations.EMBEDDING
        if not is_layer and operation.name != "getitem":
            continue
        weight = operation.inputs[int(is_layer)].tensor
        if weight is None or not weight.requires_grad:
            continue
        calls = graph.library_calls(operation) if is_layer else []
        made_by_hand = graph.sites.spell(drawn.get(weight.data_ptr()))
        site = graph.layers.built_at(calls[0].layer) if calls else made_by_hand
        if site and (deviation := float(weight[:4096].float().std())) > 0.25:
            tables[site] = deviation
    return Embeddings(sites=[*tables], deviation=max(tables.values())) if tables else None


def layers_in_eval_mode(graph: Graph, optimizers: Sequence[Optimizer]) -> list[str]:
    """The dropout and normalisation that are off, in a model that is in eval mode as a whole."""
    if all(model.layer.training for model in graph.models):
        return []
    held = _held(optimizers)
    trained = {used.call.root for w, used in graph.weights.items() if used.call and w in held}
    resting = [model for model in trained if not model.layer.training]
    names = []
    for layer in (layer for model in resting for layer in model.layer.modules()):
        dropout = getattr(layer, "p", None) or getattr(layer, "dropout", None)
        tracks = getattr(layer, "running_mean", None) is not None
        if not layer.training and (tracks or (isinstance(dropout, float) and dropout > 0)):
            names.append(type(layer).__name__)
    for called in () if names else graph.named(operations.DROPOUT):
        is_off = called.kwargs.get("p") and called.kwargs.get("training") is False
        names += ["dropout"] if is_off and called.call and called.call.root in resting else []
    return sorted(set(names))


def dead_units(graph: Graph) -> float | None:
    """The share of ReLU units that are 0 for a whole batch, in the layer that has the most."""
    if not graph.named(frozenset({"relu"})):
        return None
    shares = []
    for operation, (outputs,) in replay(graph.loss, {}):
        if operation.name == "relu" and outputs[0].dim() > 1:
            units = outputs[0].movedim(1 if outputs[0].dim() > 3 else -1, 0).flatten(1)
            shares.append(float((units == 0).all(1).float().mean()))
    return max(shares, default=None)


def find_outsiders(graph: Graph, optimizers: Sequence[Optimizer]) -> Outsiders | None:
    held = _held(optimizers)
    calls = [o.call for weight, o in graph.weights.items() if weight not in held and o.call]
    if not calls or not optimizers:
        return None
    layers, spell = graph.layers, graph.sites.spell
    made, built = layers.construction(optimizers[-1]), layers.construction(calls[0].layer)
    later_at = None
    if made and built and built.number > made.number:
        # The statement to follow is in the function that also builds the optimizer.
        apart = [mine for mine, its in zip(built.stack, made.stack, strict=False) if mine != its]
        later_at = spell(apart[0]) if apart else None
    loose = [
        call
        for used in calls
        for call in used.outward()
        if not call.parent or call.layer not in torch.nn.Module.modules(call.parent.layer)
    ]
    unregistered = [call for call in loose if call.parent] or loose
    roots = (layers.built_at(call.root.layer) for call in calls)
    return Outsiders(
        optimizer_at=layers.built_at(optimizers[-1]),
        unregistered_at=layers.built_at(unregistered[0].layer),
        is_loose=unregistered[0].parent is not None,
        later_at=later_at,
        left_out=[site for site in dict.fromkeys(roots) if site],
    )


def _held(optimizers: Sequence[Optimizer]) -> set[torch.Tensor]:
    return {weight for o in optimizers for group in o.param_groups for weight in group["params"]}
