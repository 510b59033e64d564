"""Where a variable's value is read, and what it was given, by the order of the source.

This also covers the code that the notebook defines and never runs, which no trace holds.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from nbpatch.analysis.moments import Unit
from nbpatch.faults.fragment import FUNCTIONS, Fragment


class Names:
    def __init__(self, units: list[Unit]) -> None:
        self.units = units

    @cached_property
    def fragments(self) -> list[Fragment]:
        """Every expression and statement, cell by cell, in the order that they are written."""
        found: list[Fragment] = []
        for unit in self.units:
            nodes = [node for node in unit.parents if isinstance(node, ast.expr | ast.stmt)]
            nodes.sort(key=lambda node: (node.lineno, node.col_offset))
            found += (Fragment(unit, node) for node in nodes)
        return found

    def reads(self, target: Fragment) -> list[Fragment]:
        """Where the value that is assigned to a name, or bound to a parameter, is read."""
        function, name = target.function, target.text
        uses = [
            each
            for each in self._names[name]
            if each.function == function or (function and function.holds(each))
        ]
        later = [each for each in uses if self._order(each) > self._order(target)]
        return list(self._until_rebound(sorted(later, key=self._order), target))

    def assigned(self, name: Fragment) -> Fragment | None:
        """The expression that a variable was given last, before it is read here."""
        uses = self.mentions(name.text) if isinstance(name.node, ast.Name) else []
        stores = [each for each in uses if isinstance(getattr(each.node, "ctx", None), ast.Store)]
        is_constant = len(stores) == 1 and not stores[0].function and not _is_parameter(name)
        for target in stores:
            if is_constant or name in self.reads(target):
                return next((e for e in target.statement.walk() if e.target == target), None)
        return None

    def parameter_reads(self, function: Fragment, name: str) -> list[Fragment]:
        uses = [each for each in self._names[name] if function.holds(each)]
        return list(self._until_rebound(sorted(uses, key=self._order), function))

    def mentions(self, name: str) -> list[Fragment]:
        return self._names[name]

    def _until_rebound(self, uses: list[Fragment], origin: Fragment) -> Iterator[Fragment]:
        rebound: list[Fragment] = []
        for use in uses:
            if _in_opposite_arms(use, origin):
                continue
            if not isinstance(getattr(use.node, "ctx", None), ast.Load):
                rebound.append(use)
            elif all(_in_opposite_arms(use, store) for store in rebound):
                yield use

    def _order(self, name: Fragment) -> tuple[int, int, int]:
        """A name is bound at the end of its assignment, after the right side has been read."""
        statement = name.statement
        is_stored = isinstance(getattr(name.node, "ctx", None), ast.Store)
        unit = self.units.index(name.unit)
        if is_stored and isinstance(statement.node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            return unit, statement.span.end_line, statement.span.end_column
        return unit, name.span.line, name.span.column

    @cached_property
    def _names(self) -> dict[str, list[Fragment]]:
        names: dict[str, list[Fragment]] = defaultdict(list)
        for each in self.fragments:
            if isinstance(each.node, ast.Name):
                names[each.node.id].append(each)
        return names


def _is_parameter(name: Fragment) -> bool:
    around = (each.node.args for each in name.ancestors() if isinstance(each.node, FUNCTIONS))
    return any(getattr(node, "arg", "") == name.text for each in around for node in ast.walk(each))


def _in_opposite_arms(one: Fragment, other: Fragment) -> bool:
    for branch in one.ancestors():
        if isinstance(branch.node, ast.If) and branch.holds(other):
            arms = (branch.node.body, branch.node.orelse)
            sides = [
                [any(branch.beside(line).holds(each) for line in arm) for arm in arms]
                for each in (one, other)
            ]
            return sides in ([[True, False], [False, True]], [[False, True], [True, False]])
    return False
