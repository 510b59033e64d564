"""Mends for attention: a mask that hides the future, and one that leaves no row empty."""

from __future__ import annotations

import ast
import math
import re

from nbpatch.analysis.values import as_call
from nbpatch.faults.flow import COPIES, RESHAPES, Flow, canonical
from nbpatch.faults.fragment import Fragment
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch

FUSED = "scaleddotproductattention"
# For each layer: the sequence that attends, and its mask, each by keyword and position.
LAYERS = {
    "multiheadattention": (("query", 0), ("attn_mask", 5)),
    "transformerencoder": (("src", 0), ("mask", 1)),
    "transformerencoderlayer": (("src", 0), ("src_mask", 1)),
    "transformerdecoder": (("tgt", 0), ("tgt_mask", 2)),
    "transformerdecoderlayer": (("tgt", 0), ("tgt_mask", 2)),
    "transformer": (("tgt", 1), ("tgt_mask", 3)),
}
_PADDING_MASKS = ("key_padding_mask", "src_key_padding_mask", "tgt_key_padding_mask")
_BOOLEAN = ("Eq", "NotEq", "Gt", "Lt", "Invert", "bool", "ne", "eq", "gt")
_MINUS_INFINITY = re.compile(
    r"""(?i)float\(["']-inf\w*["']\)|-float\(["']inf\w*["']\)|-(\w+\.)?inf"""
)


def is_attention(flow: Flow, call: Fragment) -> bool:
    if not isinstance(call.node, ast.Call) or flow.is_construction(call):
        return False
    name = flow.name_of(call)
    return name == FUSED or name in LAYERS or (name == "softmax" and _weighs_values(flow, call))


def attentions(flow: Flow) -> list[Fragment]:
    return [call for call in flow.code.written_calls if is_attention(flow, call)]


def may_attend(flow: Flow, call: Fragment) -> bool:
    """A layer that a loop picks from a list has no name that can be told here."""
    return isinstance(call.node, ast.Call) and not flow.is_construction(call)


def _weighs_values(flow: Flow, softmax: Fragment) -> bool:
    """Whether a softmax stands in a function that multiplies matrices twice."""
    parts = list((softmax.function or softmax.statement).walk())
    products = [
        each
        for each in parts
        if isinstance(getattr(each.node, "op", None), ast.MatMult)
        or each.called_name in ("matmul", "bmm", "einsum")
    ]
    return len(products) > 1


def add_causal_mask(patch: Patch, at: Fragment, options: Options) -> None:
    name = patch.flow.name_of(at)
    name = name if name in (FUSED, "softmax", *LAYERS) else canonical(options.word("layer"))
    if name == FUSED:
        return _mask_fused(patch, at)
    if name in LAYERS:
        return _mask_layer(patch, at, name, options.whole("time_dim"))
    scores = patch.flow.operand(at)
    if name != "softmax" or not scores:
        patch.refuse(at, "this is no attention that takes a mask")
    earlier = patch.code.assigned(scores)
    if earlier and earlier.called_name == "masked_fill" and "ones_like" in earlier.text:
        return None
    held = patch.named(scores, "scores")
    ones = f"{patch.spell('torch.ones_like', at)}({held}, dtype={patch.spell('torch.bool', at)})"
    return patch.insert("before", at, f'{held} = {held}.masked_fill({ones}.triu(1), float("-inf"))')


def _mask_fused(patch: Patch, at: Fragment) -> None:
    given, query = at.argument("attn_mask", 3), at.argument("query", 0)
    if not given or given.text == "None":
        return patch.set_argument(at, "is_causal", 5, "True")
    if isinstance(given.node, ast.BinOp) and given.text.endswith("& ~future"):
        return None
    flow = patch.flow
    masks = [call.argument("attn_mask", 3) for call in patch.code.traced(at)]
    made = [each for mask in masks for each in flow.past(flow.makers(mask), RESHAPES | COPIES)]
    if not (query and made and all(each.name in _BOOLEAN for each in made)):
        patch.refuse(
            given, "this mask would have to be joined with a causal one, and its type is unresolved"
        )
    return patch.surround(given, "", f" & ~{_future(patch, query, -2)}")


def _mask_layer(patch: Patch, at: Fragment, name: str, axis: int | None) -> None:
    (sequence_name, sequence_position), (keyword, position) = LAYERS[name]
    sequence, given = at.argument(sequence_name, sequence_position), at.argument(keyword, position)
    if not sequence:
        patch.refuse(at, f"this call does not spell out its {sequence_name}")
    earlier = given and patch.code.assigned(given)
    if earlier and earlier.text.endswith(".triu(1)") and "bool" in earlier.text:
        return
    if given and given.text != "None":
        patch.warn(given, f"`{given.text}` is replaced by a mask that hides the later positions.")
    future = _future(patch, sequence, _time_axis(patch, at) if axis is None else axis)
    patch.set_argument(at, keyword, position, future)


def _future(patch: Patch, sequence: Fragment, axis: int) -> str:
    """A variable that is True above the diagonal."""
    held = patch.named(sequence, "hidden")
    length, future = patch.new_name("length", sequence), patch.new_name("future", sequence)
    ones, boolean = patch.spell("torch.ones", sequence), patch.spell("torch.bool", sequence)
    patch.insert(
        "before",
        sequence,
        f"{length} = {held}.size({axis})\n"
        f"{future} = {ones}({length}, {length}, dtype={boolean}, device={held}.device).triu(1)",
    )
    return future


def _time_axis(patch: Patch, at: Fragment) -> int:
    layers = [as_call(call.callee) for call in patch.code.traced(at)]
    layer = layers[0] if layers else None
    if layer and layer.short_name in ("TransformerEncoder", "TransformerDecoder"):
        layer = as_call(next(iter(layer.arguments), None))
    first = layer.argument_or("batch_first", None, False).known if layer else None
    if not isinstance(first, bool):
        patch.refuse(at, "cannot tell which axis is the sequence", "Give it with --set time_dim=N.")
    return int(first)


def infinite_fills(flow: Flow, at: Fragment) -> list[Fragment]:
    """The arguments of a call, or the value of `scores[mask] = ...`, that come to -inf."""
    statement = at.statement.node
    if isinstance(statement, ast.Assign) and at.node in statement.targets:
        given = [at.beside(statement.value)] if isinstance(at.node, ast.Subscript) else []
    elif isinstance(at.node, ast.Call) and not _MINUS_INFINITY.fullmatch(at.text):
        is_fill = re.match(r"masked_fill|where|full|fill_|new_full", at.called_name)
        given = (
            [at.beside(each) for each in (*at.node.args, *(k.value for k in at.node.keywords))]
            if is_fill
            else []
        )
    else:
        given = []
    return [each for each in given if _is_infinite(flow, each)]


def _is_infinite(flow: Flow, value: Fragment) -> bool:
    number = value.literal
    if isinstance(number, float | int):
        return number == -math.inf or (number < -65504 and _uses_half(flow))
    earlier = flow.code.assigned(value)
    return bool(_MINUS_INFINITY.fullmatch(value.text) or (earlier and _is_infinite(flow, earlier)))


def _uses_half(flow: Flow) -> bool:
    return any(
        re.search(r"\.half\(|\bfloat16|fp16|autocast|16-", u.source) for u in flow.code.units
    )


def can_empty_a_row(flow: Flow, at: Fragment) -> bool:
    return bool(infinite_fills(flow, at)) or any(at.argument(name) for name in _PADDING_MASKS)


def fill_finitely(patch: Patch, at: Fragment, options: Options) -> None:
    """A row that is masked throughout then attends evenly, where it gave NaN."""
    for fill in infinite_fills(patch.flow, at):
        scores = at.receiver if at.called_name.startswith("masked_fill") else None
        if scores and isinstance(scores.node, ast.Name) and patch.flow.is_method(at):
            patch.replace(fill, f"{patch.spell('torch.finfo', at)}({scores.text}.dtype).min")
        else:
            patch.replace(fill, "-1e4" if _uses_half(patch.flow) else "-1e9")
    for mask in filter(None, map(at.argument, _PADDING_MASKS)):
        if not mask.text.endswith("keepdim=True)") and mask.text != "None":
            patch.surround(mask, "", f" & ~{mask.atom}.all(-1, keepdim=True)")
