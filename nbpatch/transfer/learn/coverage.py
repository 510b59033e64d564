"""Which changes a `set` step accounts for, so that no other step repeats them."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import inputs
from nbpatch.analysis.values import Const, Function, Holder, Ref, Value, as_op
from nbpatch.model.settings import CURVE_SETTINGS
from nbpatch.notebook.bindings import bound_names
from nbpatch.recipe.pattern import dotted
from nbpatch.rewrite.names import Key, key_of
from nbpatch.training.run import Run
from nbpatch.transfer.learn.changes import Change
from nbpatch.transfer.learn.settings import LEARNED
from nbpatch.transfer.learn.version import DEFINITIONS, Version, blocks_of, names_in

_OUTPUT = ("print", "log", "info", "debug", "warn", "warning", "write", "set_postfix")


class SettingsCode:
    """The code of one version that exists only to give some settings their values.

    That is each expression that their values pass through. With `whole_schedule`, it is also the
    statements that make and step the schedule, and those that serve nothing else.
    """

    def __init__(
        self, version: Version, runs: Sequence[Run], names: Collection[str], whole_schedule: bool
    ) -> None:
        self.version = version
        self._nodes: dict[Key, ast.AST] = {key_of(c, n): n for n, c in version.cell_of.items()}
        self.statements: set[ast.AST] = set()

        def traced(settings: Iterable[str]) -> list[Value]:
            return [
                value for run in runs for name in settings for value in run.setting(name).values
            ]

        formulas = traced(name for name in names if name in CURVE_SETTINGS)
        for run in runs if whole_schedule else ():
            formulas += self._take_schedule(run)
        bounds = [loop.value for run in runs[:1] for loop in run.program.trace.loops]
        others = traced(name for name in LEARNED if name not in names)
        # A schedule reads the run's length and the other settings, but does not stand for them.
        self.spared = self._written(v for v in _parts([*bounds, *others]) if isinstance(v, Const))
        self.spared -= self._written(value.root for value in traced(names))
        own = traced(name for name in names if name not in CURVE_SETTINGS)
        self.values = self._written(_parts(formulas)) - self.spared | self._written(_parts(own))
        holders = bound_names(each for each in self.statements if isinstance(each, ast.Assign))
        if self.statements:
            self._take_helpers(holders)
        # The names by which the settings are handed to a function.
        self.words = holders | {node.id for node in self.values if isinstance(node, ast.Name)}
        self.words |= {node.id for node in names_in(self.statements)} - self._foreign_words()

    def holds_expression(self, node: ast.AST) -> bool:
        around = list(self.version.ancestors(node))
        if node in self.spared and node not in self.values:
            return False
        statement = self.version.statement(node)
        own = around[: around.index(statement)]
        return not self.values.isdisjoint(own) or self._is_inside(statement, strictly=True)

    def holds_statement(self, statement: ast.AST) -> bool:
        return self._is_inside(statement, strictly=False)

    def _is_inside(self, statement: ast.AST, strictly: bool) -> bool:
        around = [each for each in self.version.ancestors(statement) if isinstance(each, ast.stmt)]
        if not self.statements.isdisjoint(around):
            return True
        return any(self._is_all_mine(each) for each in around if blocks_of(each) or not strictly)

    def _is_all_mine(self, statement: ast.stmt) -> bool:
        """Whether it serves the settings, and otherwise at most prints."""
        leaves = list(_leaves(statement, self.statements))
        mine = [leaf in self.statements or self._gives_value(leaf) for leaf in leaves]
        rest = (leaf for leaf, is_mine in zip(leaves, mine, strict=True) if not is_mine)
        return any(mine) and all(map(_is_idle, rest))

    def _gives_value(self, statement: ast.stmt) -> bool:
        """An optimizer's or a loss's constructor takes a setting too, but does far more."""
        match statement:
            case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.Return(value):
                return value in self.values
            case ast.Expr(ast.Call() as call):
                given = [*call.args, *(keyword.value for keyword in call.keywords)]
                return "clip" in ast.unparse(call.func) and not self.values.isdisjoint(given)
        return False

    def _written(self, values: Iterable[Value]) -> set[ast.AST]:
        keys = (
            key_of(value.moment.unit.cell, value.node)
            for value in values
            if value.moment and value.node and not value.moment.unit.module
            if not isinstance(value, Holder | Ref)
        )
        return {self._nodes[key] for key in keys if key in self._nodes}

    def _take(self, moment: Moment) -> None:
        node = self._nodes.get(key_of(moment.unit.cell, moment.statement))
        if node and not moment.unit.module and not blocks_of(node):
            self.statements.add(node)

    def _take_schedule(self, run: Run) -> Iterator[Value]:
        """Takes its statements, and gives its formulas."""
        for value in run.schedule_arguments():
            self.statements |= {self._nodes[k] for k in _keys([value]) if k in self._nodes}
            yield value
        for schedule in run.schedules:
            made = [*schedule.idle, *(part.scheduler for part in schedule.parts if part.scheduler)]
            for scheduler in made:
                made += scheduler.children
                self._take(scheduler.root.moment or scheduler.call.moment)
                yield from scheduler.call.arguments
            roots = {scheduler.root for scheduler in made}
            for call in run.program.calls("step"):
                if call.receiver and roots.intersection(call.receiver.alternatives):
                    self._take(call.moment)
            for part in schedule.parts:
                yield from [part.curve.rate] if part.curve else []
                for write in part.writes:
                    self._take(write.moment)

    def _take_helpers(self, holders: set[str]) -> None:
        """What defines a name that only the schedule reads, and what hands the schedule on."""
        version = self.version
        self.statements |= {
            node
            for node in version.cell_of
            if isinstance(node, ast.Return) and holders & {name.id for name in names_in([node])}
        }
        while True:
            wanted = {node.id for node in names_in(self.statements)} - self._foreign_words()
            helpers = {version.definitions[name] for name in wanted & version.definitions.keys()}
            stores = (n for n in names_in(version.top) if isinstance(n.ctx, ast.Store))
            binders = {version.statement(node) for node in stores if node.id in wanted}
            helpers |= {each for each in binders if not blocks_of(each)}
            if helpers <= self.statements:
                return
            self.statements |= helpers

    def _foreign_words(self) -> set[str]:
        """The names that other code reads."""
        reads = (node for node in names_in(self.version.top) if isinstance(node.ctx, ast.Load))
        by_statement: dict[ast.stmt, list[ast.Name]] = {}
        for node in reads:
            if self.statements.isdisjoint(self.version.ancestors(node)):
                by_statement.setdefault(self.version.statement(node), []).append(node)
        return {
            node.id
            for statement, nodes in by_statement.items()
            if not _is_idle(statement)
            and not (blocks_of(statement) and self._is_all_mine(statement))
            for node in nodes
        }


def is_covered(change: Change, old: SettingsCode, new: SettingsCode) -> bool:
    sides = [(old, node) for node in change.old] + [(new, node) for node in change.new]
    if change.kind == "expression":
        if any(node in side.spared and node not in side.values for side, node in sides):
            return any(node in side.values for side, node in sides)
        is_passed = len(sides) == 1 and isinstance(node := sides[0][1], ast.Name)
        return any(side.holds_expression(node) for side, node in sides) or (
            is_passed and vars(node)["id"] in sides[0][0].words
        )
    if change.kind == "header" and all(isinstance(node, DEFINITIONS) for _, node in sides):
        was, now = (parameters_of(node) for _, node in sides)
        if was != now and was - now <= old.words and now - was <= new.words:
            return True
    if change.kind == "order":
        # What is left of the stretch without the schedule's statements has kept its order.
        rest = [
            [side.version.key(node) for node in nodes if not side.holds_statement(node)]
            for side, nodes in ((old, change.old), (new, change.new))
        ]
        return rest[0] == rest[1]
    return all(side.holds_statement(node) for side, node in sides)


def _parts(values: Iterable[Value]) -> list[Value]:
    """Every part of some formulas, short of the objects that they measure."""
    queue = list(dict.fromkeys(values))
    seen = set(queue)
    for value in queue:
        is_leaf = isinstance(value, Function) or (value is value.root and as_op(value, "len"))
        for part in () if is_leaf else inputs(value):
            if part not in seen:
                seen.add(part)
                queue.append(part)
    return queue


def _keys(values: Iterable[Value]) -> Iterator[Key]:
    for value in values:
        if value.moment and value.node:
            yield key_of(value.moment.unit.cell, value.node)


def _leaves(statement: ast.stmt, whole: Collection[ast.AST]) -> Iterator[ast.stmt]:
    blocks = [] if statement in whole else blocks_of(statement)
    if not blocks:
        yield statement
    for block in blocks:
        for inner in block:
            yield from _leaves(inner, whole)


def _is_idle(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(callee)):
            return (dotted(callee) or [""])[-1] in _OUTPUT
        case ast.Assign(value=ast.Constant(None)) | ast.Expr(ast.Constant()):
            return True
    return isinstance(statement, ast.Pass | ast.Import | ast.ImportFrom)


def parameters_of(definition: ast.AST, with_optional: bool = True) -> set[str]:
    given = getattr(definition, "args", None)
    if not isinstance(given, ast.arguments):
        return set()
    positional = [*given.posonlyargs, *given.args]
    named = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    required = positional[: len(positional) - len(given.defaults)]
    required += [parameter for parameter, default in named if default is None]
    return {each.arg for each in ([*positional, *given.kwonlyargs] if with_optional else required)}
