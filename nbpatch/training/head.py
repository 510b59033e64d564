"""Which part of a model is its head: the layer that makes the output."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nbpatch.analysis.values import Call, Instance, Value

MAKES_OUTPUT = re.compile(r"Linear|Conv|Sequential")
HAS_WEIGHTS = re.compile(r"Linear|Conv|Sequential|Embed|LSTM|GRU|RNN|Transformer|Attention|List")
HAS_TASK_HEAD = re.compile(r"For\w*(Classification|QuestionAnswering|MultipleChoice)\b")


def head_path(model: Value, time: int) -> list[str] | None:
    """The attributes and indices that lead from the model to its head."""
    root = _plain(model)
    if isinstance(root, Call) and root.short_name != "Sequential":
        fitted = [str(key) for key, part in root.store.items(time) if _makes_output(part)]
        return fitted if len(fitted) == 1 else None
    layers = [(key, part) for key, part in _layers(root, time) if _has_weights(part)]
    if len({key for key, _ in layers}) == 1:
        inner = head_path(layers[0][1], time)
        return inner and [layers[0][0], *inner]
    return [layers[-1][0]] if layers and _makes_output(layers[-1][1]) else None


def _plain(part: Value) -> Value:
    """The library's module behind a reparametrisation, or behind a subclass that only fills it."""
    root = part.root
    if isinstance(root, Call) and root.name.startswith("torch.nn.utils.") and root.args:
        return _plain(root.args[0])
    if isinstance(root, Instance) and root.cls and root.base and root.inherits("Sequential"):
        is_only_filled = not (root.cls.find("forward") or root.store.current)
        return root.base if is_only_filled else root
    return root


def has_task_head(model: Value) -> bool:
    """Whether it is a transformers model, whose head is whatever is not in its `base_model`."""
    return isinstance(model.root, Call) and bool(HAS_TASK_HEAD.search(model.root.name))


def _layers(root: Value, time: int) -> Iterator[tuple[str, Value]]:
    """A module's parts, in the order that its forward pass calls them."""
    if isinstance(root, Call) and not root.open:
        yield from ((str(index), part) for index, part in enumerate(root.args))
    elif isinstance(root, Instance) and root.cls:
        method = root.cls.find("forward") or root.cls.find("training_step")
        nodes = ast.walk(method.root.node) if method and method.root.node else ()
        used: dict[ast.Attribute, tuple[int, int]] = {}
        for node in nodes:
            part = node.func if isinstance(node, ast.Call) else node
            if isinstance(part, ast.Attribute) and getattr(part.value, "id", "") == "self":
                assert isinstance(node, ast.expr)
                used.setdefault(part, (node.end_lineno or 0, node.end_col_offset or 0))
        for attribute in sorted(used, key=used.__getitem__):
            if held := root.store.get(attribute.attr, time):
                yield attribute.attr, held


def _has_weights(part: Value) -> bool:
    root = _plain(part)
    if isinstance(root, Call) and root.name.startswith("torch."):
        return bool(HAS_WEIGHTS.search(root.short_name))
    return isinstance(root, Call) or (isinstance(root, Instance) and root.inherits("Module"))


def _makes_output(part: Value) -> bool:
    root = _plain(part)
    if isinstance(root, Call):
        return root.name.startswith("torch.") and bool(MAKES_OUTPUT.search(root.short_name))
    return isinstance(root, Instance) and root.inherits("Module")
