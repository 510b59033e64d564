"""The mend for attention that sees the later positions."""

from __future__ import annotations

import ast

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
_ENCODERS = tuple(f"transformers.{name}" for name in ("Bert", "Roberta", "XLMRoberta", "Electra"))
_BOOLEAN = ("Eq", "NotEq", "Gt", "Lt", "Invert", "bool", "ne", "eq", "gt")


def is_attention(flow: Flow, call: Fragment) -> bool:
    if not isinstance(call.node, ast.Call) or flow.is_construction(call):
        return False
    name = flow.name_of(call)
    return (
        _is_encoders_config(flow, call)
        or name == FUSED
        or name in LAYERS
        or (name == "softmax" and _weighs_values(flow, call))
    )


def _is_encoders_config(flow: Flow, call: Fragment) -> bool:
    """transformers' encoders attend both ways, also under a causal head, unless they are told."""
    is_encoder = (
        flow.code.dotted(call.callee).startswith(_ENCODERS) and "Config" in call.called_name
    )
    heads = ("LMHeadModel", "ForCausalLM")
    return is_encoder and any(each.called_name.endswith(heads) for each in flow.code.written_calls)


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
    if _is_encoders_config(patch.flow, at):
        return patch.set_argument(at, "is_decoder", None, "True")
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
