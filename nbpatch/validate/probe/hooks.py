"""Wrap other libraries' functions, now or as soon as they are imported, and put them back."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Called as around(original, *args, **kwargs).
Around = Callable[..., Any]
# Runs up to its one `yield` before a call, and from there after it. It may yield other arguments.
Observation = Generator[tuple[tuple[Any, ...], dict[str, Any]] | None, None, None]

_ABSENT = object()
_removals: list[ExitStack] = []


@contextmanager
def removable() -> Iterator[None]:
    """Undo, at the end of the block, each change that this module made during it."""
    with ExitStack() as stack:
        _removals.append(stack)
        stack.callback(_removals.remove, stack)
        yield


def on_removal(undo: Callable[..., Any], *args: Any) -> None:
    if _removals:
        _removals[-1].callback(undo, *args)


def replace(owner: Any, name: str, value: Any) -> Callable[[], None]:
    """Set an attribute. Returns what restores it, unless someone has set it again since."""
    before = vars(owner).get(name, _ABSENT)
    setattr(owner, name, value)

    def restore() -> None:
        if vars(owner).get(name) is value:
            delattr(owner, name) if before is _ABSENT else setattr(owner, name, before)

    on_removal(restore)
    return restore


def wrap(owner: Any, name: str, around: Around) -> Any:
    """torch.compile traces `around`. After its removal, a wrapper that was kept only passes on."""
    original = getattr(owner, name)
    current: list[Around | None] = [around]

    @functools.wraps(original, updated=() if isinstance(original, type) else ("__dict__",))
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        active = current[0]
        return original(*args, **kwargs) if active is None else active(original, *args, **kwargs)

    # TorchScript compiles a function from its source, which must be the original's.
    script = getattr(original, "__prepare_scriptable__", lambda: original)
    wrapper.__prepare_scriptable__ = script  # type: ignore[attr-defined]
    replace(owner, name, wrapper)
    on_removal(current.__setitem__, 0, None)
    return wrapper


def untraced(function: Callable[..., Any], recursive: bool = True) -> Any:
    import torch

    disable: Any = torch.compiler.disable
    return disable(function, recursive=recursive)


def wrap_eagerly(owner: Any, name: str, around: Around) -> Any:
    """torch.compile breaks its graph at the call, and compiles nothing within it."""
    return wrap(owner, name, untraced(around))


def observe(owner: Any, name: str, observer: Callable[..., Observation]) -> Any:
    """For a call at which torch.compile breaks its graph anyway. It still compiles the original."""
    eagerly = untraced(_call)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        observation = observer(*args, **kwargs)
        return observation, *(next(observation) or (args, kwargs))

    def around(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        observation, args, kwargs = eagerly(begin, args, kwargs)
        try:
            result = original(*args, **kwargs)
        except BaseException:
            eagerly(observation.close)
            raise
        eagerly(next, observation, None)
        return result

    return wrap(owner, name, untraced(around, recursive=False))


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def rebind(old: object, new: object, within: Sequence[str] = ()) -> None:
    """Replace `old` in the modules that are named, or else in each Python module that is loaded."""
    for module in [*map(sys.modules.get, within)] or list(sys.modules.values()):
        names = vars(module) if isinstance(module, ModuleType) else {}
        if within or "__file__" in names:
            for name in [name for name, value in names.items() if value is old]:
                replace(module, name, new)


def wrap_on_import(target: str, around: Around) -> None:
    """`target` is `module:Class.function`. One that this version lacks is passed over."""
    module_name, _, path = target.partition(":")
    *owners, name = path.split(".")

    def patch(module: ModuleType) -> None:
        owner: Any = module
        for part in owners:
            owner = getattr(owner, part, None)
        with suppress(AttributeError, TypeError):  # a native class may be read-only
            wrap(owner, name, around)

    on_import(module_name, patch)


def on_import(name: str, patch: Callable[[ModuleType], None]) -> None:
    """Call `patch` with a module, now if it is loaded and else as soon as it is."""
    if name in sys.modules:
        patch(sys.modules[name])
        return
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)
        on_removal(sys.meta_path.remove, _WATCHER)
    _WATCHER.waiting[name].append(patch)
    on_removal(_WATCHER.forget, name, patch)


class _ImportWatcher:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[ModuleType], None]]] = defaultdict(list)
        self._searching: set[str] = set()

    def forget(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        if patch in self.waiting.get(name, ()):
            self.waiting[name].remove(patch)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not self.waiting.get(name) or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        # Built-in modules share one loader, which is a class.
        if spec and spec.loader and not isinstance(spec.loader, type):
            wrap(spec.loader, "exec_module", self._execute)
        return spec

    def _execute(self, exec_module: Callable[[ModuleType], None], module: ModuleType) -> None:
        exec_module(module)
        for patch in self.waiting.pop(module.__name__, ()):
            patch(module)


_WATCHER = _ImportWatcher()
