"""Follow each scheduler: how often it is stepped, and whether its turn is still to come."""

from __future__ import annotations

import ast
import copy
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from .frameworks import running_trainer
from .hooks import replace, wrap
from .log import Log
from .optimizers import OptimizerRegistry, Watched
from .source import MISSING, Place, UserCode, names_in, resolve, variables


@dataclass(eq=False)
class Followed:
    reference: weakref.ref[Any]
    name: str
    place: Place | None
    optimizer: Watched
    follows_metric: bool
    calls: int = 0
    steps: int = 0
    # How many calls had been made as each step of its optimizer began.
    calls_at_step: list[int] = field(default_factory=list)
    first_state: dict[str, Any] | None = None
    position: int = 0  # the steps that it had been resumed past
    turn: str = "unknown"


class Schedulers:
    def __init__(self, optimizers: OptimizerRegistry, code: UserCode, log: Log) -> None:
        self._optimizers, self._code, self._log = optimizers, code, log
        self._all: list[Followed] = []
        self._depth = 0
        self._compiled_calls: tuple[Any, ...] = ()

    def install(self) -> None:
        """Subclasses override `__init__` and `step`, so each is wrapped, now or when made."""
        classes: list[type[LRScheduler]] = [LRScheduler]
        for kind in classes:
            classes += [inner for inner in kind.__subclasses__() if inner not in classes]
            self._wrap_class(kind)
        hook: Any = classmethod(lambda kind, **_: self._wrap_class(kind))
        replace(LRScheduler, "__init_subclass__", hook)

    def adopt(self, schedulers: list[Any]) -> None:
        """Follow those that were made before the probe came."""
        parts = {id(part) for made in schedulers for part in _parts(made)}
        for made in schedulers:
            if id(made) not in parts and hasattr(getattr(made, "optimizer", None), "param_groups"):
                self._follow(made).calls = max(0, getattr(made, "last_epoch", 0))

    def of(self, optimizer: Watched) -> list[Followed]:
        return [followed for followed in self._all if followed.optimizer is optimizer]

    def note_step(self, optimizer: Watched, for_replay: bool) -> None:
        compiled, self._compiled_calls = self._compiled_calls, ()
        for called in compiled:
            self._count(called)
        for followed in self.of(optimizer):
            followed.steps += 1
            if not for_replay:
                continue
            if optimizer.steps == 1 and (scheduler := followed.reference()) is not None:
                followed.first_state = _state(scheduler)
                followed.position = max(0, getattr(scheduler, "last_epoch", 0) - followed.calls)
            followed.calls_at_step.append(followed.calls)

    def look_for_turns(self) -> None:
        for followed in self._all:
            if not followed.calls:
                followed.turn = turn_of(followed.reference(), self._code)

    def survey(self) -> list[dict[str, Any]]:
        return [
            {
                "name": followed.name,
                "place": followed.place,
                "optimizer": followed.optimizer.number,
                "calls": followed.calls,
                "steps": followed.steps,
                "turn": followed.turn,
                "follows_metric": followed.follows_metric,
                "position": followed.position,
                "replaced_by": self._replacement(followed.optimizer),
            }
            for followed in self._all
        ]

    def _replacement(self, optimizer: Watched) -> int | None:
        """The optimizer that trains the parameters of one that never steps."""
        if optimizer.steps or optimizer.is_inner:
            return None
        held = set(map(id, optimizer.parameters()))
        others = (other for other in self._optimizers.alive() if other.steps)
        return next((o.number for o in others if held & set(map(id, o.parameters()))), None)

    def _wrap_class(self, kind: type) -> None:
        if "__init__" in vars(kind):
            wrap(kind, "__init__", self._create)
        if "step" in vars(kind):
            wrap(kind, "step", self._step)

    def _nested(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._depth += 1
        try:
            return function(*args, **kwargs)
        finally:
            self._depth -= 1

    def _create(self, init: Callable[..., None], made: Any, /, *args: Any, **kwargs: Any) -> None:
        self._nested(init, made, *args, **kwargs)
        if self._depth or not hasattr(getattr(made, "optimizer", None), "param_groups"):
            return
        with self._log.guard():
            parts = _parts(made)
            self._all = [f for f in self._all if not any(f.reference() is part for part in parts)]
            self._follow(made)

    def _follow(self, made: Any) -> Followed:
        optimizer, place = self._optimizers.watch(made.optimizer), self._code.here()
        plateau = isinstance(made, ReduceLROnPlateau)
        self._all.append(
            Followed(weakref.ref(made), type(made).__name__, place, optimizer, plateau)
        )
        return self._all[-1]

    def _step(self, step: Callable[..., Any], scheduler: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._depth:
            if torch.compiler.is_compiling():  # which would compile again for each value of a count
                self._compiled_calls = (*self._compiled_calls, scheduler)
            else:
                self._count(scheduler)
        return self._nested(step, scheduler, *args, **kwargs)

    def _count(self, scheduler: Any) -> None:
        for followed in self._all:
            followed.calls += followed.reference() is scheduler


def _state(scheduler: Any) -> dict[str, Any] | None:
    try:
        return copy.deepcopy(dict(scheduler.state_dict()))
    except Exception:  # a user's subclass may hold anything
        return None


def _parts(scheduler: Any) -> list[Any]:
    """The schedulers that one steps for itself, as SequentialLR does."""
    held = (v if isinstance(v, list | tuple) else [v] for v in vars(scheduler).values())
    return [item for items in held for item in items if isinstance(item, LRScheduler)]


def turn_of(target: Any, code: UserCode) -> str:
    """Whether `target.step()` is `waiting` in the running loops, `absent` or `unknown`."""
    if target is None:
        return "absent"
    trainer = running_trainer()
    if trainer is not None and trainer.steps_itself(target):
        return "waiting"
    scopes: list[tuple[ast.AST, dict[str, Any]]] = []
    passed: list[ast.AST] = []
    for frame in code.frames():
        passed.append(code.enclosing(frame)[0])
        if scopes:
            scopes.append((passed[-1], variables(frame)))
        elif loops := code.loops(frame):
            scopes.append((loops[0], variables(frame)))
    if not scopes or not any(True for scope, _ in scopes for _ in _step_calls(scope)):
        return "unknown"  # a library runs the loop
    changing = {name for scope, _ in scopes for name in names_in(scope, ast.Store)}
    for scope, names in scopes:
        for receiver, guards in _step_calls(scope):
            reaches = _may_be(resolve(receiver, names), target)
            if reaches and all(_may_come_true(guard, names, changing) for guard in guards):
                return "waiting"
    elsewhere = (call for f in _in_use(code) if f not in passed for call, _ in _step_calls(f))
    reached = any(_may_be(resolve(call, scopes[0][1]), target) for call in elsewhere)
    return "unknown" if reached else "absent"


def _in_use(code: UserCode) -> list[ast.FunctionDef]:
    """The user's functions, less those at the top level that nothing names."""
    trees = code.trees()
    nodes = [node for tree in trees for node in ast.walk(tree)]
    read = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
    named = {getattr(node, "id", None) or getattr(node, "attr", None) for node in read}
    top_level = {statement for tree in trees for statement in tree.body}
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return [f for f in functions if f.name in named or f.decorator_list or f not in top_level]


def _step_calls(
    node: ast.AST, guards: tuple[ast.expr, ...] = ()
) -> Iterator[tuple[ast.expr, tuple[ast.expr, ...]]]:
    """Each `receiver.step(...)`, with the conditions that it lies under."""
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "step":
        assert isinstance(node.func, ast.Attribute)
        yield node.func.value, guards
    for child in ast.iter_child_nodes(node):
        test = [node.test] if isinstance(node, ast.If) and child in node.body else []
        yield from _step_calls(child, (*guards, *test))


def _may_be(value: Any, target: Any) -> bool:
    if value is target or value is MISSING:
        return True
    if hasattr(value, "param_groups"):
        return value.param_groups is getattr(target, "param_groups", None)
    if isinstance(value, torch.amp.GradScaler):
        return isinstance(target, torch.optim.Optimizer)
    return value is not None and not isinstance(value, LRScheduler)


def _may_come_true(guard: ast.expr, names: dict[str, Any], changing: set[str]) -> bool:
    """False for a condition that is false now, and reads nothing that could change that."""
    for node in ast.walk(guard):
        if isinstance(node, ast.Call | ast.Attribute | ast.Subscript | ast.NamedExpr):
            return True
        if isinstance(node, ast.Name) and node.id in changing:
            return True
    try:
        return bool(eval(compile(ast.Expression(guard), "<guard>", "eval"), dict(names)))
    except Exception:
        return True
