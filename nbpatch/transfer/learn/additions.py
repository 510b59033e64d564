"""Added code as an `insert`, which finds its place in any notebook's run."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from nbpatch.change.insertion_points import InsertionPoint, insertion_points
from nbpatch.model.errors import Refusal
from nbpatch.notebook.bindings import bound_names
from nbpatch.recipe.model import ROLES
from nbpatch.training.run import Run
from nbpatch.transfer.authoring import Inline, Outline
from nbpatch.transfer.learn.changes import Change
from nbpatch.transfer.learn.proposals import Proposal
from nbpatch.transfer.learn.version import Position, Version
from nbpatch.transfer.learn.wording import PatternWriter

IN_LOOP = (
    *("after-step", "before-backward", "after-backward", "gradients", "before-step"),
    *("end-of-epoch", "start-of-turn"),
)
AROUND = ("setup", "start", "end")
_HAND_WRITTEN = ("torch", "accelerate")


def propose_inserts(
    group: Sequence[Change],
    versions: tuple[Version, Version],
    run: Run,
    words: PatternWriter,
    inserted: Collection[str],
) -> Iterator[Proposal]:
    """Only for code that needs no name but roles, imports and those `inserted` before."""
    old, new = versions
    statements = [node for change in group for node in change.new]
    code = "\n".join(words.code(new, node, comments=True) for node in statements)
    if (
        words.literal
        - (bound_names(statements) - old.locals)
        - _loop_names(statements)
        - {*inserted}
    ):
        return
    # The place that the edit chose has to be in the run, and so do the roles' objects.
    first = group[0]
    neighbour = first.previous or first.following
    if neighbour is None:
        return
    gap = _Gap(old, first.previous, first.following)
    places = {place: _spots(run, place) for place in (*IN_LOOP, *AROUND)}
    exact = [place for place, found in places.items() if any(map(gap.is_at, found))]
    near = [
        place
        for place, found in places.items()
        if any(gap.is_near(place, s, run, code) for s in found)
    ]
    for place in dict.fromkeys([*exact, *near]):
        yield Proposal(Outline(words.params, [_step(place, code, words)]), place not in exact)


def _step(place: str, code: str, words: PatternWriter) -> dict[str, Any]:
    body = _placed(place, code)
    if imports := sorted({*words.imports.values(), *words.implied}):
        body["imports"] = imports
    needs_loop = place in IN_LOOP or any(f"${role}" in code for role in ROLES if role != "model")
    return {"insert": body} | ({"when": Inline(framework=[*_HAND_WRITTEN])} if needs_loop else {})


def _placed(place: str, code: str) -> dict[str, Any]:
    side, _, event = place.partition("-")
    return ({side: event} if side in ("before", "after") else {"at": place}) | {"code": code}


def _spots(run: Run, place: str) -> list[InsertionPoint]:
    try:
        return [point for point in insertion_points(run, place) if not point.anchor.unit.module]
    except Refusal:
        return []


def _loop_names(statements: Sequence[ast.AST]) -> set[str]:
    """Names that the code binds for its own use, even if the notebook has the same."""
    nodes = [each for statement in statements for each in ast.walk(statement)]
    targets = [each.target for each in nodes if isinstance(each, ast.For | ast.comprehension)]
    local = [
        each for each in nodes if isinstance(each, ast.FunctionDef | ast.Lambda | ast.withitem)
    ]
    return bound_names([*targets, *local])


class _Gap:
    """Where in the old version the code was added."""

    def __init__(self, old: Version, previous: ast.stmt | None, following: ast.stmt | None) -> None:
        self.old, self.previous, self.following = old, previous, following
        self.neighbour = neighbour = previous or following
        assert neighbour
        cell, line, column = old.start(neighbour)
        self.position = (cell, line, column + (1 if previous else -1))
        self.parent = old.parents[neighbour]

    def is_at(self, point: InsertionPoint) -> bool:
        beside = self.previous if point.side == "after" else self.following
        return beside is not None and self.old.start(beside) == _position(point)

    def is_near(self, place: str, point: InsertionPoint, run: Run, code: str) -> bool:
        """Whether only code that is unlikely to matter lies between the two."""
        at, is_top = _position(point), isinstance(self.parent, ast.Module)
        if place in AROUND:
            start = run.moment.at_depth(0)
            begins = (start.unit.cell, start.statement.lineno, start.statement.col_offset)
            made = [model.root.place for model in run.models if model.root.place]
            is_early = all(self.position < (each.cell, each.line) for each in made)
            is_before = self.position < begins
            fits = {"start": is_before and is_early, "setup": is_before, "end": not is_before}
            is_first = place == "setup" and is_early and "seed" in code.lower()
            return is_top and fits[place] and not is_first
        siblings = [] if is_top else list(ast.iter_child_nodes(self.parent))
        starts = [self.old.start(each) for each in siblings if isinstance(each, ast.stmt)]
        if at not in starts or "grad" in code:
            return False
        if place == "end-of-epoch":
            loops = (self.old.start(each) for each in siblings if isinstance(each, ast.For))
            return any(loop < self.position for loop in loops)
        return place == "after-step" and at < self.position


def _position(point: InsertionPoint) -> Position:
    statement = point.anchor.statement
    return point.anchor.unit.cell, statement.lineno, statement.col_offset


def joined(steps: Sequence[Mapping[str, Any]], names: Collection[str]) -> dict[str, Any]:
    """Inserts that share `names` as one step, which renames those that a notebook has already."""
    code: dict[str, str] = {}
    for body in (step["insert"] for step in steps):
        side = next(side for side in ("at", "before", "after") if side in body)
        place = body[side] if side == "at" else f"{side}-{body[side]}"
        code[place] = "\n".join(filter(None, (code.get(place), body["code"])))
    imports = sorted({line for step in steps for line in step["insert"].get("imports", ())})
    (place, only), *others = code.items()
    placed = {"code": code} if others else _placed(place, only)
    body = {**placed, "global": sorted(names)} | ({"imports": imports} if imports else {})
    return {"insert": body} | next(({"when": s["when"]} for s in steps if "when" in s), {})
