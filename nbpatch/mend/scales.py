"""The mend for inputs that are far from a mean of 0 and a deviation of 1."""

from __future__ import annotations

import ast

from nbpatch.edit.edits import AddArgument
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.layers import LINEAR
from nbpatch.faults.losses import trained_losses
from nbpatch.mend import containers
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch


def input_places(flow: Flow) -> list[Fragment]:
    """Where the rows are split into training and held-out ones, or else the first layers."""
    splits = [call for call in flow.code.written_calls if _split_parts(call)]
    return splits[:1] or _first_layers(flow)


def _split_parts(call: Fragment) -> list[Fragment]:
    """The two inputs of `x_train, x_test, y_train, y_test = train_test_split(x, y)`."""
    match call.target and call.target.node:
        case ast.Tuple(elts=[ast.Name() as training, ast.Name() as held_out, _, _]):
            is_split = call.called_name == "train_test_split"
            return [call.beside(training), call.beside(held_out)] if is_split else []
    return []


def _first_layers(flow: Flow) -> list[Fragment]:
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
    training, parts = places[0], _split_parts(places[0])
    if any(each.place < training.place or each.function for each in places[1:]):
        patch.refuse(training, "other inputs are made before the training inputs, or in a function")
    if any(
        ".std(" in each.text
        for each in training.block[training.block.index(training.statement) + 1 :][:1]
    ):
        return None
    if parts:
        places, names = [training, training], [_free_to_scale(patch, each) for each in parts]
    else:
        names = [_variable(patch, each) for each in places]
    rows = names[0] + ("" if parts else _training_rows(patch, training))
    sample = rows if parts or "float" in training.statement.text.lower() else f"{rows}.float()"
    axes = {"all": "", "channel": "(0, 2, 3), keepdim=True", "feature": "(0, 1)"}.get(
        options.word("per"), "0"
    )
    mean, deviation = (patch.new_name(name, training) for name in ("input_mean", "input_std"))
    statistics = f"{mean}, {deviation} = {sample}.mean({axes}), {sample}.std({axes}) + 1e-8\n"
    for at, name in zip(places, names, strict=True):
        code = statistics * (name == names[0]) + f"{name} = ({name} - {mean}) / {deviation}"
        patch.insert("after" if at.target else "before", at, code)
    if rows == names[0] and not places[1:]:
        patch.warn(
            training, "the mean and deviation are those of all these rows, held-out ones too."
        )
    return None


def _variable(patch: Patch, tensor: Fragment) -> str:
    if not tensor.target:
        return patch.named(tensor, "inputs")
    return _free_to_scale(patch, tensor.target)


def _free_to_scale(patch: Patch, variable: Fragment) -> str:
    for read in patch.code.reads(variable):
        whole = (
            read.parent
            if read.parent and read.parent.receiver == read and not read.parent.callee
            else read
        )
        is_shape = isinstance(whole.node, ast.Attribute)
        if not is_shape and whole.parent and isinstance(whole.parent.node, ast.BinOp | ast.Compare):
            patch.refuse(read, "this works with the inputs in their own units")
    return variable.text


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
    if _is_shared(flow, layer):
        return _normalise_the_model(patch, layer, options.whole("features"), axes)
    norm = (
        f"{patch.spell(f'torch.nn.BatchNorm{axes}d', layer)}({size}, affine=False, momentum=None)"
    )
    if containers.containers_of(flow, layer):
        previous = containers.neighbour(flow, layer, "before")
        if not getattr(previous, "short_name", "").startswith("BatchNorm"):
            containers.insert_layers(patch, "before", [layer], norm)
        return None
    calls = containers.callers_of(flow, layer)
    operands = [flow.operand(call) for call in calls]
    if any(each and "input_norm" in each.text for each in operands):
        return None
    if not (layer.target and layer.target.text.startswith("self.")):
        patch.surround(layer, f"{patch.spell('torch.nn.Sequential', layer)}({norm}, ", ")")
        return None
    if not calls or None in operands:
        patch.refuse(layer, "the call of this layer is unresolved")
    patch.insert("before", layer, f"self.input_norm = {norm}")
    for operand in filter(None, operands):
        if name in LINEAR:
            patch.surround(operand, "self.input_norm(", ")")
        else:  # a sequence, whose features are last
            patch.surround(operand, "self.input_norm(", ".mT).mT")

    return None


def _is_shared(flow: Flow, layer: Fragment) -> bool:
    """Whether a loop or a helper makes the other layers with the same code."""
    loop = layer.enclosing(ast.ListComp, ast.GeneratorExp, ast.For)
    is_listed = loop and not layer.target and loop.function == layer.function
    return containers.is_repeated(flow, layer) or bool(is_listed and layer.function)


def _normalise_the_model(patch: Patch, layer: Fragment, size: int | None, axes: int) -> None:
    if not size:
        patch.refuse(layer, "the same code makes the other layers too", "Give --set features=N.")
    norm = (
        f"{patch.spell(f'torch.nn.BatchNorm{axes}d', layer)}({size}, affine=False, momentum=None)"
    )
    outermost = layer
    while held := containers.containers_of(patch.flow, outermost):
        outermost = Fragment.of(held[0]) or patch.refuse(layer, "its model is unresolved")
    if any("affine=False" in each.text for each in patch.code.written_calls):
        return
    if outermost != layer and not containers.indices(
        patch, containers.containers_of(patch.flow, layer)[0]
    ):
        patch.add(outermost, AddArgument(outermost.span, "", norm))
        return
    cls = layer.enclosing(ast.ClassDef)
    methods = [each for each in cls.walk() if each.parent == cls] if cls else []
    forward = next((each for each in methods if getattr(each.node, "name", "") == "forward"), None)
    match forward and forward.node, layer.function and layer.function.node:
        case ast.FunctionDef(args=ast.arguments(args=[_, given])) as method, ast.FunctionDef(
            name="__init__"
        ) as start:
            patch.insert("after", layer.beside(start.body[-1]), f"self.input_norm = {norm}")
            first = layer.beside(method.body[bool(ast.get_docstring(method))])
            patch.insert("before", first, f"{given.arg} = self.input_norm({given.arg})")
        case _:
            patch.refuse(layer, "the same code makes the other layers too")
