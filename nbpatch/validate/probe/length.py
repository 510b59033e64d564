"""How many optimizer steps the run would take if it were left alone."""

from __future__ import annotations

import ast
import math
from typing import Any

from .frameworks import running_trainer
from .optimizers import CallSite
from .source import Loop, UserCode, covers, variables

# Calls that yield as many items as their first argument.
PASS_THROUGH = ("enumerate", "tqdm", "iter", "reversed", "track")


def run_length(code: UserCode, made_at: CallSite, backwards: int) -> tuple[int | None, int]:
    """The steps, and by how many they may be off. None unless each loop plainly runs to its end."""
    if trainer := running_trainer():
        return trainer.length(), 0
    frames = code.frames()
    # A loop that makes the optimizer, such as one over folds, repeats the run.
    loops = [
        (loop, frame)
        for frame in frames
        for loop in code.loops(frame)
        if not any(name == frame.f_code.co_filename and covers(loop, n) for name, n in made_at)
    ]
    iterables = [_iterable(loop, variables(frame)) for loop, frame in loops]
    if not loops or not all(isinstance(epochs, range) for epochs in iterables[:-1]):
        return None, 0
    try:
        *outer, batches = map(len, iterables)
    except (TypeError, NotImplementedError):
        return None, 0
    innermost, frame = loops[-1]
    path = code.enclosing(frame)
    inside = path[path.index(innermost) :]
    inside += [node for f in frames[frames.index(frame) + 1 :] for node in code.enclosing(f)]
    waits = any(isinstance(node, ast.If) or _accumulates(node) for node in inside)
    has_own_micro_steps = any(isinstance(n, Loop) and _backpropagates(n) for n in innermost.body)
    if has_own_micro_steps and waits:  # perhaps the step that flushes an epoch's last window
        return None, 0
    steps, left_over = divmod(batches, max(1, backwards) if waits else 1)
    # A window that is cut short by the end of an epoch may be flushed, carried on or dropped.
    return math.prod(outer) * steps or None, math.prod(outer) if left_over else 0


def _iterable(loop: Loop, names: dict[str, Any]) -> Any:
    leaves = ast.Break | ast.Return | ast.Continue
    if isinstance(loop, ast.While) or any(isinstance(node, leaves) for node in ast.walk(loop)):
        return None
    iterable = loop.iter
    while isinstance(iterable, ast.Call) and iterable.args and _called(iterable) in PASS_THROUGH:
        iterable = iterable.args[0]
    try:
        value = eval(compile(ast.Expression(iterable), "<loop>", "eval"), names)
    except Exception:
        return None
    return getattr(value, "iterable", value)  # a progress bar's


def _accumulates(node: ast.AST) -> bool:
    contexts = [item.context_expr for item in node.items] if isinstance(node, ast.With) else []
    return any(isinstance(c, ast.Call) and _called(c) == "accumulate" for c in contexts)


def _called(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _backpropagates(node: ast.AST) -> bool:
    return any(isinstance(n, ast.Call) and _called(n) == "backward" for n in ast.walk(node))
