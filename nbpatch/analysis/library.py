"""What the interpreter asks about code that is neither the program's nor Python's own."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from typing import TYPE_CHECKING

from nbpatch.analysis.values import Call, Function, Instance, Value

if TYPE_CHECKING:
    from nbpatch.analysis.machine import Invocation, Machine


class Library:
    """The defaults know nothing. An answer of None leaves the result unresolved."""

    launchers: tuple[str, ...] = ()  # shell commands that start a Python script
    call_method = "__call__"  # what else calling an object with an external base class runs

    def reset(self) -> None:
        """Forget the trace so far: it starts again."""

    def finish(self, machine: Machine) -> None:
        """Called after the document's last statement."""

    def may_work_out(self, package: str, name: str) -> bool:
        """False if `work_out` knows neither this function nor any method of its result."""
        return False

    def work_out(self, invocation: Invocation, callee: Value) -> Value | None:
        """The result of a call that is modelled in full, and so stays out of the trace."""
        return None

    def call(self, machine: Machine, call: Call) -> Value | None:
        """The result of a call in the trace. With one, its arguments count as unchanged."""
        return None

    def decorate(self, machine: Machine, node: ast.expr, by: Value, target: Value) -> Value | None:
        return None

    def only_reads(self, package: str, name: str) -> bool:
        """Whether a function, method or decorator leaves what it is given as it is."""
        return False

    def calls_back_at_once(self, call: Call) -> bool:
        """Whether it has finished with the functions that it was given when it returns."""
        return False

    def member(self, machine: Machine, owner: Value, key: Hashable) -> Value | None:
        """An attribute or entry of something that the program did not define."""
        return None

    def tracks(self, root: Value) -> bool:
        """Whether even printing this object matters."""
        return False

    def is_base_class(self, name: str) -> bool:
        """Whether objects of other classes may be instances of this one."""
        return True

    def has_length(self, value: Value) -> bool | None:
        return None

    def length(self, value: Value) -> Value | None:
        """What `len(value)` is, where that is a value of the program's."""
        return None

    def can_skip_call(self, machine: Machine, function: Function) -> bool:
        """Whether a call of one of the program's own methods need not be followed."""
        return False

    def instantiated(self, machine: Machine, instance: Instance) -> None:
        """Called once an object of one of the program's own classes is initialised."""
