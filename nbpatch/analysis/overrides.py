"""Defaults that the program lets its user override, such as those of command-line options."""

from __future__ import annotations

from collections.abc import Iterator

from nbpatch.analysis.numeric import inputs
from nbpatch.analysis.values import Alias, Unknown, Value
from nbpatch.model.problem import Note


class Overridable(Alias):
    """A value that holds unless the user gives `option`.

    It has a `note` where the code does not make that plain, as with nanoGPT's configurator.
    """

    def __init__(self, source: Value, option: str, note: Note | None = None) -> None:
        super().__init__(source, None, None)
        self.option, self.note = option, note


def is_overridable(value: Value) -> bool:
    return any(_overridable_parts(value))


def override_notes(value: Value, edited: Value) -> list[Note]:
    """What can still override an edit at one of a value's hops, and what that edit cuts off."""
    lost = list(_overridable_parts(edited))
    kept = [part.note for part in _overridable_parts(value) if part.note and part not in lost]
    cut_off = [Note(f"{part.option} no longer has any effect here", edited.place) for part in lost]
    return list(dict.fromkeys([*kept, *cut_off]))


def _overridable_parts(value: Value) -> Iterator[Overridable]:
    queue, seen = [value], {value}
    for part in queue:
        if isinstance(part, Overridable):
            yield part
        fresh = [
            e for e in (part.holds if type(part) is Unknown else inputs(part)) if e not in seen
        ]
        seen.update(fresh)
        queue += fresh
