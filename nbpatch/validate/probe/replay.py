"""Play a schedule that is written by hand, as in `group["lr"] = get_lr(step)`.

The statements of the running loop that set the rate are cut out, with those that they depend on,
and run alone while the loop's counters advance as they were seen to.
"""

from __future__ import annotations

import ast
import copy
import dis
import itertools
import statistics
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from .source import MISSING, Loop, UserCode, names_in, resolve, variables

# The depth of a frame, a variable in it, and the attribute or key of it that counts, if any.
Counter = tuple[int, str, str]
MAX_FIELDS = 100


class CannotReplay(Exception):
    """Says why the rates beyond the budget cannot be known."""


def find_counters(frames: list[FrameType], code: UserCode) -> dict[Counter, int]:
    found: dict[Counter, int] = {}
    for depth, frame in enumerate(frames):
        for name, value in list(frame.f_locals.items()):
            if type(value) is int:
                found[depth, name, ""] = value
            elif name[:1] != "_" and (type(value) is dict or code.defines(type(value))):
                fields = _fields(value).items()
                found.update({(depth, name, k): v for k, v in fields if type(v) is int})
    return found


def read_counters(frames: list[FrameType], counters: Iterable[Counter]) -> dict[Counter, int]:
    """The values that those which were found at the first step have now."""
    scopes, found = [frame.f_locals for frame in frames], {}
    for counter in counters:
        depth, name, key = counter
        value = scopes[depth].get(name) if depth < len(scopes) else None
        if type(value := value if key == "" else _fields(value).get(key)) is int:
            found[counter] = value
    return found


def _fields(value: Any) -> dict[str, Any]:
    fields = value if type(value) is dict else getattr(value, "__dict__", None)
    return fields if type(fields) is dict and len(fields) <= MAX_FIELDS else {}


class Replay:
    def __init__(self, code: UserCode, seen: list[dict[Counter, int]]) -> None:
        self._code = code
        frames = code.frames()
        self._scopes = [f.f_globals if f.f_locals is f.f_globals else variables(f) for f in frames]
        self._counters = {
            counter: (first, stride)
            for counter, first in seen[0].items()
            if counter[0] < len(frames) and (stride := _stride(counter, seen))
        }
        self._before: list[tuple[CodeType, dict[str, Any]]] = []
        self._after: list[tuple[CodeType, dict[str, Any]]] = []
        loops = [loop for frame in frames for loop in code.loops(frame)]
        in_step = False
        for depth, frame in enumerate(frames):
            path = code.enclosing(frame)
            start = path.index(loops[-1]) if loops and loops[-1] in path else None
            if not in_step:
                self._refuse_outer_loops(path[:start], path, self._scopes[depth])
            if in_step or start is not None:
                self._cut(path[start:], frame, depth)
                in_step = True

    @property
    def is_empty(self) -> bool:
        return not (self._before or self._after)

    def before_step(self, index: int) -> None:
        self._run(self._before, index)

    def after_step(self, index: int) -> None:
        self._run(self._after, index)

    def _run(self, parts: list[tuple[CodeType, dict[str, Any]]], index: int) -> None:
        if not parts:
            return
        for (depth, name, key), (first, stride) in self._counters.items():
            scope = self._scopes[depth]
            holder = _fields(scope.get(name)) if key != "" else scope
            holder[key if key != "" else name] = first + stride * index
        for statements, scope in parts:
            exec(statements, scope)

    def _refuse_outer_loops(
        self, outer: list[ast.AST], path: list[ast.AST], scope: dict[str, Any]
    ) -> None:
        inside = itertools.dropwhile(lambda node: not isinstance(node, Loop), outer)
        for statement in (s for node in inside for s in _blocks(node) if s not in path):
            if self._sets_rate(statement, scope):
                raise CannotReplay("the rate is set by hand once an epoch")

    def _cut(self, path: list[ast.AST], frame: FrameType, depth: int) -> None:
        scope = self._scopes[depth]
        before: list[ast.stmt] = []
        after: list[ast.stmt] = []
        for outer, inner in itertools.pairwise(path):
            block = next((b for b in _bodies(outer) if inner in b), [])
            position = block.index(inner) if block else 0  # type: ignore[arg-type]
            before, after = before + block[:position], block[position + 1 :] + after
        counters = {name for at, name, key in self._counters if at == depth and key == ""}
        needed: set[str] = set()
        while True:
            kept = [self._keep(block, needed, scope) for block in (before, after)]
            read = {name for block in kept for s in block for name in names_in(s, ast.Load)}
            if read - counters <= needed:
                break
            needed |= read - counters
        if any(self._reads_training(scope.get(name)) for name in read):
            raise CannotReplay("the rate depends on the training itself")
        varying = {name for loop in self._code.loops(frame) for name in names_in(loop, ast.Store)}
        own = {name for block in kept for s in block for name in names_in(s, ast.Store)}
        if read & varying - own and not read & counters:
            raise CannotReplay("the rate depends on a variable that does not count steps")
        for block, parts in zip(kept, (self._before, self._after), strict=True):
            if block:
                module = ast.fix_missing_locations(ast.Module(block, []))
                parts.append((compile(module, "<schedule>", "exec"), scope))

    def _keep(self, block: list[ast.stmt], needed: set[str], scope: dict[str, Any]) -> list[Any]:
        kept: list[ast.stmt] = []
        for statement in block:
            if isinstance(statement, ast.If | ast.For):
                pruned = copy.copy(statement)
                pruned.body = self._keep(statement.body, needed, scope)
                pruned.orelse = self._keep(statement.orelse, needed, scope)
                if pruned.body or pruned.orelse:
                    pruned.body = pruned.body or [ast.Pass()]
                    kept.append(pruned)
            elif isinstance(statement, ast.With):
                kept += self._keep(statement.body, needed, scope)
            elif self._sets_rate(statement, scope) or names_in(statement, ast.Store) & needed:
                kept.append(statement)
        return kept

    def _sets_rate(self, statement: ast.stmt, scope: dict[str, Any]) -> bool:
        for node in ast.walk(statement):
            is_store = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
            if is_store and getattr(getattr(node, "slice", None), "value", None) == "lr":
                return True
            if isinstance(node, ast.Call):
                called = resolve(node.func, scope)
                if any(map(_stores_rate, self._functions(called, set()))):
                    return True
        return False

    def _reads_training(self, value: Any) -> bool:
        used = [
            f.__globals__.get(n) for f in self._functions(value, set()) for n in f.__code__.co_names
        ]
        return any(isinstance(item, torch.Tensor | torch.nn.Module) for item in (value, *used))

    def _functions(self, called: Any, seen: set[Any]) -> Iterator[Any]:
        """A function of the user's, and those of theirs that it names."""
        function = getattr(called, "__func__", called)
        owner = getattr(called, "__self__", MISSING)
        body = getattr(function, "__code__", None)
        if not isinstance(body, CodeType) or body in seen or not self._code.owns(body.co_filename):
            return
        seen.add(body)
        yield function
        for name in body.co_names:
            method = getattr(type(owner), name, None)
            inner = method.__get__(owner) if hasattr(method, "__code__") else None  # type: ignore[union-attr]
            yield from self._functions(inner or function.__globals__.get(name), seen)


def _stride(counter: Counter, seen: list[dict[Counter, int]]) -> int:
    values = [snapshot[counter] for snapshot in seen if counter in snapshot]
    strides = [after - before for before, after in itertools.pairwise(values)]
    return statistics.mode(strides) if strides else 0


def _stores_rate(function: Any) -> bool:
    names = function.__code__.co_names
    instructions = list(dis.get_instructions(function))
    stores = any(instruction.opname == "STORE_SUBSCR" for instruction in instructions)
    uses_key = any(i.opname == "LOAD_CONST" and i.argval == "lr" for i in instructions)
    return "param_groups" in names and stores and uses_key


def _bodies(node: ast.AST) -> list[list[ast.stmt]]:
    return [getattr(node, field, []) for field in ("body", "orelse", "finalbody")]


def _blocks(node: ast.AST) -> list[ast.stmt]:
    return [statement for body in _bodies(node) for statement in body]
