"""Mends for numbers that start too large: the inputs, and the embeddings."""

from __future__ import annotations

import ast

from nbpatch.analysis.codegen import spell
from nbpatch.edit.edits import RemoveArgument
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.layers import LINEAR
from nbpatch.faults.losses import trained_losses
from nbpatch.mend import containers
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch

EMBEDDINGS = ("embedding", "embeddingbag")
_DRAWS = ("randn", "rand")
_INITIALISERS = ("normal_", "uniform_", "mul_", "xavier_uniform_", "xavier_normal_", "copy_")


def first_layers(flow: Flow) -> list[Fragment]:
    """The construction of the layer that each trained model's input goes into."""
    found = []
    for loss in (each for run in flow.code.runs for each in trained_losses(flow, run)):
        layers = [each for each in flow.chain(flow.makers(loss.prediction)) if each.layer]
        active = [each for each in layers if each.name not in ("flatten", "dropout")]
        if active and active[-1].name in LINEAR and (made := Fragment.of(active[-1].layer)):
            found.append(made)
    return found


def standardise(patch: Patch, places: list[Fragment], options: Options) -> None:
    """Standardise whole input tensors by the first one's statistics, or else inside the model."""
    if patch.flow.name_of(places[0]) in (*LINEAR, "lstm", "gru", "rnn"):
        return _normalise_before(patch, places[0], options)
    training = places[0]
    if any(each.place < training.place or each.function for each in places[1:]):
        patch.refuse(training, "other inputs are made before the training inputs, or in a function")
    if any(
        ".std(" in each.text
        for each in training.block[training.block.index(training.statement) + 1 :][:1]
    ):
        return None
    names = [_variable(patch, each) for each in places]
    rows = names[0] + _training_rows(patch, training)
    sample = rows if "float" in training.statement.text.lower() else f"{rows}.float()"
    axes = {"all": "", "channel": "(0, 2, 3), keepdim=True", "feature": "(0, 1)"}.get(
        options.word("per"), "0"
    )
    mean, deviation = (patch.new_name(name, training) for name in ("input_mean", "input_std"))
    statistics = f"{mean}, {deviation} = {sample}.mean({axes}), {sample}.std({axes}) + 1e-8\n"
    for at, name in zip(places, names, strict=True):
        code = statistics * (at == training) + f"{name} = ({name} - {mean}) / {deviation}"
        patch.insert("after" if at.target else "before", at, code)
    if rows == names[0] and not places[1:]:
        patch.warn(
            training, "the mean and deviation are those of all these rows, held-out ones too."
        )
    return None


def _variable(patch: Patch, tensor: Fragment) -> str:
    if not tensor.target:
        return patch.named(tensor, "inputs")
    for read in patch.code.reads(tensor.target):
        whole = (
            read.parent
            if read.parent and read.parent.receiver == read and not read.parent.callee
            else read
        )
        is_shape = isinstance(whole.node, ast.Attribute)
        if not is_shape and whole.parent and isinstance(whole.parent.node, ast.BinOp | ast.Compare):
            patch.refuse(read, "this works with the inputs in their own units")
    return tensor.target.text


def _training_rows(patch: Patch, tensor: Fragment) -> str:
    """`[:1600]`, if that is how the code splits the tensor, and its end is known here."""
    for read in patch.code.reads(tensor.target) if tensor.target else ():
        match read.parent and read.parent.node:
            case ast.Subscript(slice=ast.Slice(lower=None, upper=ast.expr() as end, step=None)):
                names = [
                    each for each in read.beside(end).walk() if isinstance(each.node, ast.Name)
                ]
                given = [patch.code.assigned(each) for each in names]
                is_known = all(each and each.place < tensor.place for each in given)
                number = read.beside(end).literal
                if is_known and not (isinstance(number, int) and 0 <= number < 50):
                    return f"[:{read.beside(end).text}]"
    return ""


def _normalise_before(patch: Patch, layer: Fragment, options: Options) -> None:
    """A batch norm with no weights learns the inputs' mean and deviation, for every caller."""
    flow, name = patch.flow, patch.flow.name_of(layer)
    width = (
        layer.argument("in_features", 0)
        or layer.argument("in_channels")
        or layer.argument("input_size")
    )
    size = width.text if width and name != "lazylinear" else options.whole("features")
    if not size:
        patch.refuse(layer, "the number of inputs is unresolved", "Give it with --set features=N.")
    axes = options.whole("dims") or (int(name[4]) if name.startswith("conv") else 1)
    if containers.is_repeated(flow, layer) or layer.enclosing(ast.ListComp, ast.GeneratorExp):
        patch.refuse(layer, "the same code makes the other layers too")
    norm = (
        f"{patch.spell(f'torch.nn.BatchNorm{axes}d', layer)}({size}, affine=False, momentum=None)"
    )
    if containers.containers_of(flow, layer):
        previous = containers.neighbour(flow, layer, "before")
        if not getattr(previous, "short_name", "").startswith("BatchNorm"):
            containers.insert_layers(patch, "before", [layer], norm)
        return
    calls = containers.callers_of(flow, layer)
    operands = [flow.operand(call) for call in calls]
    if any(each and "input_norm" in each.text for each in operands):
        return
    if not (layer.target and layer.target.text.startswith("self.")):
        patch.surround(layer, f"{patch.spell('torch.nn.Sequential', layer)}({norm}, ", ")")
        return
    if not calls or None in operands:
        patch.refuse(layer, "the call of this layer is unresolved")
    patch.insert("before", layer, f"self.input_norm = {norm}")
    for operand in filter(None, operands):
        if name in LINEAR:
            patch.surround(operand, "self.input_norm(", ")")
        else:  # a sequence, whose features are last
            patch.surround(operand, "self.input_norm(", ".mT).mT")


def is_embedding(flow: Flow, at: Fragment) -> bool:
    return (
        isinstance(at.node, ast.Call)
        and flow.is_construction(at)
        and flow.name_of(at) in EMBEDDINGS
    )


def embeddings(flow: Flow) -> list[Fragment]:
    return [call for call in flow.code.written_calls if is_embedding(flow, call)]


def shrink_embedding(patch: Patch, at: Fragment, options: Options) -> None:
    deviation = options.number("std") or 0.02
    if at.called_name == "Parameter":
        at = at.argument("data", 0) or at
    if at.called_name in _DRAWS:
        return _scale_draw(patch, at, spell(deviation))
    if not is_embedding(patch.flow, at):
        return None
    if not (table := _reference(at)):
        return _from_small_weights(patch, at, spell(deviation))
    for call in patch.code.written_calls:
        initialises = call.called_name in _INITIALISERS and f"{table}.weight" in call.text
        if initialises and call.enclosing(ast.ClassDef) == at.enclosing(ast.ClassDef):
            given = call.argument("std")
            is_wide = given and isinstance(given.literal, int | float) and given.literal > deviation
            return patch.replace(given, spell(deviation)) if given and is_wide else None
    if at.argument("padding_idx", 2):  # its row has to stay 0
        return patch.insert("after", at, f"{table}.weight.data.mul_({spell(deviation)})")
    normal = patch.spell("torch.nn.init.normal_", at)
    return patch.insert("after", at, f"{normal}({table}.weight, std={spell(deviation)})")


def _reference(layer: Fragment) -> str:
    """How the statement after a layer's construction can name it."""
    parent = layer.parent
    if layer.target or not parent:
        return layer.target.text if layer.target else ""
    if (
        isinstance(parent.node, ast.Attribute)
        and parent.node.attr in ("to", "cuda")
        and parent.parent
    ):
        return _reference(parent.parent)
    holder = parent if parent.called_name in ("Sequential", "ModuleDict") else parent.parent
    if not (holder and holder.called_name in ("Sequential", "ModuleDict", "ModuleList")):
        return ""
    listed = getattr(parent.node, "args", getattr(parent.node, "elts", []))
    named = [each.arg for each in getattr(parent.node, "keywords", ()) if each.value is layer.node]
    owner = _reference(holder)
    if owner and layer.node in listed and not any(isinstance(e, ast.Starred) for e in listed):
        return f"{owner}[{listed.index(layer.node)}]"
    return f"{owner}.{named[0]}" if owner and named else ""


def _from_small_weights(patch: Patch, at: Fragment, deviation: str) -> None:
    rows, width = at.argument("num_embeddings", 0), at.argument("embedding_dim", 1)
    assert isinstance(at.node, ast.Call) and at.callee
    if not (rows and width) or len(at.node.args) + len(at.node.keywords) > 2:
        patch.refuse(at, "this embedding has no name to initialise it by")
    weights = f"{deviation} * {patch.spell('torch.randn', at)}({rows.text}, {width.text})"
    patch.replace(at, f"{at.callee.text}.from_pretrained({weights}, freeze=False)")


def _scale_draw(patch: Patch, draw: Fragment, deviation: str) -> None:
    if draw.parent and isinstance(draw.parent.node, ast.BinOp):
        return
    if flag := draw.argument("requires_grad"):  # the product has to be the leaf
        patch.add(draw, RemoveArgument(flag.span))
        patch.surround(draw, f"({deviation} * ", f").requires_grad_({flag.text})")
    else:
        patch.surround(draw, f"{deviation} * ", "")
