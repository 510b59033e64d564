"""Taking layers out of a `Sequential` and putting them in, so that its indices stay true."""

from __future__ import annotations

import ast

from nbpatch.analysis.values import Call, Value
from nbpatch.edit.edits import AddItem, RemoveArgument
from nbpatch.faults.flow import HEADS, Flow, inner_module
from nbpatch.faults.fragment import LOOPS, Fragment
from nbpatch.mend.patch import Patch, Side

_ADDERS = ("append", "add_module")


def _is_made_by(member: Value, construction: Fragment) -> bool:
    return any(inner_module(root).node is construction.node for root in member.alternatives)


def containers_of(flow: Flow, construction: Fragment) -> list[Call]:
    """The `Sequential`s that hold a layer."""
    return [
        container
        for container in flow.code.program.calls("Sequential")
        if any(_is_made_by(each, construction) for each in flow.members(container) or ())
    ]


def is_last(flow: Flow, container: Call, construction: Fragment) -> bool:
    """Whether nothing but dropout and reshaping follows the layer."""
    layers = flow.members(container) or []
    passive = ("Dropout", "Flatten", "Identity", "Unflatten")
    active = [each for each in layers if getattr(each.root, "short_name", "") not in passive]
    return bool(active) and _is_made_by(active[-1], construction)


def callers_of(flow: Flow, construction: Fragment) -> list[Fragment]:
    """The calls that run a module, or the library's model whose head it is."""
    calls = []
    for call in flow.code.program.trace.calls:
        module = call.receiver if call.short_name == "forward" and call.receiver else call.callee
        heads = (
            root.store.get(name)
            for root in module.alternatives
            if isinstance(root, Call) and root.name.startswith(("torchvision.", "timm."))
            for name in HEADS
        )
        if any(_is_made_by(each, construction) for each in (module, *filter(None, heads))):
            calls.append(Fragment.of(call))
    found = [each for each in calls if each and isinstance(each.node, ast.Call)]
    target = construction.target
    if target and target.text.startswith("self."):
        cls = construction.enclosing(ast.ClassDef)
        found += [
            call
            for call in flow.code.written_calls
            if call.callee
            and call.callee.text == target.text
            and call.enclosing(ast.ClassDef) == cls
        ]
    return flow.code.with_lookalikes(found)


def slot_of(flow: Flow, container: Call, construction: Fragment) -> tuple[int, Fragment]:
    """The last index of a layer in its container, and the expression that puts it there."""
    layers = flow.members(container) or []
    index = max(at for at, each in enumerate(layers) if _is_made_by(each, construction))
    return index, Fragment.of(layers[index]) or construction


def is_repeated(flow: Flow, construction: Fragment) -> bool:
    """Whether one piece of code puts a layer in several places of a model, or of several."""
    loop = construction.enclosing(*LOOPS, ast.ListComp, ast.GeneratorExp)
    containers = containers_of(flow, construction)
    is_in_list_loop = loop and any(
        (made := Fragment.of(each)) and not loop.holds(made) for each in containers
    )
    nested = [
        each for each in containers if (made := Fragment.of(each)) and containers_of(flow, made)
    ]
    return bool(is_in_list_loop or nested[1:])


def is_set_apart(flow: Flow, activation: Fragment) -> bool:
    """Whether the loop or helper that makes it is kept from the last layer by a `[:-1]`."""
    loop, function = activation.enclosing(ast.For), activation.function
    for cut in flow.code.fragments:
        match cut.node:
            case ast.Subscript(slice=ast.Slice(lower=None, upper=ast.UnaryOp())) if cut.receiver:
                is_built = loop and cut.parent and isinstance(cut.parent.node, ast.Starred)
                if loop and (
                    cut.parent == loop
                    or (is_built and cut.function == function and cut.unit is loop.unit)
                ):
                    return True
                if function and flow.code.entered.get(cut.receiver) == function:
                    return True
    return False


def remove_layer(patch: Patch, construction: Fragment) -> None:
    flow = patch.flow
    container = containers_of(flow, construction)[-1]
    if is_repeated(flow, construction):
        return _cut_the_last(patch, container, construction)
    index, slot = slot_of(flow, container, construction)
    parent = slot.parent
    assert parent
    moved = [each for each in indices(patch, container) if not _is_below(each, index)]
    if moved or len(flow.members(container) or ()) == 1:
        return patch.replace(slot, f"{patch.spell('torch.nn.Identity', slot)}()")
    if parent.called_name in _ADDERS and parent.parent == parent.statement:
        return patch.remove(parent)
    if isinstance(parent.node, ast.Tuple) and isinstance(parent.node.elts[0], ast.Constant):
        return patch.add(parent, RemoveArgument(parent.span))  # a row of an OrderedDict
    if isinstance(parent.node, ast.Call | ast.List | ast.Tuple | ast.Dict):
        return patch.add(slot, RemoveArgument(slot.span))
    return patch.replace(slot, f"{patch.spell('torch.nn.Identity', slot)}()")


def _cut_the_last(patch: Patch, container: Call, construction: Fragment) -> None:
    """The same code makes the hidden layers' activations, which have to stay."""
    flow, made = patch.flow, Fragment.of(container)
    assert made
    index, _ = slot_of(flow, container, construction)
    extra = len(flow.members(container) or ()) - index
    outer = [each for each in containers_of(flow, made) if is_last(flow, each, made)]
    if outer and not is_repeated(flow, made):
        return patch.surround(slot_of(flow, outer[-1], made)[1], "", f"[:-{extra}]")
    if outer and (slot := slot_of(flow, outer[-1], made)[1]) != made:
        return patch.surround(slot, "", f"[:-{extra}]")
    if indices(patch, container) or not (listed := _unpacked(made)):
        patch.refuse(construction, "the same code makes the hidden layers' activations too")
    return patch.surround(listed, "", f"[:-{extra}]")


def _unpacked(container: Fragment) -> Fragment | None:
    """The `layers` of `Sequential(*layers)`."""
    match container.node:
        case ast.Call(args=[*_, ast.Starred(value=listed)]) if not isinstance(
            listed, ast.GeneratorExp
        ):
            return container.beside(listed)
    return None


def neighbour(flow: Flow, construction: Fragment, side: Side) -> Value | None:
    """The layer that comes next to this one in its container."""
    container = containers_of(flow, construction)[-1]
    layers = flow.members(container) or []
    index = min(at for at, each in enumerate(layers) if _is_made_by(each, construction))
    index += 1 if side == "after" else -1
    return layers[index].root if 0 <= index < len(layers) else None


def insert_layers(patch: Patch, side: Side, layers: list[Fragment], code: str) -> None:
    """Put a new layer beside each of these constructions."""
    added: dict[Fragment | None, tuple[Call, list[int]]] = {}
    for construction in layers:
        container = containers_of(patch.flow, construction)[-1]
        index, slot = slot_of(patch.flow, container, construction)
        _insert(patch, side, container, slot, code)
        positions = added.setdefault(Fragment.of(container), (container, []))[1]
        positions.append(index + (side == "after"))
    for container, positions in added.values():
        _renumber(patch, container, positions)


def _insert(patch: Patch, side: Side, container: Call, slot: Fragment, code: str) -> None:
    parent, made = slot.parent, Fragment.of(container)
    assert parent and made
    is_looped = is_repeated(patch.flow, slot)
    if is_looped and (side == "before" or indices(patch, container)):
        patch.refuse(slot, "a loop makes this layer, and others with it")
    # The loop makes the output layer too, and that one gets no activation.
    ends = (
        is_looped and is_last(patch.flow, container, slot) and not containers_of(patch.flow, made)
    )
    listed = _unpacked(made)
    if ends and not listed:
        patch.refuse(slot, "the same code makes the output layer too")
    label = patch.new_name("added", slot) if parent.called_name == "add_module" else ""
    if isinstance(parent.node, ast.ListComp | ast.GeneratorExp):
        name = patch.new_name("layer", slot)
        clauses = "".join(ast.unparse(each) for each in parent.node.generators)
        pairs = f"[{name}{clauses} for {name} in ({slot.text}, {code})]"
        return patch.replace(parent, pairs + "[:-1]" * ends)
    if parent.called_name in _ADDERS and parent.callee and parent.parent == parent.statement:
        arguments = f'"{label}", {code}' if label else code
        if label and is_looped:
            patch.refuse(slot, "each layer that this loop adds needs a name of its own")
        patch.insert(side, parent, f"{parent.callee.text}({arguments})")
    elif isinstance(parent.node, ast.Tuple) and isinstance(parent.node.elts[0], ast.Constant):
        kind = code.partition("(")[0].rpartition(".")[2].lower()
        row = f'("{parent.node.elts[0].value!s}_{kind}", {code})'
        patch.add(parent, AddItem(parent.span, side, row))
    elif slot.node in getattr(parent.node, "args", getattr(parent.node, "elts", ())):
        patch.add(slot, AddItem(slot.span, side, code))
    else:
        pair = ("", f", {code})") if side == "after" else (f"{code}, ", ")")
        patch.surround(slot, f"{patch.spell('torch.nn.Sequential', slot)}({pair[0]}", pair[1])
    if ends and listed:
        patch.surround(listed, "", "[:-1]")
    return None


def _renumber(patch: Patch, container: Call, positions: list[int]) -> None:
    size = len(patch.flow.members(container) or ())
    loads = patch.flow.code.program.calls("load_state_dict")
    if loads and min(positions) < size and (at := Fragment.of(loads[0])):
        patch.warn(
            at,
            "the new layer renumbers those after it, so weights that were saved before "
            "this patch will not load.",
        )
    for index in indices(patch, container):
        number = index.literal
        if not isinstance(number, int):
            patch.refuse(index, "this index into the model would point at another layer")
        old = number % size if size else number
        shift = (
            sum(at <= old for at in positions)
            if number >= 0
            else -sum(at > old for at in positions)
        )
        if shift:
            patch.replace(index, str(number + shift))


def _is_below(index: Fragment, limit: int) -> bool:
    number = index.literal
    return isinstance(number, int) and 0 <= number < limit


def indices(patch: Patch, container: Call) -> list[Fragment]:
    """The indices, and the ends of slices, with which the code picks this container's layers."""
    names = {
        target.text.rpartition(".")[2]
        for moment, value in patch.code.program.trace.assignments
        if value.root is container
        and (written := Fragment.of(value))
        and (target := written.target)
    }
    found = []
    for each in patch.code.fragments:
        owner = each.receiver if isinstance(each.node, ast.Subscript) else None
        if (
            owner
            and isinstance(each.node, ast.Subscript)
            and owner.text.rpartition(".")[2] in names
        ):
            index = each.node.slice
            parts = [index.lower, index.upper] if isinstance(index, ast.Slice) else [index]
            found += [each.beside(part) for part in parts if part]
    return found
