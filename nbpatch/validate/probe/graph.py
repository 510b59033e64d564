"""What the autograd graph shows of a loss: what it trains, and in which number formats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

_PRODUCTS = ("Mm", "Addmm", "Bmm", "Convolution", "Linear", "CudnnRnn", "MkldnnRnn")


@dataclass
class GraphSurvey:
    """`classes` are those of its one cross-entropy, and `formats` those of its matrix products."""

    parameters: list[nn.Parameter] = field(default_factory=list)
    classes: int | None = None
    formats: set[str] = field(default_factory=set)


def survey_graph(losses: Sequence[Tensor]) -> GraphSurvey:
    nodes: list[Any] = [loss.grad_fn for loss in losses if loss.grad_fn is not None]
    seen, found, classes = set(nodes), GraphSurvey(), []
    formats: set[Any] = set()
    while nodes:
        node = nodes.pop()
        kind = type(node).__name__
        if kind == "AccumulateGrad":
            if isinstance(node.variable, nn.Parameter):
                found.parameters.append(node.variable)
        elif kind.startswith(_PRODUCTS):
            formats.update(getattr(out, "dtype", None) for out in node._input_metadata[:1])
        elif kind.startswith("BinaryCrossEntropy"):
            classes.append(2)
        elif kind.startswith("NllLoss"):
            classes.append(classes_of(node))
        elif kind == "CompiledFunctionBackward":  # one node, which shows only what it saved
            saved = (getattr(raw, "data", None) for raw in node._raw_saved_tensors)
            formats.update(t.dtype for t in saved if isinstance(t, Tensor) and t.dim() > 1)
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                nodes.append(following)
    found.classes = classes[0] or None if len(classes) == 1 else None
    found.formats = {str(f).removeprefix("torch.") for f in formats if f and f.is_floating_point}
    return found


def input_shape(node: Any) -> Sequence[int]:
    """The saved input would tell too, but unpacking it makes a checkpointed model run again."""
    before, output = node.next_functions[0]
    shapes = getattr(before, "_input_metadata", ())
    return tuple(shapes[output].shape) if shapes else ()


def classes_of(nll_loss: Any) -> int:
    shape = input_shape(nll_loss)
    return int(shape[:2][-1]) if shape else 0
