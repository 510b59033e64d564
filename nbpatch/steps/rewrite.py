"""The `rewrite` step: replace each match of a pattern, with imports kept true."""

from __future__ import annotations

import ast
import re
import warnings
from dataclasses import replace
from functools import cache, partial

from nbpatch.edit.apply import apply_edits
from nbpatch.edit.draft import Draft
from nbpatch.edit.edits import Edit, Insert, Span
from nbpatch.model.errors import NoMatch, Refusal
from nbpatch.model.outcomes import StepOutcome
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.recipe.model import ROLES, RewriteStep
from nbpatch.recipe.pattern import ANYTHING, Pattern, named
from nbpatch.recipe.rule import Rule, compile_rule
from nbpatch.rewrite.alignment import Alignment
from nbpatch.rewrite.dead_imports import dead_imports, import_changes
from nbpatch.rewrite.excerpts import draft_of, shown, text_of
from nbpatch.rewrite.names import Binding, ProgramPoint, names_of
from nbpatch.rewrite.replacement import Replacement
from nbpatch.rewrite.search import Hit, Search, outermost
from nbpatch.rewrite.spelling import Speller
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan


def plan(step: RewriteStep, context: Context) -> Plan:
    return _Rewrite(step, context).plan()


def names_a_role(step: RewriteStep) -> bool:
    written = [step.find, step.replace or "", *step.unless, *sum(step.where.values(), ())]
    return any(re.search(rf"\${role}\b", text) for role in ROLES for text in written)


class _Rewrite:
    def __init__(self, step: RewriteStep, context: Context) -> None:
        self.step, self.document = step, context.document
        self.rule = compile_rule(step)
        self.role_names = cache(partial(_role_names, context))
        self.search = Search(self.document, self.rule, self._plays_role)
        self.speller = Speller(self.document, self.rule.imports)

    def plan(self) -> Plan:
        _check_unread_cells(self.document, self.rule)
        pending = self.search.pending()
        hits = [hit for hit in pending if not _is_ignored(self.document, hit)]
        for hit in hits:
            if hit.match.doubt:
                raise Refusal(
                    f"`{hit.match.doubt}` is bound in more than one way, so it may or may not "
                    f"match `{shown(self.step.find)}`",
                    hit.place,
                    advice="Import it in one way only.",
                )
            if self.step.refuse:
                raise Refusal(self._filled(self.step.refuse, hit), hit.place)
        result = self._rewrite(hits) if self.rule.replace else Plan()
        if self.step.warn:
            result.warnings += [Note(self._filled(self.step.warn, hit), hit.place) for hit in hits]
        for hit in pending:
            if _is_ignored(self.document, hit):
                result.outcomes.append(self._unchanged(self.step.find, hit, "ignored"))
        result.outcomes = result.outcomes or [self._satisfied(hits)]
        return result

    def _satisfied(self, warned: list[Hit]) -> StepOutcome:
        if warned:
            return self._unchanged(self.step.find, warned[0], "left as it is")
        if result := next(self.search.results(), None):
            return self._unchanged(self.step.replace or "", result, "already so")
        if self._imports_of(self.rule.replace):
            return StepOutcome("rewrite", "unchanged", self.step.find, detail="already so")
        # What a step removes or forbids is rightly absent. Only `optional` asks to hear of it.
        if self.rule.result_shows or (self.step.optional and not self.rule.replace):
            raise NoMatch(f"nothing matches `{shown(self.step.find)}`.")
        return StepOutcome("rewrite", "unchanged", shown(self.step.find), detail="there is none")

    def _rewrite(self, hits: list[Hit]) -> Plan:
        result = Plan()
        # Where one name becomes another, an import of it is as out of date as a use.
        new_name = _dotted_name(self.rule.replace)
        suspects = self._imports_of(self.rule.find) if hits or "." in new_name else []
        for hit in outermost(hits):
            result.edits += self._edits(hit)
            names = names_of(self.document)
            imported = (node for node in _names_in(hit) if node.id in names.import_names)
            for node in imported:
                suspects += names.visible(node.id, names.site(hit.span.cell, node))
        if not result.edits and not suspects:
            return result
        additions = self.speller.import_edits()
        after = apply_edits(self.document, [*result.edits, *additions])
        if hits:
            self._check(after, hits)
        for hit in hits:
            old, new = (
                self._filled(code or "", hit) for code in (self.step.find, self.step.replace)
            )
            result.outcomes.append(_changed(shown(old), shown(new), hit.place))
        dead = dead_imports(suspects, self.document, after)
        for binding in dead:
            span = Span.of(binding.site.cell, binding.statement)
            if not hits:
                additions.append(Insert(span, "after", _moved_import(binding, new_name)))
            old, new = f"import of {binding.imported}", "" if hits else new_name
            result.outcomes.append(_changed(old, new, Place(span.cell, span.line)))
        result.edits += import_changes(self.document, dead, additions)
        return result

    def _edits(self, hit: Hit) -> list[Edit]:
        find, new = self.rule.find, self.rule.replace
        assert new is not None
        names, cell = names_of(self.document), draft_of(self.document, hit.span.cell)
        site = names.site(hit.span.cell, hit.match.nodes[0])
        in_use = {node.id for node in _names_in(hit)}
        replacement = Replacement(
            new,
            Draft(0, new.python + "\n", cell.style),
            cell,
            hit.match,
            spell=lambda parts: self.speller.spell(parts, site, hit.span, in_use),
            role=lambda role: self._role_at(role, site, hit.place),
        )
        alignment = Alignment(replacement, names.statement(hit.span.cell, hit.match.nodes[0]))
        if find.expression and new.expression:
            return alignment.expression(find.expression, new.expression)
        return alignment.statements(find.body, new.body)

    def _imports_of(self, pattern: Pattern | None) -> list[Binding]:
        name = _dotted_name(pattern)
        last = name.rpartition(".")[2]
        if not name or not any(last in cell.source for cell in self.document.cells):
            return []
        return [binding for binding in names_of(self.document).bindings if binding.imported == name]

    def _check(self, after: Document, hits: list[Hit]) -> None:
        for cell in dict.fromkeys(hit.span.cell for hit in hits):
            error = _compile_error(after.cell(cell).source)
            if error and not _compile_error(self.document.cell(cell).source):
                raise Refusal(
                    f"the rewritten code would not be valid ({error.msg})",
                    Place(cell, error.lineno or 1),
                    advice="Make the change by hand.",
                )
        search = replace(self.search, document=after)
        if self.rule.result_shows and not any(search.results()):
            raise Refusal(
                f"the new code would not read back as `{shown(self.step.replace or '')}`",
                hits[0].place,
                advice="Make the change by hand.",
            )
        if sum(not _is_ignored(after, hit) for hit in search.pending()) >= len(hits):
            raise Refusal(
                f"the new code matches `{shown(self.step.find)}` again, so a second run would "
                "change it further",
                hits[0].place,
                advice="Narrow the recipe's `find`, or add `unless`.",
            )

    def _plays_role(self, role: str, node: ast.expr) -> bool:
        is_reference = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        return is_reference and ast.unparse(node) in self.role_names(role)

    def _role_at(self, role: str, site: ProgramPoint, place: Place) -> str:
        names = names_of(self.document)
        known = [
            text
            for text in self.role_names(role)
            if all(
                names.visible(node.id, site)
                for node in ast.walk(ast.parse(text))
                if isinstance(node, ast.Name)
            )
        ]
        if not known:
            raise Refusal(
                f"the run's ${role} has no name here", place, advice="Make the change by hand."
            )
        return known[0]

    def _filled(self, text: str, hit: Hit) -> str:
        """A pattern or a message with the single captures written in, for a report."""

        def capture(hole: re.Match[str]) -> str:
            captured = hit.match.captures.get(hole[1])
            if isinstance(captured, ast.expr):
                return shown(text_of(draft_of(self.document, hit.span.cell), captured))
            if isinstance(captured, str):
                return captured
            return "..." if captured is not None or hole[1] == ANYTHING else hole[0]

        return re.sub(r"\$+(\w+)", capture, text)

    def _unchanged(self, pattern: str, hit: Hit, detail: str) -> StepOutcome:
        code = shown(self._filled(pattern, hit))
        return StepOutcome("rewrite", "unchanged", code, code, detail, hit.place)


def _changed(old: str, new: str, place: Place) -> StepOutcome:
    return StepOutcome("rewrite", "changed", old, new or "removed", place=place)


def _dotted_name(pattern: Pattern | None) -> str:
    """The name that a pattern consists of, if that is all it is."""
    expression = pattern.expression if pattern and not pattern.holes else None
    return ".".join((expression and named(expression)) or ())


def _moved_import(binding: Binding, name: str) -> str:
    module, _, last = name.rpartition(".")
    alias = vars(binding.node)["asname"]
    return f"from {module} import {last}" + (f" as {alias}" if alias else "")


def _role_names(context: Context, role: str) -> list[str]:
    return [ast.unparse(ast.parse(text.strip())) for text in context.role_expressions(role)]


def _names_in(hit: Hit) -> list[ast.Name]:
    inner = (node for outer in hit.match.nodes for node in ast.walk(outer))
    return [node for node in inner if isinstance(node, ast.Name)]


def _is_ignored(document: Document, hit: Hit) -> bool:
    lines = range(hit.span.line, hit.span.end_line + 1)
    return any(document.is_ignored(hit.span.cell, line) for line in lines)


def _check_unread_cells(document: Document, rule: Rule) -> None:
    """A cell that cannot be read blocks the step only if it spells out what the pattern needs."""
    words = rule.find.words or rule.find.plain_names
    cells = document.cells if words or rule.where else ()
    for word in words:
        cells = tuple(cell for cell in cells if word in cell.source)
    for cell in cells:
        if rule.may_match(rule.find, cell.source):
            code = parse_cell(cell.source)
            if code.error and not document.is_ignored(cell.number, code.error_line):
                raise Refusal(
                    f"this does not parse ({code.error}), and may hold a match",
                    Place(cell.number, code.error_line),
                    advice="Mend it, or tag the cell nbpatch-ignore.",
                )


def _compile_error(source: str) -> SyntaxError | None:
    """What only the compiler notices, such as a repeated keyword. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(parse_cell(source).python, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    except SyntaxError as error:
        return error
    except UnicodeEncodeError as error:
        return SyntaxError(error.reason)
    return None
