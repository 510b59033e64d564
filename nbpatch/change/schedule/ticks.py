"""Exchanging the calls that stepped an old scheduler for those that step the new one."""

from __future__ import annotations

from dataclasses import replace

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Call, Returned
from nbpatch.change.editor import Editor
from nbpatch.change.placement import remove_call
from nbpatch.edit.edits import Move
from nbpatch.model.problem import Note


def replace_ticks(old: list[Call], new: list[tuple[Moment, str]], editor: Editor) -> None:
    """`new` are statements, each with the one that it goes after."""
    if len(old) == len(new) == 1 and _can_move(old[0].moment, *new[0]):
        editor.add(old[0].moment, Move(old[0].moment.span, new[0][0].span, "after"))
        return
    removable = [tick for tick in old if not _effects(tick)]
    for tick in old:
        if effects := _effects(tick):
            editor.replace_statement(tick.moment, "\n".join(effects))
            continue
        remove_call(editor, tick.moment, tick.node, removable)
        if comment := _heading(tick.moment):
            place = replace(tick.moment.place, line=tick.moment.statement.lineno - 1)
            message = f"`{comment}` is left from the old scheduler's step. Remove it."
            editor.warnings.append(Note(message, place, quotes_comment=True))
    for moment, code in new:
        editor.after(moment, code)


def _can_move(old: Moment, update: Moment, code: str) -> bool:
    """A step takes its comment along, unless that speaks of its old pace."""
    comment, block = _heading(old), old.unit.block(old.statement)
    is_alike = old.unit is update.unit and old.unit.text(old.statement) == code
    is_in_line = len(block) > 1 and old.scope is update.scope
    return bool(comment and "epoch" not in comment.lower() and is_alike and is_in_line)


def _heading(at: Moment) -> str:
    above = at.unit.lines[at.statement.lineno - 2].strip() if at.statement.lineno > 1 else ""
    return above if above.startswith("#") else ""


def _effects(tick: Call) -> list[str]:
    """What has to stay: `scheduler.step(validate())` still has to validate."""
    return [each.text for each in tick.arguments if isinstance(each, Returned)]
