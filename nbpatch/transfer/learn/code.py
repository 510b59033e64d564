"""Find a step for each change that no setting accounts for. Only a replay accepts one."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from nbpatch.engine.patch import patch_document
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.notebook.bindings import bound_names
from nbpatch.notebook.document import Document
from nbpatch.recipe.model import ROLES
from nbpatch.steps.context import Context
from nbpatch.training.run import Run
from nbpatch.transfer.authoring import Outline
from nbpatch.transfer.learn.additions import joined, propose_inserts
from nbpatch.transfer.learn.changes import Change, changes, tally
from nbpatch.transfer.learn.coverage import SettingsCode, is_covered, parameters_of
from nbpatch.transfer.learn.credentials import Credentials
from nbpatch.transfer.learn.proposals import Proposal, Proposer
from nbpatch.transfer.learn.settings import RECIPE, LearnedSettings
from nbpatch.transfer.learn.version import DEFINITIONS, Version, names_in
from nbpatch.transfer.learn.wording import PatternWriter

MOST_CHANGES = 60
Group = Sequence[Change]


@dataclass
class CodeLearner:
    """Adds steps until the old version becomes `target`. `current` has the steps so far."""

    current: Version
    target: Version
    after: Context
    settings: LearnedSettings
    credentials: Credentials
    outline: Outline = field(default_factory=Outline)
    displaced: list[Sequence[ast.AST]] = field(default_factory=list)
    needs: set[str] = field(default_factory=set)
    inserted: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.original = self.current
        self.context = self._before = Context(self.current.document, self.settings.run)
        self.changes = changes(self.current, self.target)
        replayed = tally(changes(Version(self.settings.replayed), self.target))
        self._made_by_set = tally(self.changes).keys() - replayed.keys()
        old_runs, new_runs = _runs(self.context), _runs(self.after)
        ramps = {run.setting("warmup_steps").status for run in (*old_runs, *new_runs)}
        values = self.settings.whole
        self._whole_schedule = "schedule" in values or ("warmup_steps" in values and len(ramps) > 1)
        self._new_settings_code = SettingsCode(self.target, new_runs, values, self._whole_schedule)
        self.covered = self._covered()
        self.explained = list(self.covered)

    def learn(self) -> None:
        if len(self.pending) > MOST_CHANGES:
            raise Refusal(
                f"{len(self.pending)} pieces of code differ, and a recipe is learned from at "
                f"most {MOST_CHANGES}",
                advice="Learn a smaller edit. For different notebooks, use `nbpatch migrate`.",
            )
        # A step may need one further down first, as when a definition goes after its last use.
        while self._pass():
            pass
        self._join_inserts()

    @property
    def pending(self) -> list[Change]:
        return [change for change in self.changes if change not in self.covered]

    @cached_property
    def _roles(self) -> dict[str, str]:
        contexts = (each for each in (self._before, self.after) if _runs(each))
        return {text: r for each in contexts for r in ROLES for text in each.role_expressions(r)}

    def obstacle(self, change: Change) -> str:
        """Why no step is to be tried for a change, if there is a reason."""
        old, new = self.current, self.target
        if change.kind == "order" and isinstance(old.parents[change.old[0]], ast.Module):
            return "a recipe does not reorder cells or top-level code"
        if self.credentials.appear_in(_texts(new, change.new)):
            return "it may hold a credential"
        undone = change.key[::-1] if isinstance(change.key, tuple) else None
        if change.kind == "statements" and any(other.key == undone for other in self.pending):
            return "it moves into or out of a block"
        return "it changes a function's required parameters" if self._breaks_calls(change) else ""

    def _breaks_calls(self, change: Change) -> bool:
        """A signature and its calls have to change together, which separate steps cannot ensure."""
        if change.kind == "header":
            name = getattr(change.old[0], "name", "")
        else:
            callee = getattr(change.within[0], "func", None) if change.within else None
            is_item = not (change.old and change.new)
            name = getattr(callee, "id", "") if is_item else ""
        pair = [version.definitions.get(name) for version in (self.current, self.target)]
        if not (pair[0] and pair[1]):
            return False
        is_call = change.kind != "header"
        return parameters_of(pair[0], is_call) != parameters_of(pair[1], is_call)

    def _pass(self) -> bool:
        tried: set[Hashable] = set()
        count = len(self.outline.steps)
        while group := next((g for g in self._groups() if _keys(g) not in tried), None):
            distinct = {repr(each.outline): each for each in self._proposals(group)}
            if not any(self._accepts(each, group) for each in distinct.values()):
                tried.add(_keys(group))
        return bool(tried) and len(self.outline.steps) > count

    def _groups(self) -> Iterator[Group]:
        """Changes that belong together, and then each by itself where that is safe."""
        free = [change for change in dict.fromkeys(self.pending) if not self.obstacle(change)]
        together: dict[Hashable, list[Change]] = {}
        for change in free:
            is_item = change.label is not None
            together.setdefault(change.within if is_item else change.hunk or change, []).append(
                change
            )
        for group in together.values():
            # Each keyword is an edit of its own, unless one takes the place of another.
            if all(str(change.label).endswith("=") for change in group):
                is_swap = not any(map(all, _sides(group)))
                yield from ([each] for each in group if (each.old and each.new) or not is_swap)
            yield group
            if group[0].kind == "statements" and not all(map(any, _sides(group))):
                cells = groupby(group, lambda c: [self.target.cell_of[node] for node in c.new])
                yield from (list(part) for _, part in cells)
                yield from ([change] for change in group)

    def _proposals(self, group: Group) -> Iterator[Proposal]:
        roles = self._roles
        params = self.settings.outline().params | self.outline.params
        is_addition = all(change.kind == "statements" and not change.old for change in group)
        if is_addition and (runs := _runs(self.context)):
            versions, words = (self.current, self.target), PatternWriter(params, roles)
            yield from propose_inserts(group, versions, runs[0], words, self.inserted)
        others = {
            node
            for change in self.changes
            if change.kind == "expression" and change not in group and not change.is_callee
            for node in change.old
        }
        proposer = Proposer(self.current, self.target, roles, params, others, self.inserted)
        yield from proposer.propose(group)

    def _accepts(self, proposal: Proposal, group: Group) -> bool:
        """Takes the step if it makes these changes and no other, and the recipe then settles."""
        step = proposal.outline.steps[0]
        if self.credentials.appear_in(_scalars([step, proposal.outline.params])):
            return False
        outline = self.outline + proposal.outline
        patched = self._apply(proposal.outline, self.current.document)
        if patched is None or patched is self.current.document:
            return False
        added = [node for change in group for node in change.new]
        displaced = [*self.displaced, *[added] * proposal.displaced]
        version = Version(patched)
        left = changes(version, self.target, self._floating(displaced))
        if not tally(left) <= tally(self.changes) - tally(group):
            return False
        if self._apply(outline, patched) is not patched:
            return False
        self.outline, self.displaced, self.changes = outline, displaced, left
        self.current, self.context = version, Context(patched, self.settings.run)
        self.covered = self._covered()
        self.needs |= proposal.needs
        if "insert" in step:
            self.inserted |= _top_names(added) - self.original.locals
        return True

    def _floating(self, displaced: Sequence[Sequence[ast.AST]]) -> set[int]:
        return {self.target.key(node) for nodes in displaced for node in nodes}

    def _apply(self, outline: Outline, document: Document) -> Document | None:
        """The same document if nothing changes, and None if the steps cannot be applied."""
        try:
            steps = outline.as_optional().bound(RECIPE)
        except NbpatchError:
            return None
        outcome, patched = patch_document(document, steps, self.settings.run)
        if outcome.status in ("unchanged", "skipped"):
            return document
        return patched if outcome.status == "changed" else None

    def _covered(self) -> set[Change]:
        if not self.settings.whole:
            return set()
        values, runs = self.settings.whole, _runs(self.context)
        old = SettingsCode(self.current, runs, values, self._whole_schedule)
        return {
            change
            for change in self.changes
            if change.key in self._made_by_set or is_covered(change, old, self._new_settings_code)
        }

    def _join_inserts(self) -> None:
        """The names that inserts bring must not overwrite another notebook's."""
        steps = self.outline.steps
        words = [set(_words(step)) & self.inserted for step in steps]
        users = [step for step, used in zip(steps, words, strict=True) if used]
        if not users or not all("insert" in step for step in users):
            return
        merged = joined(users, self.inserted)
        kept = [merged if step is users[-1] else step for step in steps if step not in users[:-1]]
        outline = Outline(self.outline.params, kept)
        patched = self._apply(outline, self.original.document)
        floating = self._floating(self.displaced)
        if patched and tally(changes(Version(patched), self.target, floating)) <= tally(
            self.changes
        ):
            self.outline = outline


def _runs(context: Context) -> list[Run]:
    has_it = not isinstance(context.run, int) or context.run <= len(context.all_runs)
    return context.chosen if context.all_runs and has_it else []


def _keys(group: Group) -> Hashable:
    return frozenset(Counter(change.key for change in group).items())


def _sides(group: Group) -> list[list[bool]]:
    return [[bool(change.old) for change in group], [bool(change.new) for change in group]]


def _texts(version: Version, nodes: Sequence[ast.AST]) -> Iterator[str]:
    constants = (version.constants.get(name.id) for name in names_in(nodes))
    return (version.text(node) for node in (*nodes, *filter(None, constants)))


def _scalars(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _scalars(each)
    else:
        yield str(data)


def _words(step: dict[str, Any]) -> Iterator[str]:
    return (word for text in _scalars(step) for word in re.findall(r"\w+", text))


def _top_names(statements: Sequence[ast.AST]) -> set[str]:
    """What the statements define for the code after them."""
    defined = {each.name for each in statements if isinstance(each, DEFINITIONS)}
    assignments = (each for each in statements if isinstance(each, ast.Assign | ast.AnnAssign))
    return defined | bound_names(assignments)
