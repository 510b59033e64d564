"""Learn a recipe from two versions of a notebook, and say how much of the edit it holds."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from nbpatch.engine.inspect import inspect_document
from nbpatch.engine.patch import patch_document
from nbpatch.engine.places import move_place
from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import FileOutcome, RunChoice
from nbpatch.model.place import Place
from nbpatch.notebook.bindings import name_bound_by
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.rewrite.excerpts import comments_in, shown
from nbpatch.steps.context import Context
from nbpatch.training.run import Run
from nbpatch.transfer.authoring import DECAYS, Outline
from nbpatch.transfer.compare import compare_runs
from nbpatch.transfer.learn.changes import Change, renamings
from nbpatch.transfer.learn.code import CodeLearner
from nbpatch.transfer.learn.credentials import Credentials
from nbpatch.transfer.learn.settings import (
    LEARNED,
    RECIPE,
    LearnedSettings,
    learn_settings,
    run_pairs,
)
from nbpatch.transfer.learn.version import Version, names_in


@dataclass(frozen=True)
class Piece:
    """A part of the edit. Its place is in the new version, unless it was `removed`."""

    place: Place | None
    code: str
    reason: str = ""
    removed: bool = False


@dataclass(frozen=True)
class Lesson:
    """`recipe` is empty if nothing could be learned. `replay` is its outcome on the old version.

    `explained` is what the `set` step stands for, in the code that nbpatch writes itself.
    """

    recipe: str
    replay: FileOutcome
    uncaptured: tuple[Piece, ...] = ()
    explained: tuple[Piece, ...] = ()
    warnings: tuple[str, ...] = ()


def learn(before: Document, after: Document, run: RunChoice = None) -> Lesson:
    try:
        return _learn(before, after, run)
    except RecursionError:
        raise Refusal(
            "the code is nested too deeply to compare", advice="Write the recipe by hand."
        ) from None


def _learn(before: Document, after: Document, run: RunChoice) -> Lesson:
    contexts = Context(before, run), Context(after, run)
    settings = learn_settings(*contexts)
    contexts[1].run = settings.run
    old = Version(before)
    new = Version(after, old, renamings(old, Version(after)))
    credentials = Credentials([old, new])
    learner = CodeLearner(old, new, contexts[1], settings, credentials)
    learner.learn()

    # The settings come last, so that they apply to the code as the other steps leave it.
    # And another notebook need not have every piece of code that was edited in this one.
    code, last = learner.outline, settings.outline(is_alone=not learner.outline.steps)
    outline = (code.as_optional() if len(code.steps + last.steps) > 1 else code) + last
    replay, replayed = _replay(before, outline, settings)
    pieces = [
        _piece(change, learner.current, new, learner.obstacle(change) or _NO_STEP, old)
        for change in learner.pending
    ]
    pieces += [*_lines_outside_python(before, after), *_imports(Version(replayed), old, new)]
    pieces += [*_renamed(new), *_unknown_parts(settings, run_pairs(*contexts))]
    if replay.status in ("changed", "unchanged"):
        pieces += _unmet_settings(replayed, after, settings)
    explained = (_piece(change, old, new, "", old) for change in learner.explained)
    is_idle = not outline.steps and _comments(before) != _comments(after)
    ignored = ["a recipe holds no comments but those of the code that it adds."] * is_idle
    description = f"Learned from an edit of {credentials.masked(_readable(before.path))}."
    return Lesson(
        outline.text(description) if outline.steps else "",
        replay,
        _tidied(pieces, before, after, credentials),
        _tidied(explained, before, after, credentials),
        (*settings.warnings, *_warnings(learner, *contexts, replayed), *ignored),
    )


_NO_STEP = "no step makes this change, and only this one"


def _readable(path: Path) -> str:
    return "".join(each if each.isprintable() else "?" for each in path.name)


def _replay(
    before: Document, outline: Outline, settings: LearnedSettings
) -> tuple[FileOutcome, Document]:
    if not outline.steps:
        return FileOutcome(before.path, "unchanged"), before
    steps = outline.bound(RECIPE, settings.arguments)
    return patch_document(before, steps, settings.run)


def _piece(change: Change, old: Version, new: Version, reason: str, original: Version) -> Piece:
    if change.new:
        return Piece(new.place(change.new[0]), "", reason)
    place = move_place(old.place(change.old[0]), old.document, original.document)
    return Piece(place, "", reason, removed=True)


def _renamed(new: Version) -> Iterator[Piece]:
    firsts = {node.id: node for node in sorted(names_in(new.top), key=new.start, reverse=True)}
    for now, was in new.renamed.items():
        yield Piece(new.place(firsts[now]), "", f"{was} is renamed {now}; a recipe renames nothing")


def _unknown_parts(settings: LearnedSettings, pairs: list[tuple[Run, Run]]) -> Iterator[Piece]:
    """The parts of a new schedule that are only known when the notebook runs."""
    for _, run in pairs if settings.values.get("schedule") in DECAYS else ():
        warmup, floor = run.setting("warmup_steps"), run.setting("min_lr_ratio")
        if settings.values.get("warmup_steps") == "auto":
            yield Piece(warmup.place, "warmup_steps", f"{warmup.reason}, so the recipe has `auto`")
        if floor.status == "unknown":
            yield Piece(floor.place, "min_lr_ratio", f"{floor.reason}, so the recipe sets none")


def _tidied(
    pieces: Iterable[Piece], before: Document, after: Document, credentials: Credentials
) -> tuple[Piece, ...]:
    """In order, each once, and with its line of code."""
    masked = cache(lambda cell: credentials.masked(cell.source).split("\n"))

    def with_code(piece: Piece) -> Piece:
        if piece.code or not piece.place:
            return piece
        lines = masked((before if piece.removed else after).cell(piece.place.cell))
        return replace(piece, code=shown("".join(lines[piece.place.line - 1 :][:1])))

    found = set(map(with_code, pieces))
    return tuple(sorted(found, key=lambda p: (p.removed, p.place or Place(0, 0), p.reason)))


def _lines_outside_python(before: Document, after: Document) -> Iterator[Piece]:
    was, now = (list(_other_lines(document)) for document in (before, after))
    for ours, theirs, removed in ((now, was, False), (was, now, True)):
        spare = Counter(piece.code for piece in theirs)
        for piece in ours:
            spare[piece.code] -= 1
            if spare[piece.code] < 0:
                yield replace(piece, code="", removed=removed)


def _other_lines(document: Document) -> Iterator[Piece]:
    for cell in document.cells:
        code = parse_cell(cell.source)
        if code.tree is None:
            reason = f"the cell is not Python ({code.error})"
            yield Piece(Place(cell.number, code.error_line), cell.source.strip(), reason)
        for magic in code.magics if code.tree else ():
            line = cell.source.split("\n")[magic.line - 1].strip()
            text = line if magic.text.strip() in line else f"{line}\n{magic.text}"
            yield Piece(
                Place(cell.number, magic.line), text, "recipes do not edit magics or shell lines"
            )


def _imports(replayed: Version, old: Version, new: Version) -> Iterator[Piece]:
    """A step brings the imports that its code needs. One that nothing reads has no such step."""
    for ours, theirs, removed in ((new, old, False), (old, new, True)):
        read = {node.id for node in names_in(ours.top)}
        for alias in (node for node in ours.cell_of if isinstance(node, ast.alias)):
            name = name_bound_by(alias)
            is_open = name in ours.imports and name not in read and name not in theirs.imports
            if is_open and (name in replayed.imports) == removed:
                reason = "a recipe changes only the imports that its code needs"
                yield Piece(ours.place(alias), "", reason, removed)


def _unmet_settings(
    replayed: Document, after: Document, settings: LearnedSettings
) -> Iterator[Piece]:
    """Where the replay trains otherwise than the edit, whatever the code looks like."""
    ours, theirs = (inspect_document(each, curves=True).runs for each in (replayed, after))
    for one, other in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
        for row in compare_runs(one, other, set(LEARNED) - settings.arguments.keys()):
            if row.verdict == "different":
                got, wanted = (each.value or "none" for each in (row.first, row.second))
                reason = row.remark or f"the replay has {got}"
                yield Piece(row.second.place, f"{row.name}: {wanted}", reason)


def _warnings(
    learner: CodeLearner, before: Context, after: Context, replayed: Document
) -> Iterator[str]:
    settings = learner.settings
    if len(before.all_runs) != len(after.all_runs) and before.all_runs and not settings.values:
        yield "the number of training runs changed. To learn one run's settings, give --run N."
    if settings.run and before.run is None:
        yield f"this notebook has several runs: apply the recipe to it with --run {settings.run}."
    has_decay = settings.values.get("schedule") in DECAYS
    for ours, theirs in run_pairs(Context(replayed, settings.run), after)[:1] if has_decay else ():
        got, wanted = ours.schedule_length().value, theirs.schedule_length().value
        if got and wanted and got != wanted:
            yield (
                f"the edit spreads the decay over {wanted:,} steps. The recipe works the length "
                f"out for each notebook, and here gets {got:,}. --set total_steps=N gives one."
            )
    for old, new in run_pairs(before, after)[:1]:
        was, now = (run.setting("schedule").value for run in (old, new))
        if now not in (was, None, *DECAYS):
            yield (
                f"`set` writes cosine and linear schedules, and the new one is {now}. It carries "
                "only to notebooks whose code matches."
            )
    for nodes in learner.displaced:
        yield (
            f"{learner.target.place(nodes[0])}: this goes to the nearest named place of the run, "
            "which is not just where the edit has it."
        )
    if names := sorted(learner.needs):
        yield f"new code uses {', '.join(names)}, which a notebook that matches must define too."


def _comments(document: Document) -> Counter[str]:
    return Counter(
        each for cell in document.cells for each in comments_in(parse_cell(cell.source).python)
    )
