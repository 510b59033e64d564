"""The smallest differences between two versions' code."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache
from typing import Literal

from nbpatch.model.errors import Refusal
from nbpatch.recipe.pattern import dotted, fields
from nbpatch.transfer.learn.version import DEFINITIONS, Version, blocks_of, is_block

MOST_STATEMENTS = 300  # that differ in one block
_ALIKE = 0.5
_CALLEE = "callee"


@dataclass(frozen=True)
class Change:
    """Old nodes that became new ones. Either side may be empty.

    An `expression` has the old and the new node that it is `within`, and for an item of a call or
    a dict, its `label`. A `header` is a compound statement less its blocks. `statements` stand
    between the old version's `previous` and `following`, and share a `hunk` with their neighbours.
    """

    kind: Literal["expression", "header", "statements", "order"]
    old: tuple[ast.AST, ...]
    new: tuple[ast.AST, ...]
    key: Hashable
    within: tuple[ast.AST, ast.AST] | None = None
    label: Hashable = None
    previous: ast.stmt | None = None
    following: ast.stmt | None = None
    hunk: Hashable = None

    @property
    def is_callee(self) -> bool:
        return self.label == (_CALLEE,)


def changes(old: Version, new: Version, floating: Collection[int] = ()) -> list[Change]:
    """Statements with a `floating` key may stand anywhere in their block."""
    return list(_Differ(old, new, floating).block(old.top, new.top, is_top=True))


def renamings(old: Version, new: Version) -> dict[str, str]:
    """For each variable that has only a new name, its old one."""
    lost, gained = old.locals - new.locals, new.locals - old.locals
    pairs = {
        (now.id, was.id)
        for change in (changes(old, new) if lost and gained else ())
        for one, other in zip(change.old, change.new, strict=False)
        for was, now in zip(ast.walk(one), ast.walk(other), strict=False)
        if isinstance(was, ast.Name) and isinstance(now, ast.Name)
        if was.id in lost and now.id in gained and change.kind == "expression"
    }
    uses = Counter(name for pair in pairs for name in pair)
    return {now: was for now, was in pairs if uses[now] == uses[was] == 1}


def tally(found: Sequence[Change]) -> Counter[Hashable]:
    return Counter("order" if change.kind == "order" else change.key for change in found)


def items_of(node: ast.AST) -> dict[Hashable, ast.expr] | None:
    """A call's arguments or a dict's values, each by its position or by the text before it."""
    pairs: list[tuple[Hashable, ast.expr]]
    if isinstance(node, ast.Call):
        pairs = [*enumerate(node.args)]
        pairs += [(f"{each.arg}=" if each.arg else "**", each.value) for each in node.keywords]
    elif isinstance(node, ast.Dict):
        keys = (f"{_quoted(key)}: " if key else "**" for key in node.keys)
        pairs = [*zip(keys, node.values, strict=True)]
    else:
        return None
    return dict(pairs) if len(dict(pairs)) == len(pairs) else None


def _quoted(key: ast.expr) -> str:
    text = ast.unparse(key)
    return text if '"' in text else text.replace("'", '"')


class _Differ:
    def __init__(self, old: Version, new: Version, floating: Collection[int]) -> None:
        self.old, self.new, self.floating = old, new, floating
        self.parts = cache(_parts)

    def block(
        self, olds: list[ast.stmt], news: list[ast.stmt], is_top: bool = False
    ) -> Iterator[Change]:
        olds, news = self.old.code(olds), self.new.code(news)
        old_keys, new_keys = [*map(self.old.key, olds)], [*map(self.new.key, news)]
        if old_keys == new_keys:
            return
        opcodes = SequenceMatcher(None, old_keys, new_keys, autojunk=False).get_opcodes()
        partners = {
            j + n: i + n for tag, i, end, j, _ in opcodes if tag == "equal" for n in range(end - i)
        }
        gaps = [(range(*op[1:3]), range(*op[3:])) for op in opcodes if op[0] != "equal"]
        partners |= self._pair(olds, news, gaps, is_top)
        kept, last = set(partners.values()), -1
        for j, statement in enumerate([*news, None]):
            if statement is None or j in partners:
                i = len(olds) if statement is None else partners[j]
                yield from self._removed(olds, i, kept)
                if statement and old_keys[i] != new_keys[j]:
                    yield from self._statement(olds[i], statement)
                last = i
            else:
                following = next((n for n in range(last + 1, len(olds)) if n in kept), len(olds))
                key = (None, new_keys[j])
                yield _between(Change("statements", (), (statement,), key), olds, last, following)
        yield from self._order(olds, news, partners)

    def _removed(self, olds: list[ast.stmt], end: int, kept: set[int]) -> Iterator[Change]:
        """Those that stood just above the one at `end`."""
        start = next((n for n in reversed(range(end)) if n in kept), -1)
        for statement in olds[start + 1 : end]:
            key = (self.old.key(statement), None)
            yield _between(Change("statements", (statement,), (), key), olds, start, end)

    def _pair(
        self,
        olds: list[ast.stmt],
        news: list[ast.stmt],
        gaps: list[tuple[range, range]],
        is_top: bool,
    ) -> dict[int, int]:
        """For each new statement that was moved or edited, the old one that it was."""
        left, right = ([(n, gap) for gap in gaps for n in gap[side]] for side in (0, 1))
        if max(len(left), len(right)) > MOST_STATEMENTS:
            raise Refusal(
                f"more than {MOST_STATEMENTS} statements differ, which is too many for one edit",
                advice="Give two versions of one notebook. For different notebooks, use "
                "`nbpatch migrate`.",
            )
        scores = [
            (self._likeness(olds[i], news[j], ours is theirs, is_top), i, j)
            for i, ours in left
            for j, theirs in right
            if type(olds[i]) is type(news[j])
        ]
        partners: dict[int, int] = {}
        for score, i, j in sorted(scores, key=lambda each: -each[0]):
            if score >= _ALIKE and j not in partners and i not in partners.values():
                partners[j] = i
        return partners

    def _likeness(self, old: ast.stmt, new: ast.stmt, is_near: bool, is_top: bool) -> float:
        if self.old.key(old) == self.new.key(new):
            return 3.0 + is_near
        if not (is_near or is_top):
            return 0.0
        ours, theirs = self.parts(self.old, old), self.parts(self.new, new)
        share = 2 * (ours & theirs).total() / (ours.total() + theirs.total())
        subjects = _subject(self.old, old), _subject(self.new, new)
        if subjects[0] != subjects[1] and isinstance(old, (ast.Assign, ast.AnnAssign)):
            # Two settings with one value are not one setting, renamed.
            is_renamed = is_near and isinstance(old.value, ast.Call) and share > _ALIKE
            return share * is_renamed
        is_named = subjects[0] is not None and subjects[0] == subjects[1]
        if isinstance(old, ast.Expr) and not is_near:
            return 0.0
        return share + is_named + is_near / 10

    def _order(
        self, olds: list[ast.stmt], news: list[ast.stmt], partners: dict[int, int]
    ) -> Iterator[Change]:
        """One change for each statement that is out of place, each with the whole stretch."""
        pairs = sorted(partners.items())
        pairs = [(j, i) for j, i in pairs if self.new.key(news[j]) not in self.floating]
        order = [i for _, i in pairs]
        astray = [pair for pair, i in zip(pairs, sorted(order), strict=True) if pair[1] != i]
        if not astray:
            return
        old = olds[min(i for _, i in astray) : max(i for _, i in astray) + 1]
        new = news[astray[0][0] : astray[-1][0] + 1]
        key = (tuple(map(self.old.key, old)), tuple(map(self.new.key, new)))
        matcher = SequenceMatcher(None, sorted(order), order, autojunk=False)
        in_place = sum(block.size for block in matcher.get_matching_blocks())
        yield from [Change("order", tuple(old), tuple(new), key)] * (len(order) - in_place)

    def _statement(self, old: ast.stmt, new: ast.stmt) -> Iterator[Change]:
        ours, theirs = blocks_of(old), blocks_of(new)
        inner = self._inside(old, new)
        if len(ours) != len(theirs) or (inner is None and not ours):
            key = (self.old.key(old), self.new.key(new))
            yield Change("statements", (old,), (new,), key, hunk=old)
            return
        if inner is None:
            headers = (_header_key(self.old, old), _header_key(self.new, new))
            inner = [Change("header", (old,), (new,), headers)]
        yield from inner
        for olds, news in zip(ours, theirs, strict=True):
            yield from self.block(olds, news)

    def _inside(self, old: ast.AST, new: ast.AST) -> list[Change] | None:
        """The changes among two nodes' own expressions; None if they are not of one shape."""
        if type(old) is not type(new):
            return None
        found: list[Change] = []
        for name, ours in fields(old):
            if is_block(ours, name):
                continue
            theirs = getattr(new, name)
            olds, news = (ours, theirs) if isinstance(ours, list) else ([ours], [theirs])
            if len(olds) != len(news):
                return None
            for one, other in zip(olds, news, strict=True):
                if isinstance(one, ast.expr) and isinstance(other, ast.expr):
                    found += self._expression(one, other, (old, new))
                elif isinstance(one, ast.arg) and self.old.key(one) == self.new.key(other):
                    continue
                elif not isinstance(one, ast.AST):
                    if repr(one) != repr(other):
                        return None
                elif (inner := self._inside(one, other)) is None:
                    return None
                else:
                    found += inner
        return found

    def _expression(
        self, old: ast.expr, new: ast.expr, within: tuple[ast.AST, ast.AST], label: Hashable = None
    ) -> list[Change]:
        keys = self.old.key(old), self.new.key(new)
        if keys[0] == keys[1]:
            return []
        is_wrapped = keys[0] in self.parts(self.new, new) or keys[1] in self.parts(self.old, old)
        is_whole = is_wrapped or dotted(old) or isinstance(old, ast.JoinedStr | ast.Constant)
        if not is_whole and type(old) is type(new):
            has_items = isinstance(old, ast.Call | ast.Dict)
            if inner := self._items(old, new) if has_items else self._inside(old, new):
                return inner
        owner = _subject(self.old, within[0]) if isinstance(within[0], ast.stmt) else label
        return [Change("expression", (old,), (new,), (owner, *keys), within, label)]

    def _items(self, old: ast.expr, new: ast.expr) -> list[Change] | None:
        ours, theirs = items_of(old), items_of(new)
        if ours is None or theirs is None:
            return None
        found = []
        if isinstance(old, ast.Call) and isinstance(new, ast.Call):
            pairs = zip(old.args, new.args, strict=False)
            is_shifted = any(self.old.key(one) != self.new.key(other) for one, other in pairs)
            if is_shifted and len(old.args) != len(new.args):
                return None
            found += self._expression(old.func, new.func, (old, new), (_CALLEE,))
        for label in {**ours, **theirs}:
            if label in ours and label in theirs:
                found += self._expression(ours[label], theirs[label], (old, new), label)
            elif label in ours:
                key = (label, self.old.key(ours[label]), None)
                found.append(Change("expression", (ours[label],), (), key, (old, new), label))
            else:
                added = (label, None, self.new.key(theirs[label]))
                found.append(Change("expression", (), (theirs[label],), added, (old, new), label))
        return found


def _between(change: Change, olds: list[ast.stmt], above: int, below: int) -> Change:
    previous = olds[above] if above >= 0 else None
    following = olds[below] if below < len(olds) else None
    hunk = (previous, following) if previous or following else olds[0] if olds else None
    return replace(change, previous=previous, following=following, hunk=hunk)


def _parts(version: Version, node: ast.AST) -> Counter[int]:
    kinds = (ast.expr, ast.stmt, ast.keyword)
    return Counter(version.key(each) for each in ast.walk(node) if isinstance(each, kinds))


def _subject(version: Version, statement: ast.AST) -> Hashable:
    """What a statement defines, sets or calls."""
    match statement:
        case ast.Assign([target]) | ast.AnnAssign(target) | ast.AugAssign(target):
            return version.key(target)
        case ast.Expr(ast.Call(target)) | ast.For(target):
            return version.key(target)
        case ast.If(target) | ast.While(target) | ast.With([ast.withitem(target), *_]):
            return version.key(target)
        case ast.Return() | ast.Try():
            return type(statement).__name__
    return statement.name if isinstance(statement, DEFINITIONS) else None


def _header_key(version: Version, statement: ast.stmt) -> Hashable:
    children = ast.iter_child_nodes(statement)
    header = (each for each in children if not isinstance(each, ast.stmt | ast.ExceptHandler))
    return (getattr(statement, "name", ""), *map(version.key, header))
