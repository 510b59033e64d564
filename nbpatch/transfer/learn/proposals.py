"""The steps that might make a change, from the most general to the most particular."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nbpatch.recipe.pattern import dotted
from nbpatch.rewrite.excerpts import indented
from nbpatch.transfer.authoring import Outline
from nbpatch.transfer.learn.changes import Change, items_of
from nbpatch.transfer.learn.version import Version, blocks_of
from nbpatch.transfer.learn.wording import PatternWriter

_LONGEST_LIST = 80
_LOOSE = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Lambda, ast.UnaryOp, ast.Tuple)
_TIGHT = (ast.BinOp, ast.BoolOp, ast.Compare, ast.UnaryOp, ast.Attribute)

# Writes a rewrite's `find` and `replace`, in that order.
Sides = tuple[Callable[[PatternWriter], str], Callable[[PatternWriter], str]]
# The statements above and below a change.
Frame = tuple[ast.stmt | None, ast.stmt | None]


@dataclass(frozen=True)
class Proposal:
    """A step that is `displaced` puts its code near where the edit has it, but not just there.

    `needs` are names that the notebook must have, though the step does not look for them.
    """

    outline: Outline
    displaced: bool = False
    needs: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Proposer:
    """Proposes steps for a group of changes.

    `others` are the old expressions that other steps change, which a pattern leaves open.
    `inserted` are the names that earlier steps bring to every notebook.
    """

    old: Version
    new: Version
    roles: Mapping[str, str]
    params: Mapping[str, Mapping[str, str]]
    others: Collection[ast.AST]
    inserted: Collection[str]

    def propose(self, group: Sequence[Change]) -> Iterator[Proposal]:
        first = group[0]
        olds = [node for change in group for node in change.old]
        news = [node for change in group for node in change.new]
        if first.kind == "expression":
            yield from self._assign(group)
            yield from self._in_call(group)
            yield from self._in_context(group)
        elif first.kind == "header":
            sides = (
                lambda words: words.code(self.old, olds[0], outline=True),
                lambda words: words.code(self.new, news[0], outline=True),
            )
            yield from self._rewrites(sides, is_statement=True)
        else:
            yield from self._statements(olds, news, first.previous, group[-1].following)

    def _assign(self, group: Sequence[Change]) -> Iterator[Proposal]:
        assert group[0].within
        old, new = map(Version.statement, (self.old, self.new), group[0].within)
        match old, new:
            case (
                (ast.Assign([target], was) | ast.AnnAssign(target, _, was)),
                (ast.Assign(value=now) | ast.AnnAssign(value=now)),
            ) if was and now and (parts := dotted(target)):
                pass
            case _:
                return
        made = (each for value in (was, now) for each in ast.walk(value))
        is_plain = not any(isinstance(each, ast.Call | ast.Dict) for each in made)
        is_setting = is_plain or (parts[-1].isupper() and group[0].old == (was,))
        owners = [each for each in self.old.ancestors(old) if blocks_of(each)]
        if is_setting and all(isinstance(each, ast.ClassDef | ast.FunctionDef) for each in owners):
            words = PatternWriter(self.params)
            value = words.value(self.new, now, parts[-1])
            classes = [each.name for each in owners[::-1] if isinstance(each, ast.ClassDef)]
            name = ".".join([*classes, *parts[parts[0] == "self" :]])
            # In a function, a short name says too little to be looked for in other notebooks.
            if len(classes) == len(owners) or parts[-1].isupper() or parts[0] == "self":
                yield Proposal(Outline(words.params, [{"assign": {name: value}}]))

    def _in_call(self, group: Sequence[Change]) -> Iterator[Proposal]:
        """A change of callee alone, or of keywords alone, whatever the other arguments."""
        assert group[0].within
        old, new = group[0].within
        if not (isinstance(old, ast.Call) and isinstance(new, ast.Call)):
            return
        keywords = [each for each in group if str(each.label).endswith("=")]
        is_renamed = len(group) == 1 and group[0].is_callee
        if not (is_renamed or len(keywords) == len(group)):
            return

        def find(words: PatternWriter) -> str:
            given = [f"{c.label}{words.code(self.old, c.old[0])}" for c in keywords if c.old]
            rest = "$$" + words.hole("rest", "args")
            return f"{self._callee(words, old)}({', '.join([rest, *given])})"

        def replacement(words: PatternWriter) -> str:
            given = [f"{c.label}{self._new_value(words, c)}" for c in keywords if c.new]
            callee = words.code(self.new, new.func) if is_renamed else self._callee(words, old)
            return f"{callee}({', '.join(['$$' + words.hole('rest', 'args'), *given])})"

        unless = [f"$_($$$_, {each.label}$_)" for each in keywords if not each.old]
        # Without a callee that says what it is, this would be every call.
        probe = PatternWriter(self.params, self.roles)
        probe.code(self.old, old.func)
        if probe.is_anchored:
            yield from self._rewrites((find, replacement), is_statement=False, unless=unless)

    def _callee(self, words: PatternWriter, call: ast.Call) -> str:
        return words.code(self.old, call.func, self._open(words, call.func))

    def _in_context(self, group: Sequence[Change]) -> Iterator[Proposal]:
        """With the calls around it, one more at a time, and at last the whole statement."""
        first = group[0]
        assert first.within
        is_item = first.label is not None
        focus = first.within[0] if is_item else first.old[0]
        statement = self.old.statement(focus)
        around = list(self.old.ancestors(focus))
        calls = [each for each in around[: around.index(statement)] if isinstance(each, ast.Call)]

        def write(context: ast.AST, is_new: bool, words: PatternWriter) -> str:
            instead = self._open(words, context, [n for change in group for n in change.old])
            if is_item:
                instead[focus] = self._with_items(words, group, is_new)
            elif is_new:
                instead[focus] = self._bracketed(self._new_value(words, first), first)
            return words.code(self.old, context, instead, outline=context is statement)

        for context in (*calls, statement):
            sides = partial(write, context, False), partial(write, context, True)
            yield from self._rewrites(sides, is_statement=context is statement)

    def _with_items(self, words: PatternWriter, group: Sequence[Change], is_new: bool) -> str:
        """The call or the dict, with or without the group's changes."""
        assert group[0].within
        old, new = group[0].within
        changed = {change.label: change for change in group}
        is_renamed = any(change.is_callee for change in group)
        texts: dict[Hashable, str] = {}
        for label, item in (items_of(old) or {}).items():
            if label in changed:
                texts |= {} if is_new else {label: words.code(self.old, item)}
            elif (is_renamed or isinstance(old, ast.Dict)) and not isinstance(item, ast.Starred):
                texts[label] = words.hole(item, label if isinstance(label, str) else "arg")
            else:
                texts[label] = words.code(self.old, item, self._open(words, item))
        if is_new:
            given = (change for change in group if change.new and not change.is_callee)
            texts |= {change.label: self._new_value(words, change) for change in given}
            order = {**(items_of(new) or {}), **texts}
            texts = {label: texts[label] for label in order if label in texts}
        labels = sorted(texts, key=lambda label: label if isinstance(label, int) else len(texts))
        listed = _listed(
            [f"{each if isinstance(each, str) else ''}{texts[each]}" for each in labels]
        )
        if not (isinstance(old, ast.Call) and isinstance(new, ast.Call)):
            return f"{{{listed}}}"
        is_other = is_new and is_renamed
        return (
            f"{words.code(self.new, new.func) if is_other else self._callee(words, old)}({listed})"
        )

    def _new_value(self, words: PatternWriter, change: Change) -> str:
        if isinstance(change.label, str) and not isinstance(change.new[0], ast.Name):
            return words.value(self.new, change.new[0], change.label)
        return words.code(self.new, change.new[0])

    def _bracketed(self, text: str, change: Change) -> str:
        assert change.within
        is_loose = isinstance(change.new[0], _LOOSE) and isinstance(change.within[0], _TIGHT)
        return f"({text})" if is_loose or ("\n" in text and text[-1] not in ")]}") else text

    def _open(
        self, words: PatternWriter, context: ast.AST, own: Collection[ast.AST] = ()
    ) -> dict[ast.AST, str]:
        inside = (node for node in ast.walk(context) if node in self.others and node not in own)
        return {node: words.hole(node, "value") for node in inside}

    def _statements(
        self,
        olds: Sequence[ast.AST],
        news: Sequence[ast.AST],
        previous: ast.stmt | None,
        following: ast.stmt | None,
    ) -> Iterator[Proposal]:
        """Alone where they replace something, and then with neighbours to mark the place."""

        def write(frame: Frame, is_open: bool, is_new: bool, words: PatternWriter) -> str:
            version, own = (self.new, news) if is_new else (self.old, olds)
            above, below = (self._anchor(words, each, is_open) if each else "" for each in frame)
            middle = [words.code(version, node, comments=is_new) for node in own]
            return "\n".join(filter(None, [above, *middle, below]))

        def framed(frames: Iterable[Frame], is_open: bool) -> Iterator[Proposal]:
            for frame in (frame for frame in dict.fromkeys(frames) if olds or any(frame)):
                sides = partial(write, frame, is_open, False), partial(write, frame, is_open, True)
                yield from self._rewrites(sides, is_statement=True, is_open=is_open)

        single: list[Frame] = [(previous, None), (None, following)]
        single.sort(key=lambda frame: any(each and blocks_of(each) for each in frame))
        general = list(framed([(None, None), *single, (previous, following)], is_open=True))
        yield from (proposal for proposal in general if not proposal.needs)
        # Elsewhere, a name that the new code needs may be missing or mean something else, so
        # such a step is tied to this notebook's very code.
        plain = [each if each and not blocks_of(each) else None for each in (previous, following)]
        yield from framed([(plain[0], plain[1]), *single, (None, None)], is_open=False)
        yield from (proposal for proposal in general if proposal.needs)

    def _anchor(self, words: PatternWriter, statement: ast.stmt, is_open: bool) -> str:
        instead = self._open(words, statement)
        is_setting = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
        if isinstance(statement, ast.Assign) and is_setting and is_open:
            instead = {statement.value: words.hole(statement.value, "value")}
        return words.code(self.old, statement, instead, outline=is_open and statement)

    def _rewrites(
        self, sides: Sides, is_statement: bool, unless: Sequence[str] = (), is_open: bool = True
    ) -> Iterator[Proposal]:
        """First with captures for the notebook's names; for whole statements, also verbatim."""
        used, fixed = [], set(self.old.definitions)
        for write in sides:
            write(words := PatternWriter(self.params, self.roles))
            used.append(words.literal)
            fixed |= words.declared
        found, needed = used[0], (used[1] - used[0]) & self.old.locals
        needed -= {*self.inserted}
        # What gives way to one of the notebook's names is not just any expression.
        free = found & used[1] if needed else found
        general = PatternWriter(self.params, self.roles, free - fixed)
        freer = [general, PatternWriter(self.params, self.roles)] if is_open else []
        for words in (*freer, PatternWriter(self.params)):
            find = sides[0](words)
            if words.is_anchored or (is_statement and words is not general):
                yield self._rewrite(words, find, sides[1](words), unless, needed)

    def _rewrite(
        self, words: PatternWriter, find: str, new: str, unless: Sequence[str], needed: set[str]
    ) -> Proposal:
        body: dict[str, Any] = {"find": find, "replace": new}
        body |= {"unless": unless[0] if len(unless) == 1 else list(unless)} if unless else {}
        body |= {"imports": sorted(words.imports.values())} if words.imports else {}
        return Proposal(Outline(words.params, [{"rewrite": body}]), needs=frozenset(needed))


def _listed(items: Sequence[str]) -> str:
    if len(line := ", ".join(items)) <= _LONGEST_LIST:
        return line
    return indented("".join(f"\n{item}," for item in items), "    ") + "\n"
