"""The `insert` step: code at named places in a run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from textwrap import indent

from nbpatch.analysis.moments import Unit
from nbpatch.change.early_exit import fit_axes_to_histories
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import (
    InsertionPoint,
    above_all,
    blocks,
    insertion_points,
    once_for_the_model,
    same_module,
    surroundings,
)
from nbpatch.change.placement import span_of
from nbpatch.change.roles import Roles
from nbpatch.change.shared_code import check_alone, check_once
from nbpatch.edit.edits import Insert, ReplaceStatements
from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import StepOutcome
from nbpatch.model.place import Place
from nbpatch.recipe.model import Insertion, InsertStep
from nbpatch.recipe.template import Placeholder, placeholders, substitute, write_value
from nbpatch.recipe.values import Code
from nbpatch.rewrite.presence import Shape, rename
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.training.habits import HABITS
from nbpatch.training.loop.structure import takes_turns
from nbpatch.training.run import Run

# Code at these places is for the whole file, and code at the others for one run.
FILE_WIDE = ("start", "definitions")
SET_APART = (*FILE_WIDE, "setup", "end")


def plan(step: InsertStep, context: Context) -> Plan:
    return context.plan_each(lambda run: _Inserter(step, run, context, context.editor(run)).plan())


@dataclass
class _Inserter:
    step: InsertStep
    run: Run
    context: Context
    editor: Editor
    names: dict[str, str] = field(default_factory=dict)
    added: list[tuple[InsertionPoint, str]] = field(default_factory=list)

    def plan(self) -> Plan:
        is_mine = self._choose_names()
        habit = HABITS[self.step.unless](self.run) if self.step.unless and not is_mine else None
        if habit:
            detail = f"the run already {self.step.unless.replace('-', ' ')}"
            return Plan(outcomes=[self._outcome("insert", False, habit, detail)])
        self._check_run()
        outcomes = []
        for part in self.step.parts:
            found, count = self._points(part), len(self.editor.edits)
            for point in _one_for_each_statement(found):
                self._place(part, point)
            changed = len(self.editor.edits) > count
            outcomes.append(self._outcome(f"insert {part.place}", changed, found[0].anchor.place))
        self._import()
        return Plan(self.editor.edits, outcomes, self.editor.warnings)

    def _outcome(self, name: str, changed: bool, place: Place, detail: str = "") -> StepOutcome:
        return StepOutcome(
            name,
            "changed" if changed else "unchanged",
            "" if changed else "present",
            "added" if changed else "present",
            detail,
            place,
            run=self.run.number,
            recipe=self.step.recipe,
        )

    def _choose_names(self) -> bool:
        """Take the names of an earlier application, or free ones. True if there was one."""
        everywhere = list(self._everywhere()) if self.step.new else []
        applied = False
        for part in self.step.parts:
            shape = Shape(part.shape, self.step.new, self.names)
            if shape.open_names and (match := shape.find(everywhere)):
                self.names |= match.names
                applied = True
            for name in shape.open_names:
                if name not in self.names:
                    self.names[name] = self.editor.fresh_name(name)
        return applied

    def _everywhere(self, seen_from: Unit | None = None) -> Iterable[list[ast.stmt]]:
        for unit in self.run.program.trace.units:
            if not self.run.program.is_editable(unit) or (seen_from and unit.cell > seen_from.cell):
                continue
            if not seen_from or same_module(unit, seen_from):
                yield from blocks(unit.tree)

    def _check_run(self) -> None:
        run = self.run
        if self.step.new and run.loop and takes_turns(run.loop):
            raise Refusal(
                f"{self.step.recipe} keeps one record, and this run has several losses",
                run.place,
                "its optimizers take turns",
                "Make the change by hand.",
            )
        if self.step.once:
            check_once(self.step.recipe, self.context.runs)

    def _points(self, part: Insertion) -> list[InsertionPoint]:
        if part.place != "definitions":
            found = insertion_points(self.run, part.place)
            roles = {each.name for each in placeholders(part.code) if each.is_code}
            if part.place == "setup" and self.step.kept and roles == {"model"}:
                found = [once_for_the_model(self.run)]
            if part.place != "start":
                check_alone(self.context.runs, self.context.all_runs, [s.anchor for s in found])
            return found
        others = [each.place for each in self.step.parts if each is not part] or ["setup"]
        home = insertion_points(self.run, others[-1])[0].anchor.unit
        users = [
            point
            for run in self.context.runs
            for each in others
            for point in insertion_points(run, each)
        ]
        return [above_all([s for s in users if same_module(s.anchor.unit, home)])]

    def _place(self, part: Insertion, point: InsertionPoint) -> None:
        nearby = list(
            self._everywhere(point.anchor.unit if part.place == "definitions" else None)
            if part.place in FILE_WIDE
            else surroundings(point, self.context.all_runs)
        )
        code = self._code(part, Roles(self.run, point, self.editor))
        if any(self._code(part, roles) != code for roles in self._visits(part, point)):
            raise Refusal(
                "the code would differ from one call to the next",
                point.anchor.place,
                "this serves several models or optimizers",
                "Make the change by hand.",
            )
        if Shape(code).find(nearby):
            return
        older = Shape(part.shape, self.step.new, self.names)
        match = older.find(nearby) if older.is_own else None
        if match and self._renew(match.statements, code, point):
            return
        self.added.append((point, code))
        if part.place == "end-of-epoch" and re.search(r"(?m)^\s*break$", code):
            fit_axes_to_histories(self.run, self.editor)
        dressed = self._dress(part, point, code)
        self.editor.add(point.anchor, Insert(point.anchor.span, point.side, dressed))

    def _visits(self, part: Insertion, point: InsertionPoint) -> Iterator[Roles]:
        """All the times that a chosen run comes by a point in a function."""
        is_shared = part.place not in FILE_WIDE and point.anchor.scope.parent
        for run in self.context.runs if is_shared else ():
            editor = self.editor if run is self.run else Editor(run.program, set(), None)
            for other in insertion_points(run, part.place):
                if other.anchor.statement is point.anchor.statement:
                    yield Roles(run, other, editor)

    def _import(self) -> None:
        for statement in self.step.imports:
            users = [point for point, code in self.added if _needs(code, statement)]
            if point := min(users, key=lambda point: point.start, default=None):
                self.editor.add_import(point.anchor, statement, point.start)

    def _renew(self, old: list[ast.stmt], code: str, point: InsertionPoint) -> bool:
        """Bring the recipe's own code up to date where it is, or else take it out."""
        unit = next(each for each in self.run.program.trace.units if old[0] in each.parents)
        span = span_of(replace(point.anchor, unit=unit), old)
        # A name that the old code lacks may be defined below it.
        stays = _names([ast.parse(code)]) <= _names(old)
        self.editor.add(point.anchor, ReplaceStatements(span, code if stays else ""))
        return stays

    def _dress(self, part: Insertion, point: InsertionPoint, code: str) -> str:
        if point.test:
            code = f"if {point.test}:\n{indent(code, '    ')}"
        kept = [self.names[name] for name in self.step.kept if name in _assigned(part)]
        declared = [f"global {', '.join(kept)}"] if kept and point.names_at.scope.parent else []
        code = "\n".join([*point.preamble, *declared, code])
        if part.place == "definitions":
            return f"\n\n{code}\n\n\n"
        return f"\n{code}\n\n" if part.place in SET_APART and "\n" in code else code

    def _code(self, part: Insertion, roles: Roles) -> str:
        template, point = rename(part.code, self.names), roles.point

        def text_for(placeholder: Placeholder) -> str | None:
            if not placeholder.is_code:
                return None
            text = self.step.given.get(placeholder.name) or roles.code(placeholder.name)
            try:
                return write_value(Code(text), placeholder, template)
            except ValueError as error:
                raise Refusal(
                    f"cannot write ${placeholder.name}",
                    point.anchor.place,
                    str(error),
                    "In the recipe, put it in a variable first.",
                ) from None

        self._pass_state(part, roles)
        return substitute(template, text_for)

    def _pass_state(self, part: Insertion, roles: Roles) -> None:
        """What the setup defines has to reach code in the functions that the loop calls."""
        setup = next((each for each in self.step.parts if each.place == "setup"), None)
        if (
            not setup
            or part.place in SET_APART
            or roles.point.names_at.scope is roles.run.moment.scope
        ):
            return
        shared = _assigned(setup) & set(self.step.new) & _names([Shape(part.code).tree])
        for name in sorted(shared):
            if name in _assigned(part):
                raise Refusal(
                    f"{name} cannot be kept from one call to the next",
                    roles.point.anchor.place,
                    "this is in another function than the start of training",
                    "Bring the loops into one function, and try again.",
                )
            if name not in self.step.kept:
                roles.reach(self.names[name], roles.run.moment)


def _one_for_each_statement(found: list[InsertionPoint]) -> Iterable[InsertionPoint]:
    return {point.anchor.statement: point for point in reversed(found)}.values()


def _names(trees: Iterable[ast.AST], context: type = ast.expr_context) -> set[str]:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def _assigned(part: Insertion) -> set[str]:
    return _names([Shape(part.code).tree], ast.Store)


def _needs(code: str, statement: str) -> bool:
    node = ast.parse(statement).body[0]
    assert isinstance(node, ast.Import | ast.ImportFrom)
    bound = {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    return bool(bound & _names([ast.parse(code)]))
