"""A frozen dataclass that is quick to define.

`dataclass(frozen=True)` compiles six methods for each class, which was an eighth of the time that
patching one notebook takes. These classes share all but `__init__`. It is mypy that keeps their
fields from being assigned, so the classes of the public API are ordinary frozen dataclasses.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

Class = TypeVar("Class", bound=type)


@overload
def frozen(cls: Class, /) -> Class: ...
@overload
def frozen(*, kw_only: bool) -> Callable[[Class], Class]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(frozen, kw_only=kw_only)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work out a signature
    dataclass(cls, repr=False, eq=False, kw_only=kw_only)
    key = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare))

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    shared = {"__eq__": equals, "__hash__": lambda self: hash(key(self)), "__repr__": _show}
    for name in shared.keys() - vars(cls).keys():
        setattr(cls, name, shared[name])
    return cls


def _show(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
