"""The reports of `nbpatch learn`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import click

from nbpatch.model.outcomes import FileResult
from nbpatch.model.wording import counted
from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report.envelope import place_fields, report_json
from nbpatch.report.formats import json, text
from nbpatch.report.safe import one_line, readable
from nbpatch.report.view import View
from nbpatch.transfer.learn.lesson import Lesson, Piece

_VIEW = View(dry_run=True)


@dataclass(frozen=True)
class LessonFiles:
    """What the two versions are called in a report, and the file that the recipe went to."""

    before: str
    after: str
    written: Path | None = None


def render_text(lesson: Lesson, names: LessonFiles) -> str:
    return "".join(f"{line}\n" for line in _lines(lesson, names))


def render_json(lesson: Lesson, names: LessonFiles) -> str:
    replay = json.file_entry(FileResult(lesson.replay), _VIEW)
    entry = {
        "path": names.before,
        "status": replay["status"] if lesson.recipe else "skipped",
        "reason": replay["reason"] if lesson.recipe else _nothing(lesson),
        "steps": replay["steps"],
        "warnings": [mask_secrets(warning) for warning in lesson.warnings],
        "uncaptured": [_piece_json(piece, names) for piece in lesson.uncaptured],
        "explained": [_piece_json(piece, names) for piece in lesson.explained],
        "recipe": lesson.recipe or None,
        "written": str(names.written) if names.written else None,
    }
    return report_json([entry, {"path": names.after}])


RENDERERS = {"text": render_text, "json": render_json}


def _lines(lesson: Lesson, names: LessonFiles) -> Iterator[str]:
    before = one_line(names.before)
    if not lesson.recipe:
        yield f"{before}: {_nothing(lesson)}"
    else:
        yield from [f"Wrote {one_line(str(names.written))}."] if names.written else []
        replay = FileResult(replace(lesson.replay, warnings=()))
        headline, *rest = text.file_lines(replay, _VIEW)
        has_failed = lesson.replay.status not in ("changed", "unchanged")
        yield f"Replayed on {headline}" if has_failed else f"Replayed on {before}:"
        yield from rest
    if lesson.explained:
        yield f"The settings stand for {counted(len(lesson.explained), 'edited line')}."
    for warning in lesson.warnings:
        yield f"{click.style('warning', fg='yellow')}: {readable(warning)}"
    if lesson.uncaptured:
        yield click.style("Not captured:", fg="yellow")
    elif lesson.recipe and lesson.replay.status in ("changed", "unchanged"):
        yield "Every change to the code is captured."
    for piece in lesson.uncaptured:
        place = ", ".join(filter(None, (_name(piece, names), str(piece.place or ""))))
        yield one_line(f"  {place}: {'removed: ' * piece.removed}{piece.code}")
        yield f"      {readable(piece.reason)}"


def _nothing(lesson: Lesson) -> str:
    why = "no change could be captured" if lesson.uncaptured else "the code is the same"
    return f"nothing to learn: {why}. No recipe was written."


def _name(piece: Piece, names: LessonFiles) -> str:
    return names.before if piece.removed else names.after


def _piece_json(piece: Piece, names: LessonFiles) -> dict[str, object]:
    return {
        "path": _name(piece, names),
        **place_fields(piece.place),
        "code": piece.code,
        "removed": piece.removed,
        "reason": mask_secrets(piece.reason),
    }
