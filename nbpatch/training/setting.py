"""A setting of a run: what it comes to, and the traced values that an edit would change."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from nbpatch.analysis.numeric import read_failure, unknown_leaves
from nbpatch.analysis.operators import plain
from nbpatch.analysis.values import (
    UNKNOWN,
    Call,
    Choice,
    Counter,
    Default,
    Ref,
    Unknown,
    Value,
)
from nbpatch.model.frozen import frozen
from nbpatch.model.outcomes import Plain, Reading
from nbpatch.model.place import Place


@frozen
class Setting:
    status: Literal["found", "absent", "unknown"]
    value: Plain = None
    values: tuple[Value, ...] = ()
    reason: str = ""
    place: Place | None = None

    def reading(self) -> Reading:
        trail = _trail(self.values[0]) if self.values else ()
        return Reading(self.status, self.value, self.place, self.reason, trail)


def absent(reason: str = "", place: Place | None = None, values: Iterable[Value] = ()) -> Setting:
    return Setting("absent", None, tuple(values), reason, place)


def unknown(reason: str, place: Place | None = None, values: Iterable[Value] = ()) -> Setting:
    return Setting("unknown", None, tuple(values), reason, place)


def found(value: Plain, place: Place | None, reason: str = "") -> Setting:
    return Setting("found", value, (), reason, place)


def traced(values: Iterable[Value], zero_is_absent: bool = False) -> Setting:
    """The setting that these values give; several different ones give a list."""
    values = tuple(values)
    for value in values:
        if plain(value) is UNKNOWN:
            return unknown(why_unknown(value), origin(value), values)
    distinct = [
        list(each) if isinstance(each, tuple) else each
        for each in dict.fromkeys(map(plain, values))
    ]
    if not distinct or distinct == [None] or (zero_is_absent and not any(distinct)):
        return absent("", origin(values[0]) if values else None, values)
    first = max(values, key=lambda value: value.number or 0)
    reason = "the library's default" if isinstance(first.root, Default) else ""
    ordered = (first, *(value for value in values if value is not first))
    shown = distinct[0] if len(distinct) == 1 else distinct
    return Setting("found", shown, ordered, reason, origin(first))


def origin(value: Value) -> Place | None:
    """Where the value is written: the last place on its trail."""
    if isinstance(value.root, Default):
        return value.root.call.place
    return next((hop.place for hop in reversed(list(value.hops())) if hop.place), None)


def why_unknown(value: Value) -> str:
    root = value.root
    if failure := read_failure(value):
        return failure
    if isinstance(root, Choice):
        test = root.test
        return f"it depends on `{test.text}`" if test.text else why_unknown(test)
    leaf = next((group[0] for group in unknown_leaves([value]).values()), root)
    if isinstance(leaf, Unknown):
        return leaf.reason
    if isinstance(leaf, Counter):
        return "it changes as a loop runs"
    if isinstance(leaf, Default):
        return "it is left to a default that differs between versions of the library"
    text = leaf.text or value.text or "its value"
    if isinstance(leaf, Ref | Call):
        return f"`{text}` is external"
    return f"`{text}` is only known when the notebook runs"


def _trail(value: Value) -> tuple[str, ...]:
    hops = (f"{hop.text} ({hop.place})" for hop in value.hops() if hop.place and hop.text)
    return tuple(dict.fromkeys(hops))
