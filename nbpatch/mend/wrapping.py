"""Take one operation out of a tensor's way, or put one in: a call, a method or a layer."""

from __future__ import annotations

import ast
import copy
import re
import textwrap
from collections.abc import Sequence

from nbpatch.edit.edits import ReplaceStatements
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.layers import LINEAR
from nbpatch.faults.losses import as_loss
from nbpatch.faults.predictions import last_operations
from nbpatch.mend import containers
from nbpatch.mend.audience import Audience, Follower
from nbpatch.mend.patch import Patch
from nbpatch.mend.probabilities import audience_of, give_back

CUTS = ("detach", "data", "item", "numpy", "cpu", "tensor", "variable", "fromnumpy")
SQUASHES = ("softmax", "sigmoid")


def operation_name(flow: Flow, at: Fragment) -> str:
    if isinstance(at.node, ast.Attribute):
        return at.node.attr if at.parent and at.parent.callee != at else ""
    return flow.name_of(at) if isinstance(at.node, ast.Call) else ""


def is_layer(flow: Flow, at: Fragment) -> bool:
    """Whether it makes or runs a layer with weights, and not just any call."""
    is_turn = at.callee is not None and loop_over_layers(at) is not None
    return flow.name_of(at) in LINEAR or (is_turn and not flow.code.dotted(at.callee))


def feeds_no_layer(flow: Flow, at: Fragment) -> bool:
    """A hidden layer's activation is not what a line's number means: it may share the line."""
    if operation_name(flow, at) in CUTS:
        return not at.parent or operation_name(flow, at.parent) not in CUTS
    if held := containers.containers_of(flow, at):
        return containers.is_last(flow, held[-1], at)
    return not any(flow.name_of(each) in LINEAR for each in at.ancestors() if each.callee)


def unwrap_all(patch: Patch, places: list[Fragment]) -> None:
    """A layer whose calls are all among the places goes with them, once nothing else uses it."""
    flow = patch.flow
    for at in places:
        is_loose = flow.is_construction(at) and at.target and not containers.containers_of(flow, at)
        if not (is_loose and places[1:] and set(containers.callers_of(flow, at)) <= set(places)):
            unwrap(patch, at, places)


def unwrap(patch: Patch, at: Fragment, going: Sequence[Fragment] = ()) -> None:
    """Readers that count on a softmax's or a sigmoid's probabilities keep getting them."""
    flow, name = patch.flow, operation_name(patch.flow, at)
    if name == "nograd":
        return _leave_block(patch, at)
    if name not in CUTS and containers.is_set_apart(flow, at):
        return None
    is_held = flow.is_construction(at) and bool(containers.containers_of(flow, at))
    if flow.is_construction(at) and not is_held and name != "variable":
        calls = containers.callers_of(flow, at)
        if len(calls) != 1:
            patch.refuse(at, "this layer is not called in exactly one place", "Name the call.")
        return unwrap(patch, calls[0])
    audience = audience_of(patch, at) if name in SQUASHES else Audience()
    restore = ".sigmoid()" if name == "sigmoid" else ".softmax(dim={})"
    if is_held:
        containers.remove_layer(patch, at)
    elif _bypass(patch, at, audience):
        return None
    elif name not in CUTS and (loop := loop_over_layers(at)) and ends_the_model(flow, at):
        split_last_turn(patch, loop, without=at)
    else:
        _take_out(patch, at, name)
        _remove_if_idle(patch, at, going)
    return give_back(patch, at, audience, restore)


def _operand(patch: Patch, at: Fragment) -> Fragment:
    is_attribute = isinstance(at.node, ast.Attribute)
    operand = at.receiver if is_attribute else patch.flow.operand(at) or at.argument("data")
    if not operand:
        patch.refuse(at, "this has no tensor to pass on")
    return operand


def _take_out(patch: Patch, at: Fragment, name: str) -> None:
    inner = _operand(patch, at)
    while name in CUTS and operation_name(patch.flow, inner) in CUTS:
        inner = _operand(patch, inner)
    if at.target and at.target.text == inner.text and at.parent == at.statement:
        patch.remove(at)
    else:
        patch.replace(at, inner.source)
        if name in SQUASHES and at.target and "prob" in at.target.text.lower():
            patch.warn(at, f"{at.target.text} now holds logits, and can be renamed.")


def _remove_if_idle(patch: Patch, call: Fragment, going: Sequence[Fragment] = ()) -> None:
    """`self.softmax = nn.Softmax()` goes with its last call."""
    made = patch.flow.construction(call) if isinstance(call.node, ast.Call) else None
    target = made.target if made else None
    if made and target and made.parent == made.statement:
        word = target.text.rpartition(".")[2]
        cls = made.enclosing(ast.ClassDef)
        uses = [
            each
            for each in patch.code.fragments
            if getattr(each.node, "attr", getattr(each.node, "id", "")) == word
            if each not in (target, *(gone.callee for gone in (call, *going)))
            and not patch.code.dotted(each)
            if not each.text.startswith("self.") or each.enclosing(ast.ClassDef) == cls
        ]
        if not uses:
            patch.remove(made)


def _bypass(patch: Patch, at: Fragment, audience: Audience) -> bool:
    """After `probs = softmax(logits)`, the loss is given `logits`, and `probs` stays true."""
    target, inner = at.target, patch.flow.operand(at)
    if not (audience.raw and target and inner and isinstance(inner.node, ast.Name)):
        return False
    if not isinstance(target.node, ast.Name) or target.text == inner.text:
        return False
    reads = patch.code.reads(target)
    follower = Follower(patch.flow)
    audiences = {read: follower.of(read) for read in reads}
    to_loss = [read for read in reads if audiences[read].raw]
    still_logits = set(patch.code.reads(inner))
    rebound = [
        each
        for each in patch.code.mentions(inner.text)
        if each.function == at.function and each not in still_logits and each.unit is at.unit
        if at.place < each.place <= max(read.place for read in to_loss)
    ]
    if rebound or any(audiences[read].readings or read.unit is not at.unit for read in to_loss):
        return False
    for read in to_loss:
        patch.replace(read, inner.text)
    if to_loss == reads and at.parent == at.statement:
        patch.remove(at)
        _remove_if_idle(patch, at)
    return True


def _leave_block(patch: Patch, manager: Fragment) -> None:
    block = manager.statement
    if not isinstance(block.node, ast.With) or block.node.items[1:]:
        patch.refuse(manager, "this is not the only context manager of a `with`")
    lines = block.unit.lines[manager.span.end_line : block.span.end_line]
    code = textwrap.dedent("\n".join(lines)) or block.beside(block.node.body[0]).source
    patch.add(block, ReplaceStatements(block.span, code))


def ends_the_model(flow: Flow, call: Fragment) -> bool:
    losses = filter(None, map(as_loss, flow.code.program.trace.calls))
    last = [each for loss in losses for each in last_operations(flow, loss)]
    return call in [
        each.fragment for each in flow.past(last, frozenset({"logsoftmax", "softmax"})) + last
    ]


def loop_over_layers(call: Fragment) -> Fragment | None:
    """The `for layer in self.layers` that feeds each layer's result to the next."""
    loop, target = call.enclosing(ast.For), call.statement.node
    if not (loop and isinstance(loop.node, ast.For) and isinstance(target, ast.Assign)):
        return None
    turn = ast.unparse(loop.node.target)
    runs_layers = any(each.callee and each.callee.text == turn for each in loop.walk())
    return loop if runs_layers and loop.function == call.function else None


def split_last_turn(patch: Patch, loop: Fragment, without: Fragment | None = None) -> None:
    """Run the last layer after the loop, where it gets no activation."""
    assert isinstance(loop.node, ast.For)
    listed, turn = loop.beside(loop.node.iter), ast.unparse(loop.node.target)
    if not isinstance(listed.node, ast.Name | ast.Attribute):
        patch.refuse(loop, "this loop treats the output layer like the hidden ones")
    inner = _operand(patch, without).node if without else None
    last = ast.parse(f"{listed.text}[-1]", mode="eval").body

    def rebuilt(node: ast.AST) -> ast.AST:
        if without and inner and node is without.node:
            return rebuilt(inner)
        if isinstance(node, ast.Name) and node.id == turn:
            return last
        twin = copy.copy(node)
        for name, held in ast.iter_fields(node):
            if isinstance(held, list):
                setattr(twin, name, [rebuilt(e) if isinstance(e, ast.AST) else e for e in held])
            elif isinstance(held, ast.AST):
                setattr(twin, name, rebuilt(held))
        return twin

    lines = [ast.unparse(rebuilt(statement)) for statement in loop.node.body]
    kept = [line for line in lines if len(set(line.split(" = "))) > 1 or " = " not in line]
    patch.surround(listed, "", "[:-1]")
    patch.insert("after", loop, "\n".join(kept))


def wrap(patch: Patch, places: list[Fragment], code: str, layer: str) -> None:
    """`code` holds `$value` once. `layer` takes its place after a layer of a `Sequential`."""
    flow, held = patch.flow, []
    for at in places:
        if flow.is_construction(at) and containers.containers_of(flow, at):
            if not layer:
                patch.refuse(at, "this is a layer of a Sequential, and the step names no `layer`")
            following = Fragment.of(containers.neighbour(flow, at, "after"))
            if not following or following.called_name != layer.partition("(")[0].rpartition(".")[2]:
                held.append(at)
            continue
        for call in containers.callers_of(flow, at) if flow.is_construction(at) else [at]:
            before, _, after = through_imports(patch, code, call).partition("$value")
            if not any(each.text == f"{before}{call.text}{after}" for each in call.ancestors()):
                patch.surround(call, before, after)
                if (loop := loop_over_layers(call)) and ends_the_model(flow, call):
                    split_last_turn(patch, loop)
    if held:
        containers.insert_layers(patch, "after", held, through_imports(patch, layer, held[0]))


def through_imports(patch: Patch, code: str, at: Fragment) -> str:
    """Code whose `torch.nn.ReLU` is written as the notebook imports it."""
    return re.sub(r"(?<![\w.\"'$])torch(\.\w+)+", lambda name: patch.spell(name[0], at), code)
