"""How many items a tensor, data set or loader holds, where the code leaves no doubt."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping

from nbpatch.analysis.numeric import compute, unknown_leaves
from nbpatch.analysis.values import Call, Op, Table, Value, as_op
from nbpatch.training.data import Loader
from nbpatch.training.known.datasets import EXAMPLES

ELEMENTWISE = ("randn_like", "rand_like", "clone", "long", "abs", "sin", "cos", "tanh", "relu")
FILLED = ("randn", "rand", "zeros", "ones", "empty", "full")


class Sizes:
    def __init__(self, loaders: Mapping[Value, Loader]) -> None:
        self.loaders = loaders
        self.told: dict[Hashable, int] = {}  # counts that a framework works out, by signature

    def number(self, value: Value | None) -> int | float | None:
        """Work a formula out, with the lengths that can be told."""
        if value is None:
            return None
        given: dict[Value, int] = {}
        for key, group in unknown_leaves([value]).items():
            if size := self.of(measured_by(group[0])) or self.told.get(key):
                given |= dict.fromkeys(group, size)
        result = compute(value, given)
        return result if isinstance(result, int | float) else None

    def of(self, value: Value | None) -> int | None:
        root = value.root if value else None
        size: float | None = None
        if root and root in self.loaders:
            size = self._batches(self.loaders[root])
        elif isinstance(root, Table):
            size = self.of(root.mirrors) if root.open else len(root.store.current)
        elif isinstance(root, Op):
            size = self._of_operation(root)
        elif isinstance(root, Call):
            size = self._of_call(root)
        return int(size) if size else None

    def _batches(self, loader: Loader) -> float | None:
        if not loader.is_plain:
            return None
        items, batch = self.number(loader.size) or self.of(loader.dataset), loader.batch_size.number
        if not (items and batch):
            return None
        return items // batch if loader.drops_last else math.ceil(items / batch)

    def _of_operation(self, op: Op) -> float | None:
        if op.name == "range":
            start, stop, stride = map(self.number, op.operands)
            if start is None or stop is None or not stride:
                return None
            return max(0, math.ceil((stop - start) / stride))
        if op.name == "list":
            return self.of(op.operands[0])
        sizes = [self.of(operand) for operand in op.operands if operand.number is None]
        if op.name in ("Add", "Sub", "Mult", "Div", "zip"):
            are_tensors = op.is_data
            return sizes[0] if len(set(sizes)) == 1 and (are_tensors or op.name == "zip") else None
        if op.name == "item" and sizes[0] and (part := as_op(op.operands[1], "slice")):
            start, stop, stride = (self.number(bound) for bound in part.operands)
            untold = any(
                each.known is not None and self.number(each) is None for each in part.operands
            )
            if not (untold or stride):
                return len(range(sizes[0])[int(start or 0) : None if stop is None else int(stop)])
        return None

    def _of_call(self, call: Call) -> float | None:
        name = call.short_name
        if name == "TensorDataset":
            return next(filter(None, map(self.of, call.args)), None)
        if name in ELEMENTWISE or (name == "argmax" and _along_columns(call)):
            return self.of(call.receiver or next(iter(call.args), None))
        if name == "Subset":
            return self.of(call.argument("indices", 1))
        if call.name.startswith("torchvision.") and name in EXAMPLES:
            train = call.argument_or("train", 1, True).known
            return EXAMPLES[name][not train] if isinstance(train, bool) else None
        if call.name == f"torch.{name}" and name in (*FILLED, "randint") and call.args:
            shape = call.keywords.get("size") or call.args[-1 if name == "randint" else 0]
            listed = shape.root.values() if isinstance(shape.root, Table) else [shape]
            return self.number(listed[0]) if listed else None
        return None


def measured_by(value: Value) -> Value | None:
    """The `x` of `len(x)` or of `x.shape[0]`."""
    if length := as_op(value, "len"):
        return length.operands[0]
    entry = as_op(value, "item")
    shape = as_op(entry.operands[0], "attr") if entry and entry.operands[1].known == 0 else None
    return shape.operands[0] if shape and shape.operands[1].known == "shape" else None


def _along_columns(call: Call) -> bool:
    axis = call.argument("dim", 0 if call.receiver else 1)
    return bool(axis and axis.number == 1)
