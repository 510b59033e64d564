"""A record of the operations behind each tensor, with the user's expression for each.

Operations that gradients flow through are kept whole, so that they can be replayed. Of the others,
which prepare data, only a short trail is kept. Both live only as long as their tensors.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from . import operations
from .layers import Call, Layers
from .sites import Instruction, Sites

_KEPT_ELEMENTS = 1 << 18  # larger results are replayed when needed, to spare the device's memory
_LONGEST_TRAIL = 12
_MOST_DRAWS = 1000
_MOST_ARGUMENTS = 16


@dataclass(eq=False, slots=True)
class Origin:
    """A step in the making of a data tensor. It is `reused` if other values are computed of it."""

    name: str
    at: Instruction | None
    parent: Origin | None
    shape: tuple[int, ...]
    is_float: bool
    depth: int = 0
    reused: bool = False

    def trail(self) -> Iterator[Origin]:
        origin: Origin | None = self
        while origin:
            yield origin
            origin = origin.parent

    @property
    def source(self) -> Origin:
        """The step that computed the values, before they were picked for a batch."""
        trail = list(self.trail())
        return next((step for step in trail if step.name not in operations.SELECTING), trail[-1])


@dataclass(eq=False, slots=True)
class Value:
    """An `untraced` tensor has gradients, but came from code that the tape cannot see into."""

    kind: Literal["computed", "data", "weight", "untraced"]
    shape: tuple[int, ...]
    tensor: Tensor | None
    operation: Operation | None = None
    position: int = 0
    origin: Origin | None = None


@dataclass(eq=False, slots=True)
class Operation:
    """`args` and `kwargs` hold a Value for each tensor; `inputs` lists those in order."""

    number: int
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Value]
    at: Instruction | None
    call: Call | None
    in_place: bool
    autocast: torch.dtype | None

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if len(self.args) > position else self.kwargs.get(name, default)


def found_in(items: Any, kind: type) -> list[Any]:
    """The instances of `kind` among nested lists and tuples."""
    if isinstance(items, kind):
        return [items]
    if not isinstance(items, list | tuple) or _is_plain_list(items):
        return []
    return [found for item in items for found in found_in(item, kind)]


def _is_plain_list(items: list[Any] | tuple[Any, ...]) -> bool:
    """As a data set's numbers are, which it would take long to look through."""
    return len(items) > _MOST_ARGUMENTS and isinstance(items[0], int | float)


def substitute(item: Any, kind: type, replacement: Callable[[Any], Any]) -> Any:
    if isinstance(item, kind):
        return replacement(item)
    if type(item) in (list, tuple):
        return type(item)(substitute(part, kind, replacement) for part in item)
    return item


class Tape(TorchFunctionMode):
    def __init__(self, sites: Sites, layers: Layers, on_error: Callable[[Exception], None]) -> None:
        super().__init__()
        self._sites, self._layers, self._on_error = sites, layers, on_error
        self._numbers = itertools.count()
        self._known: Any = WeakIdKeyDictionary()
        self.recording = True
        self.cuts: dict[Instruction, None] = {}
        # By address, since a Parameter made of a random table is another tensor on its memory.
        self.drawn: dict[int, Instruction | None] = {}
        self.before_loss: Callable[[Operation], None] = lambda _: None

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling() or not self.recording:
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        if name in operations.RANGE_CHECKED:
            try:
                self.before_loss(self._operation(name, func, args, kwargs))
            except Exception as error:
                self._on_error(error)
        result = func(*args, **kwargs)
        made = args[0] if name == "__setitem__" else result
        if isinstance(made, Tensor | tuple) and not isinstance(made, torch.Size):
            try:
                self._record(name, func, args, kwargs, found_in(made, Tensor))
            except Exception as error:
                self._on_error(error)
        return result

    def stop(self) -> None:
        self.recording = False
        self._known.clear()
        overrides: Any = torch.overrides
        if overrides._get_current_function_mode() is self:
            overrides._pop_mode()

    def without(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, run with the tape off torch's stack of modes."""
        overrides: Any = torch.overrides

        @functools.wraps(function)
        def untaped(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or overrides._get_current_function_mode() is not self:
                return function(*args, **kwargs)
            overrides._pop_mode()
            try:
                return function(*args, **kwargs)
            finally:
                if self.recording:
                    overrides._push_mode(self)

        return untaped

    def value(self, tensor: Tensor) -> Value:
        known = self._known.get(tensor)
        shape = () if tensor.is_nested else tuple(tensor.shape)
        if not tensor.requires_grad:
            origin = known if isinstance(known, Origin) else None
            kind: Any = "weight" if isinstance(tensor, torch.nn.Parameter) else "data"
            return Value(kind, shape, tensor, origin=origin)
        if isinstance(known, Value):
            return known
        if tensor.grad_fn is None:
            return Value("weight", shape, tensor)
        return Value("untraced", shape, tensor.detach())

    def _record(
        self, name: str, func: Any, args: Any, kwargs: dict[str, Any], outputs: list[Tensor]
    ) -> None:
        if name == "__get__":
            name = getattr(func.__self__, "__name__", "")
        if not outputs or name in ("grad", "_grad", "_base"):
            return
        if not torch.is_grad_enabled() or all(output.grad_fn is None for output in outputs):
            self._record_data(_plain(name), found_in([*args, *kwargs.values()], Tensor), outputs)
            return
        operation = self._operation(name, func, args, kwargs)
        if not operation.in_place and args and outputs[0] is args[0]:
            return  # as for a cast to the type that it has
        for position, output in enumerate(outputs):
            if output.requires_grad:
                kept = output.detach() if output.numel() <= _KEPT_ELEMENTS else None
                shape = tuple(output.shape)
                self._known[output] = Value("computed", shape, kept, operation, position)

    def _operation(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Operation:
        inputs: list[Value] = []

        def note(tensor: Tensor) -> Value:
            inputs.append(value := self.value(tensor))
            if name in operations.LOSSES and value.tensor is None:
                value.tensor = tensor.detach()
            return value

        in_place = name in operations.IN_PLACE_OPERATORS or bool(kwargs.get("inplace"))
        in_place |= name.endswith("_") and not name.endswith("__")
        device = args[0].device.type if args and isinstance(args[0], Tensor) else "cpu"
        autocast = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        return Operation(
            next(self._numbers),
            _plain(name),
            func,
            substitute(tuple(args), Tensor, note),
            {key: substitute(item, Tensor, note) for key, item in kwargs.items()},
            inputs,
            self._sites.here(),
            self._layers.current,
            in_place,
            autocast,
        )

    def _record_data(self, name: str, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        picks = name in operations.SELECTING
        known = [self._known.get(tensor) for tensor in (inputs[:1] if picks else inputs)]
        origins = [origin for origin in known if isinstance(origin, Origin)]
        if not origins and not torch.is_grad_enabled():
            return  # an optimizer's arithmetic, or a model's in evaluation
        at = self._sites.here()
        if name in ("rand", "randn") and outputs[0].dim() == 2 and len(self.drawn) < _MOST_DRAWS:
            self.drawn[outputs[0].data_ptr()] = at
        if name in operations.CUTTING and at and known and isinstance(known[0], Value):
            self.cuts[at] = None
        if not picks and not self._layers.current:
            for origin in origins:
                origin.source.reused = True
        parent = origins[0] if origins and origins[0].depth < _LONGEST_TRAIL else None
        for output in outputs:
            unchanged = picks and parent and output is inputs[0]
            if not (output.requires_grad or output.is_nested or unchanged):
                shape, depth = tuple(output.shape), parent.depth + 1 if parent else 0
                origin = Origin(name, at, parent, shape, output.is_floating_point(), depth)
                self._known[output] = origin


def _plain(name: str) -> str:
    return operations.IN_PLACE_OPERATORS.get(name) or name.strip("_").removeprefix("special_")
