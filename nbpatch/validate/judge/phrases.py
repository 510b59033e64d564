"""Small pieces of the sentences that findings are made of."""

from __future__ import annotations

from collections.abc import Sequence

_MOST_NAMES = 8


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMES])
    return f"{shown} and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else shown
