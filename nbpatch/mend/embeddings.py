"""The mend for embeddings that start too large."""

from __future__ import annotations

import ast

from nbpatch.analysis.codegen import spell
from nbpatch.edit.edits import RemoveArgument
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch

EMBEDDINGS = ("embedding", "embeddingbag")
_DRAWS = ("randn", "rand")


def is_embedding(flow: Flow, at: Fragment) -> bool:
    return (
        isinstance(at.node, ast.Call)
        and flow.is_construction(at)
        and flow.name_of(at) in EMBEDDINGS
    )


def is_table(flow: Flow, at: Fragment) -> bool:
    """An embedding, or a transformers configuration that says how wide its tables start."""
    return is_embedding(flow, at) or bool(at.argument("initializer_range"))


def all_tables(flow: Flow) -> list[Fragment]:
    return [call for call in flow.code.written_calls if is_table(flow, call)]


def shrink_embedding(patch: Patch, at: Fragment, options: Options) -> None:
    deviation = options.number("std") or 0.02
    if given := at.argument("initializer_range"):
        return _lower(patch, given, deviation)
    if at.called_name == "Parameter":
        at = next((each for each in at.walk() if each.called_name in _DRAWS), at)
    if at.called_name in _DRAWS:
        return _scale_draw(patch, at, deviation)
    if not is_embedding(patch.flow, at):
        return None
    if not (table := _reference(at)):
        return _from_small_weights(patch, at, spell(deviation))
    code = f"{patch.spell('torch.nn.init.normal_', at)}({table}.weight, std={spell(deviation)})"
    own = [
        call
        for call in patch.code.written_calls
        if call.called_name.endswith("_") and f"{table}.weight" in call.text
        if call.enclosing(ast.ClassDef) == at.enclosing(ast.ClassDef)
    ]
    if own:
        numbers = [each.literal for each in own[-1].walk() if isinstance(each.node, ast.Constant)]
        widest = max((each for each in numbers if isinstance(each, int | float)), default=1)
        is_wide = own[-1].called_name in ("normal_", "uniform_") and widest > 2 * deviation
        return patch.replace(own[-1], code) if is_wide else None
    if at.argument("padding_idx", 2):  # its row has to stay 0
        return patch.insert("after", at, f"{table}.weight.data.mul_({spell(deviation)})")
    return patch.insert("after", at, code)


def _lower(patch: Patch, given: Fragment, limit: float) -> None:
    origin = patch.code.assigned(given) or given
    if not isinstance(origin.literal, int | float) or origin.literal > limit:
        patch.replace(given, spell(limit))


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


def _scale_draw(patch: Patch, draw: Fragment, deviation: float) -> None:
    match draw.parent and draw.parent.node:
        case ast.BinOp(left, ast.Mult(), right):
            factor = draw.beside(right if left is draw.node else left)
            return _lower(patch, factor, deviation) if factor.literal else None
        case ast.BinOp():
            return None
    if flag := draw.argument("requires_grad"):  # the product has to be the leaf
        patch.add(draw, RemoveArgument(flag.span))
        return patch.surround(draw, f"({spell(deviation)} * ", f").requires_grad_({flag.text})")
    return patch.surround(draw, f"{spell(deviation)} * ", "")
