"""Collects the edits of one mend."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NoReturn

from nbpatch.edit.edits import (
    AddArgument,
    Edit,
    Insert,
    Move,
    Replace,
    ReplaceStatements,
    Surround,
)
from nbpatch.edit.imports import ensure_import
from nbpatch.faults.code import imported_names
from nbpatch.faults.flow import Flow
from nbpatch.faults.fragment import Fragment
from nbpatch.model.errors import Refusal
from nbpatch.model.problem import Note
from nbpatch.notebook.other_files import other_document

Side = Literal["before", "after"]
# An expression inside one of these does not run exactly once with its statement.
_DEFERS = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.ListComp, ast.GeneratorExp, ast.DictComp)


class Patch:
    """`goal` completes "cannot ..." in a refusal."""

    def __init__(self, flow: Flow, goal: str) -> None:
        self.flow, self.code, self.goal = flow, flow.code, goal
        self.edits: list[Edit] = []
        self.warnings: list[Note] = []
        self._new_names: set[tuple[Fragment | None, str]] = set()

    def refuse(self, at: Fragment, why: str, advice: str = "Make the change by hand.") -> NoReturn:
        raise Refusal(f"cannot {self.goal}", at.place, why, advice)

    def warn(self, at: Fragment, message: str) -> None:
        self.warnings.append(Note(message, at.place))

    def add(self, at: Fragment, edit: Edit) -> None:
        module = at.unit.module
        if not self.code.program.is_editable(at.unit):
            self.refuse(
                at, f"the change belongs in {module}", "Add --follow to let nbpatch edit it."
            )
        edit = replace(edit, span=replace(edit.span, module=module))
        if edit not in self.edits:
            self.edits.append(edit)

    def replace(self, expression: Fragment, code: str) -> None:
        self.add(expression, Replace(expression.span, code))

    def surround(self, expression: Fragment, before: str, after: str) -> None:
        self.add(expression, Surround(expression.span, before, after))

    def insert(self, side: Side, beside: Fragment, code: str) -> None:
        self.add(beside, Insert(beside.statement.span, side, code))

    def remove(self, statement: Fragment) -> None:
        self.add(statement, ReplaceStatements(statement.statement.span))

    def move(self, statements: Sequence[Fragment], side: Side, beside: Fragment) -> None:
        """Move statements that follow one another."""
        last = statements[-1].span
        span = replace(statements[0].span, end_line=last.end_line, end_column=last.end_column)
        self.add(beside, Move(span, beside.statement.span, side))

    def set_argument(self, call: Fragment, keyword: str, position: int | None, code: str) -> None:
        given = call.argument(keyword, position)
        if given and ast.dump(given.node) != ast.dump(ast.parse(code, mode="eval").body):
            self.replace(given, code)
        elif not given:
            if any(
                each.argument(keyword, position) or each.open for each in self.code.traced(call)
            ):
                self.refuse(call, f"{keyword} may be among what is unpacked into this call")
            self.add(call, AddArgument(call.span, keyword, code))

    def rename(self, call: Fragment, dotted: str) -> None:
        """Call something else of the same module, or another method of the same tensor."""
        assert call.callee
        name = dotted.rpartition(".")[2]
        is_bare = not call.receiver
        if call.receiver and call.receiver.span.line != call.receiver.span.end_line:
            self.replace(call.callee, f"({call.receiver.source}).{name}")
        else:
            owner = call.receiver.atom if call.receiver else ""
            self.replace(call.callee, self.spell(dotted, call) if is_bare else f"{owner}.{name}")

    def spell(self, dotted: str, at: Fragment) -> str:
        """A library's name, written through the imports that the code has at this place."""
        index = self.code.units.index(at.unit)
        visible = {
            name: meaning
            for unit in self.code.units[: index + 1]
            if unit.module == at.unit.module
            for statement in unit.tree.body
            if unit is not at.unit or statement.lineno < at.place.line
            for name, meaning in imported_names(statement).items()
        }
        prefixes = [each for each in visible.items() if f"{dotted}.".startswith(f"{each[1]}.")]
        if prefixes:
            name, meaning = max(prefixes, key=lambda each: len(each[1]))
            return name + dotted.removeprefix(meaning)
        package = dotted.partition(".")[0]
        document = self.code.program.document
        holder = (at.unit.module and other_document(document, at.unit.module)) or document
        for edit in ensure_import(holder, f"import {package}", at.span):
            self.add(at, edit)
        return dotted

    def new_name(self, wanted: str, at: Fragment) -> str:
        """This name, numbered if the code around `at` has it."""
        function = at.function
        for name in (wanted, *(f"{wanted}_{number}" for number in range(2, 1000))):
            uses = [
                each for each in self.code.mentions(name) if not function or function.holds(each)
            ]
            if not uses and (function, name) not in self._new_names:
                self._new_names.add((function, name))
                return name
        raise Refusal(f"cannot {self.goal}", at.place, f"there is no free name like {wanted}")

    def named(self, expression: Fragment, wanted: str) -> str:
        """A variable that holds the expression. One is made above its statement if need be."""
        if isinstance(expression.node, ast.Name):
            return expression.text
        statement = expression.statement
        inside = (each for each in expression.ancestors() if statement.holds(each))
        if hasattr(statement.node, "body") or any(isinstance(e.node, _DEFERS) for e in inside):
            self.refuse(
                expression, "this needs a variable of its own", "Give it one, and try again."
            )
        name = self.new_name(wanted, expression)
        source = expression.source
        self.insert(
            "before", statement, f"{name} = ({source})" if "\n" in source else f"{name} = {source}"
        )
        self.replace(expression, name)
        return name
