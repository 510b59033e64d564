"""Room on CPython's stack, for code that goes deep and comes back thousands of times.

The stack is mapped in pieces of 16 kB, and each crossing of their ends takes two system calls.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def with_room(function: Function) -> Function:
    """Makes its frame 256 kB. That is given a piece of twice the size, which its callees share."""
    function.__code__ = function.__code__.replace(co_stacksize=1 << 15)
    return function
