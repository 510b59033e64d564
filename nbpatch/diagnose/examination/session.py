"""Put the examination into a process, and decide which backward passes it looks at closely."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules import module as module_hooks
from torch.optim import Optimizer, lr_scheduler
from torch.optim import optimizer as optimizer_hooks

from .backward import Backwards
from .evidence import Evidence
from .layers import Call, Layers
from .loop import LoopWatch
from .replay import NotReplayable
from .sites import Code, Sites
from .tape import Operation, Tape

# Beside a real training, the tape is taken off after this many steps or backward passes.
_PASSIVE_STEPS = 300
_MOST_ERRORS = 5


class Examination:
    """A `passive` one changes nothing and keeps little. An active one also runs experiments."""

    def __init__(self, code: Code, passive: bool = True) -> None:
        self._passive = passive
        self._sites = Sites(code)
        self._layers = Layers(self._sites)
        self._tape = Tape(self._sites, self._layers, self._note_error)
        self._loop = LoopWatch(self._sites, self._layers)
        self._backwards = Backwards(
            self._sites, self._layers, self._tape, self._loop, self._guard, passive
        )
        self._errors: dict[str, None] = {}
        self._depth: Counter[str] = Counter()
        self._taping, self._installed = ExitStack(), ExitStack()
        self._is_installed = False

    def install(self) -> None:
        self._is_installed = True
        self._layers.on_enter, self._layers.on_leave = self._enter_layer, self._backwards.note_call
        self._tape.before_loss = self._before_loss
        for handle in (
            module_hooks.register_module_forward_pre_hook(self._layers.enter),
            module_hooks.register_module_forward_hook(
                self._layers.leave, with_kwargs=True, always_call=True
            ),
        ):
            self._taping.callback(handle.remove)
        # torch's handle leaves this entry behind.
        self._taping.callback(module_hooks._global_forward_hooks_with_kwargs.pop, handle.id, None)
        # torch warns of these hooks when it compiles a model, which is no fault of the notebook's.
        warnings.filterwarnings("ignore", ".*when there are global hooks on modules")
        self._installed.callback(_remove_filter, warnings.filters[0])
        self._tape.__enter__()  # type: ignore[no-untyped-call]
        self._taping.callback(self._tape.stop)
        for handle in (
            optimizer_hooks.register_optimizer_step_pre_hook(self._before_step),
            optimizer_hooks.register_optimizer_step_post_hook(self._after_step),
        ):
            self._installed.callback(handle.remove)
        self._around(torch.autograd, "backward", self._backward)
        self._around(torch, "compile", self._compile)
        self._after(Module, "__init__", self._layers.note_built)
        self._after(Module, "train", self._backwards.note_mode)
        self._after(Module, "zero_grad", lambda _: self._loop.note_cleared())
        self._after(Optimizer, "zero_grad", lambda _: self._loop.note_cleared())
        self._after(Optimizer, "__init__", self._note_optimizer)
        self._after(
            torch.utils.data.DataLoader, "__iter__", lambda _: self._loop.note_loader_pass()
        )
        for kind in vars(lr_scheduler).values():
            if isinstance(kind, type) and issubclass(kind, lr_scheduler.LRScheduler):
                for name, note in (
                    ("__init__", self._layers.note_built),
                    ("step", self._loop.note_scheduler),
                ):
                    if name in vars(kind):
                        self._after(kind, name, note, group="scheduler")

    def uninstall(self) -> None:
        self._is_installed = False
        self._taping.close()
        self._tape.stop()
        self._installed.close()

    @property
    def revision(self) -> int:
        """Grows whenever there may be new evidence."""
        return self._backwards.revision

    def evidence(self) -> Evidence:
        evidence = self._backwards.evidence()
        evidence["loop"] = self._loop.evidence()
        if scheduler := self._loop.scheduler():
            evidence["scheduler"] = scheduler
        evidence["errors"] = list(self._errors)
        return evidence

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Keeps our own operations off the tape, and our own failures out of the notebook."""
        try:
            with torch._C.DisableTorchFunction(), torch.no_grad():
                yield
        except NotReplayable:
            pass
        except Exception as error:
            self._note_error(error)

    def _note_error(self, error: Exception) -> None:
        if len(self._errors) < _MOST_ERRORS:
            self._errors[f"{type(error).__name__}: {str(error)[:200]}"] = None

    def _around(self, owner: Any, name: str, around: Callable[..., Any], group: str = "") -> None:
        """Wrap a function until `uninstall`. Calls nested in one of the same group pass through."""
        original, key = getattr(owner, name), group or name

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if _is_being_recorded() or self._depth[key] or not self._is_installed:
                return original(*args, **kwargs)
            self._depth[key] += 1
            try:
                return around(original, *args, **kwargs)
            finally:
                self._depth[key] -= 1

        def restore() -> None:
            if getattr(owner, name) is wrapper:
                setattr(owner, name, original)

        setattr(owner, name, wrapper)
        self._installed.callback(restore)

    def _after(self, owner: type, name: str, note: Callable[[Any], None], group: str = "") -> None:
        def around(original: Callable[..., Any], instance: Any, /, *args: Any, **kw: Any) -> Any:
            result = original(instance, *args, **kw)
            with self._guard():
                note(instance)
            return result

        self._around(owner, name, around, group or f"{owner.__name__}.{name}")

    def _compile(self, compile_: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Under any mode, dynamo cannot trace some of Tensor's methods, such as `unflatten`."""
        compiled = compile_(*args, **kwargs)
        model = args[0] if args else kwargs.get("model")
        if model is None or compiled is model:
            return compiled  # a decorator, which calls torch.compile again; or compiling is off
        if isinstance(compiled, Module):
            vars(compiled)["forward"] = self._tape.without(compiled.forward)
        return self._tape.without(compiled) if inspect.isfunction(compiled) else compiled

    def _note_optimizer(self, optimizer: Optimizer) -> None:
        self._layers.note_built(optimizer)
        self._loop.note_optimizer(optimizer)
        if self._loop.steps:
            self._backwards.expect_new_run()

    def _enter_layer(self, call: Call, args: tuple[Any, ...]) -> None:
        if not call.parent:
            self._loop.note_forward(call)
        self._backwards.note_input(call, args)

    def _before_loss(self, operation: Operation) -> None:
        if not _is_being_recorded():
            self._backwards.note_loss(operation)

    def _backward(
        self, backward: Callable[..., Any], tensors: Any, /, *args: Any, **kw: Any
    ) -> Any:
        loss = tensors[0] if isinstance(tensors, list | tuple) and tensors else tensors
        if not self._tape.recording or not isinstance(loss, Tensor):
            return backward(tensors, *args, **kw)
        graph = None
        with self._guard():
            graph = self._backwards.before(loss)
        result = backward(tensors, *args, **kw)
        if graph:
            with self._guard():
                self._backwards.after(graph)
        if self._passive and self._backwards.count >= 8 * _PASSIVE_STEPS:
            self._taping.close()
        return result

    def _before_step(self, optimizer: Optimizer, *_: Any) -> None:
        if not _is_being_recorded():
            with self._guard():
                self._loop.before_step(optimizer)

    def _after_step(self, optimizer: Optimizer, *_: Any) -> None:
        if _is_being_recorded():
            return
        with self._guard():
            self._loop.after_step(optimizer)
        if self._passive and self._loop.steps == _PASSIVE_STEPS:
            self._taping.close()


def _remove_filter(entry: object) -> None:
    filters: Any = warnings.filters
    filters[:] = [each for each in filters if each != entry]


def _is_being_recorded() -> bool:
    """By torch.compile or for a CUDA graph. Reading a value from the device would break either."""
    if torch.compiler.is_compiling():
        return True
    cuda: Any = torch.cuda
    return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())
