"""Have Linux refuse this thread, and all that it starts, any write outside some folders."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
# By the version of Landlock that knows them: to write, remove and make; to move; to truncate.
_WRITES = {1: 0b1_1111_1111_0010, 2: 1 << 13, 3: 1 << 14}


def restrict(writable: Iterable[Path]) -> bool:
    """False where the system has no Landlock."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None, use_errno=True)

    def call(*arguments: int | bytes | None) -> int:
        return int(
            libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
        )

    version = call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    writes = sum(rights for since, rights in _WRITES.items() if version >= since)
    if not writes or (rules := call(_CREATE_RULESET, struct.pack("Q", writes), 8, 0)) < 0:
        return False
    try:
        for folder in writable:
            with suppress(OSError):
                handle = os.open(folder, os.O_PATH)
                call(_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", writes, handle), 0)
                os.close(handle)
        libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        return call(_RESTRICT_SELF, rules, 0) == 0
    finally:
        os.close(rules)
