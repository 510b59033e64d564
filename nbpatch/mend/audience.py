"""Who reads a model's output, and which of them count on its being probabilities.

When a softmax is taken out of a model, the loss gets logits. `argmax` does not mind. Any other
reader has to get its probabilities back, as near to the model's call as that can be done.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

from nbpatch.faults.code import parameter_for
from nbpatch.faults.flow import COPIES, RESHAPES, Flow, canonical
from nbpatch.faults.fragment import Fragment
from nbpatch.faults.losses import EXPECTS, as_loss
from nbpatch.mend.containers import callers_of, containers_of, is_last
from nbpatch.model.frozen import frozen

_MOVES = frozenset({"detach", "cpu", "cuda", "data", "numpy", "tolist", "half", "double"})
_SAME_NUMBERS = COPIES - {"long"} | _MOVES | {"dropout"}
_RESHAPES = RESHAPES - {"cat", "stack"}
_ONLY_THE_ORDER = frozenset(
    {"argmax", "argmin", "argsort", "size", "shape", "dim", "ndim", "dtype", "device", "len"}
    | {"numel", "zeroslike", "oneslike"}
)
_VALUES_AND_INDICES = ("max", "min", "topk", "sort")
_SQUASHES = ("softmax", "logsoftmax", "sigmoid", "exp")
_NEEDS_LOGITS = ("class logits", "binary logits", "log-probabilities")
Key = int | str | None  # the output's place within a tuple or dict that is being followed


@frozen
class Reading:
    """An expression whose reader wants probabilities. `reshaped` if its axes have moved."""

    expression: Fragment
    reshaped: bool = False


@frozen
class Audience:
    """`raw` are the expressions that go to a loss, or to something else that wants logits."""

    raw: tuple[Fragment, ...] = ()
    readings: tuple[Reading, ...] = ()


def _joined(parts: Iterable[Audience]) -> Audience:
    listed = list(parts)
    return Audience(
        tuple(each for part in listed for each in part.raw),
        tuple(dict.fromkeys(each for part in listed for each in part.readings)),
    )


class Follower:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.code = flow, flow.code
        self._open: set[tuple[Fragment, Key]] = set()
        losses = filter(None, map(as_loss, self.code.program.trace.calls))
        calls = [each.fragment for each in losses if each.expects in _NEEDS_LOGITS]
        self.losses = set(self.code.with_lookalikes([each for each in calls if each]))

    def of_layer(self, construction: Fragment) -> Audience:
        """The readers of what a layer gives, where it ends the containers that hold it."""
        parts = [self.of(call) for call in callers_of(self.flow, construction)]
        for container in containers_of(self.flow, construction):
            if (made := Fragment.of(container)) and is_last(self.flow, container, construction):
                parts.append(self.of_layer(made))
        return _joined(parts)

    def of(self, expression: Fragment, key: Key = None, reshaped: bool = False) -> Audience:
        if (expression, key) in self._open or len(self._open) > 100:
            return Audience()
        self._open.add((expression, key))
        audience = self._readers(expression, key, reshaped)
        self._open.discard((expression, key))
        if audience.readings and not audience.raw and key is None:
            return Audience((), (Reading(expression, reshaped),))
        return audience

    def _readers(self, value: Fragment, key: Key, reshaped: bool) -> Audience:
        parent = value.parent
        wants = Audience((), (Reading(value, reshaped),) if key is None else ())
        if not parent:
            return wants
        if target := value.target:
            return self._through_target(target, key, reshaped) or wants
        match parent.node:
            case ast.Return() | ast.Lambda():
                function = parent if isinstance(parent.node, ast.Lambda) else parent.function
                return (function and self._through_callers(function, key, reshaped)) or wants
            case ast.Tuple(elts=parts) if key is None:
                index = next(at for at, part in enumerate(parts) if part is value.node)
                return self._packed(self.of(parent, index, reshaped), wants)
            case ast.Dict(keys=keys, values=values) if key is None and value.node in values:
                name = keys[values.index(value.node)]
                if isinstance(name, ast.Constant) and isinstance(name.value, str):
                    return self._packed(self.of(parent, name.value, reshaped), wants)
            case ast.Subscript(value=owner, slice=index) if owner is value.node:
                if key is None:
                    return self.of(parent, None, True)
                return (
                    self.of(parent, None, reshaped)
                    if parent.beside(index).literal == key
                    else Audience()
                )
            case ast.IfExp(test=test) if test is not value.node:
                return self.of(parent, key, reshaped)
            case ast.Compare(comparators=[bound]) if parent.beside(bound).literal in (0, 0.0):
                return Audience((value,))  # every probability is above 0, so this means logits
            case ast.Attribute(attr=name) if key is None:
                call = parent.parent if parent.parent and parent.parent.callee == parent else parent
                return self._operation(canonical(name), call, value, reshaped) or wants
            case ast.Call():
                return self._argument(parent, value, key, reshaped) or wants
        return wants

    def _packed(self, found: Audience, wants: Audience) -> Audience:
        """Where nothing is seen to unpack the tuple or dict, it keeps its probabilities."""
        return found if found.raw else wants

    def _through_target(self, target: Fragment, key: Key, reshaped: bool) -> Audience | None:
        if isinstance(target.node, ast.Tuple) and isinstance(key, int):
            parts = target.node.elts
            is_plain = key < len(parts) and not any(isinstance(e, ast.Starred) for e in parts)
            return (
                self._through_target(target.beside(parts[key]), None, reshaped)
                if is_plain
                else None
            )
        if not isinstance(target.node, ast.Name):
            return None
        reads = self.code.reads(target)
        # A notebook's variable that no code reads is there for its author to look at.
        is_shown = not (reads or target.function or target.text == "_")
        return None if is_shown else _joined(self.of(read, key, reshaped) for read in reads)

    def _through_callers(self, function: Fragment, key: Key, reshaped: bool) -> Audience | None:
        calls, cls = self.code.callers(function), function.enclosing(ast.ClassDef)
        if cls and getattr(function.node, "name", "") == "forward":
            for made in filter(None, map(Fragment.of, self.code.instances(cls))):
                calls += callers_of(self.flow, made)
                for container in containers_of(self.flow, made):
                    outer = Fragment.of(container)
                    if outer and is_last(self.flow, container, made):
                        calls += callers_of(self.flow, outer)
        return (
            _joined(self.of(call, key, reshaped) for call in dict.fromkeys(calls))
            if calls
            else None
        )

    def _argument(
        self, call: Fragment, value: Fragment, key: Key, reshaped: bool
    ) -> Audience | None:
        if function := self.code.entered.get(call) or self._function_named(call):
            name = parameter_for(function, call, value)
            reads = self.code.parameter_reads(function, name)
            return _joined(self.of(read, key, reshaped) for read in reads) if name else None
        name = self.flow.name_of(call)
        if call.argument("input", 0) != value or key is not None:
            return None
        if call in self.losses or EXPECTS.get(name) in _NEEDS_LOGITS:
            return Audience((value,))
        return self._operation(name, call, value, reshaped)

    def _function_named(self, call: Fragment) -> Fragment | None:
        defined = [
            each
            for each in self.code.fragments
            if isinstance(each.node, ast.FunctionDef) and not each.parent
            if call.callee and each.node.name == call.callee.text
        ]
        return defined[0] if len(defined) == 1 else None

    def _operation(
        self, name: str, result: Fragment, value: Fragment, reshaped: bool
    ) -> Audience | None:
        if name in _ONLY_THE_ORDER or (name in _VALUES_AND_INDICES and self._only_indices(result)):
            return Audience()
        if name in _SQUASHES:
            return Audience((value,))
        if name in _SAME_NUMBERS or name in _RESHAPES:
            return self.of(result, None, reshaped or name in _RESHAPES)
        return None

    def _only_indices(self, pair: Fragment) -> bool:
        """`_, predicted = output.max(1)` and `output.max(1)[1]` drop the values."""
        parent, target = pair.parent, pair.target
        match parent and parent.node, target and target.node:
            case ast.Attribute(attr="indices"), _:
                return True
            case ast.Subscript(slice=ast.Constant(value=1)), _:
                return True
            case _, ast.Tuple(elts=[ast.Name() as values, _]):
                return not self.code.reads(pair.beside(values))
        return False
