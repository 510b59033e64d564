"""Collects the edits for one run, each in the place where a person would make it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import counters, walk
from nbpatch.analysis.overrides import override_notes
from nbpatch.analysis.uses import Use
from nbpatch.analysis.values import (
    Call,
    Default,
    NewLiteral,
    Omitted,
    Op,
    Ref,
    Value,
    Word,
)
from nbpatch.change.constants import aligned_width, assignment, is_written_above, settings_line
from nbpatch.change.origins import follows, trail, written_at
from nbpatch.edit.edits import (
    AddArgument,
    AddEntry,
    Edit,
    Insert,
    Replace,
    ReplaceStatements,
    ReplaceWord,
)
from nbpatch.edit.imports import ensure_import
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.bindings import is_global, is_taken
from nbpatch.notebook.other_files import other_document
from nbpatch.notebook.span import Span
from nbpatch.training.program import Program
from nbpatch.training.setting import origin, why_unknown

SLIDER = re.compile(r"#\s*@param.*\bmin\W+?(-?[\d.e-]+).*\bmax\W+?(-?[\d.e-]+)")
_FOLLOW = "Add --follow to let nbpatch edit it."
_CUT_OFF = "this value no longer reaches the run. To change it here instead, use --follow."
Mark = tuple[list[Edit], list[Note], dict[Value, str], set[str]]


class Editor:
    """`foreign` are the values of other runs, which must not change.

    New constants are defined beside the assignment that `anchor` comes from. With `repeats`,
    runs elsewhere in the file get the same change, so new code is worth sharing.
    """

    def __init__(
        self, program: Program, foreign: set[Value], anchor: Value | None, repeats: bool = False
    ) -> None:
        self.program, self.foreign, self.repeats = program, foreign, repeats
        self.edits: list[Edit] = []
        self.warnings: list[Note] = []
        self._anchor = settings_line(anchor)
        self._new_names: dict[Value, str] = {}
        self._taken: set[str] = set()

    def add(self, moment: Moment, edit: Edit) -> None:
        self._need_editable(moment)
        edit = replace(edit, span=replace(edit.span, module=moment.unit.module))
        if edit not in self.edits:
            self.edits.append(edit)

    def _need_editable(self, moment: Moment) -> None:
        if not self.program.is_editable(moment.unit):
            what = f"the change belongs in {moment.unit.module}, not in this file"
            raise Refusal(what, moment.place, "this is the code that has to change", _FOLLOW)

    def warn(self, place: Place | None, message: str) -> None:
        self.warnings.append(Note(message, place))

    def mark(self) -> Mark:
        return list(self.edits), list(self.warnings), dict(self._new_names), set(self._taken)

    def take_back(self, mark: Mark) -> None:
        self.edits, self.warnings, self._new_names, self._taken = mark

    def replace(self, value: Value, code: str) -> None:
        assert value.moment and isinstance(value.node, ast.expr)
        kind = ReplaceWord if isinstance(value, Word) else Replace
        self.add(value.moment, kind(value.moment.unit.span(value.node), code))

    def add_argument(self, call: Call, keyword: str, code: str) -> None:
        if not isinstance(call.node, ast.Call | ast.Dict):
            raise Refusal(f"cannot add {keyword}", call.moment.place, "the call is not written out")
        self._add_keyword(call.moment, call.node, keyword, code)

    def _add_keyword(self, moment: Moment, node: ast.expr, keyword: str, code: str) -> None:
        """A call's keywords may be written as a dict, as for `HfArgumentParser`."""
        kind = AddEntry if isinstance(node, ast.Dict) else AddArgument
        self.add(moment, kind(moment.unit.span(node), keyword, code))

    def before(self, moment: Moment, code: str) -> None:
        self.add(moment, Insert(moment.span, "before", code))

    def after(self, moment: Moment, code: str) -> None:
        self.add(moment, Insert(moment.span, "after", code))

    def replace_statement(self, moment: Moment, code: str = "") -> None:
        self.add(moment, ReplaceStatements(moment.span, code))

    def writer(self, moment: Moment, literals: bool = False) -> CodeWriter:
        return CodeWriter(moment, literals, set(), self._new_names)

    def require_imports(self, writer: CodeWriter, before: Span | None = None) -> None:
        for statement in sorted(writer.imports):
            self.add_import(writer.moment, statement, before)

    def add_import(self, moment: Moment, statement: str, before: Span | None = None) -> None:
        """In the file that holds `moment`."""
        self._need_editable(moment)
        document, module = self.program.document, moment.unit.module
        holder = (module and other_document(document, module)) or document
        for edit in ensure_import(holder, statement, replace(before or moment.span, module="")):
            self.add(moment, edit)

    def fresh_name(self, *preferred: str, only_at: Sequence[Moment] = ()) -> str:
        """The first of these names, or of their numbered forms, that the file does not use.

        A name that is needed in the scopes of `only_at` alone may be another function's too.
        """
        numbered = (f"{preferred[0]}_{number}" for number in range(2, 10_000))
        for name in (*preferred, *numbered):
            if name not in self._taken and not self._is_variable(name, only_at):
                self._taken.add(name)
                return name
        raise Refusal(f"found no free name for {preferred[0]}")

    def may_shadow(self, name: str, defined: Moment, used: Sequence[Moment]) -> bool:
        """Whether a function can have its own variable of this name, whatever the globals are."""
        inside = [at for at in (defined, *used) if at.scope is not at.scope.module]
        is_free = name not in self._taken and not is_taken(name, map(_outermost_function, inside))
        return defined in inside and is_free

    def _is_variable(self, name: str, only_at: Sequence[Moment]) -> bool:
        trees = [unit.tree for unit in self.program.trace.units if name in unit.source]
        if not (only_at and trees):
            return is_taken(name, trees)
        return is_global(name, trees) or is_taken(name, map(_outermost_function, only_at))

    def constant(self, number: NewLiteral, used_at: Moment) -> str | None:
        """Define a number beside the other settings, if they stand where `used_at` sees them."""
        anchor = self._anchor
        if not (anchor and number.label) or anchor.time > used_at.time:
            return None
        if anchor.scope is not used_at.scope.module or is_written_above(used_at, anchor):
            return None
        if used_at.scope is not anchor.scope and not _reads_settings(used_at, anchor):
            return None
        if number not in self._new_names:
            assert isinstance(anchor.statement, ast.Assign)
            target = anchor.unit.text(anchor.statement.targets[0])
            labels = (number.label, f"train_{number.label}")
            name = self.fresh_name(*(each.upper() if target.isupper() else each for each in labels))
            self._new_names[number] = name
            equals = "=" if anchor.unit.text(anchor.statement).startswith(f"{target}=") else " = "
            self.after(anchor, assignment(name.ljust(aligned_width(anchor)), number, equals))
        return self._new_names[number]

    def set(
        self,
        value: Value,
        new: Value,
        mine: Iterable[Value] = (),
        everything_follows: bool = False,
    ) -> None:
        """Make `value` come to `new`: at its origin, or as near to it as nothing else depends."""
        if not self.try_set(value, new, mine, everything_follows):
            module = next((hop.moment.unit.module for hop in value.hops() if hop.moment), "")
            if module and not self.program.document.follow:
                raise Refusal(
                    f"the setting is in {module}, and this file does not pass it in",
                    origin(value),
                    "this is the code that has to change",
                    _FOLLOW,
                )
            if isinstance(value, Default) and not value.call.node:
                raise Refusal(
                    f"cannot add {value.keyword}",
                    value.call.moment.place,
                    f"{value.call.short_name} is made from a config file or a command line",
                    f"Give {value.keyword} there, with any value, and try again with --follow.",
                )
            why = why_unknown(value) if value.number is None else "other code shares it"
            place = origin(value) or (value.moment.place if value.moment else None)
            raise Refusal(
                f"there is no one place to put {new.text or 'the new value'}",
                place,
                why,
                "Pass the setting explicitly, as a number or a variable of its own, and try again.",
            )

    def ensure(self, value: Value, new: NewLiteral) -> None:
        """Set a value, unless it comes to `new` already."""
        if value.known != new.known:
            self.set(value, new)

    def try_set(
        self, value: Value, new: Value, mine: Iterable[Value], everything_follows: bool = False
    ) -> bool:
        if counters(value):
            return False
        own = {value, *mine}

        def is_harmless(use: Use) -> bool:
            if use.value in own:
                return True
            return use.value not in self.foreign and (
                everything_follows or follows(self.program, use, own)
            )

        hops, cut_off = trail(value), None
        for hop in reversed(hops):
            node, moment = written_at(hop)
            if not (moment and isinstance(node, ast.expr)):
                continue
            if not self.program.is_editable(moment.unit):
                cut_off = cut_off or hop
                continue
            if not all(map(is_harmless, self.program.uses.of(hop))):
                continue
            readers = (
                each for each in reversed(hops) if each is not hop and each.text.isidentifier()
            )
            if self._write(hop, moment, new, next((each.text for each in readers), "")):
                if cut_off is hops[-1] and not isinstance(hop, Default | Omitted):
                    self.warn(hops[-1].place, _CUT_OFF)
                elif isinstance(hop.root, Ref) and hop.text:
                    self.warn(
                        hop.place,
                        f"`{hop.text}` is no longer read here, so changing it "
                        "has no effect on the run.",
                    )
                else:
                    self.warnings += override_notes(value, hop)
                return True
        return False

    def _write(self, hop: Value, moment: Moment, new: Value, name: str) -> bool:
        writer = self.writer(moment)
        if writer.code(new) is None or (isinstance(hop, Word) and not isinstance(new, NewLiteral)):
            return False
        for part in walk([new]):
            if isinstance(part, NewLiteral) and part is not new:
                self.constant(part, moment)
        code = writer.code(new) or ""
        self.require_imports(writer)
        node, _ = written_at(hop)
        if isinstance(hop, Default | Omitted) and isinstance(node, ast.expr):
            self._add_keyword(moment, node, hop.keyword, code)
            return True
        statement = moment.statement
        if isinstance(statement, ast.Assign) and statement.value is node and statement.targets[1:]:
            # `a = b = None`: only the one name is to change.
            if not name:
                return False
            self.after(moment, f"{name} = {code}")
            return True
        if (
            isinstance(new, Op)
            and isinstance(statement, ast.Assign)
            and _is_commented(statement, node, moment)
        ):
            # A formula has no room beside the comment, which then goes above it.
            self.replace_statement(moment)
            self.after(moment, f"{moment.unit.text(statement.targets[0])} = {code}")
            return True
        self.replace(hop, code)
        place = hop.place
        slider = SLIDER.search(moment.unit.lines[place.line - 1]) if place else None
        if slider and new.number is not None and not _within(new.number, slider):
            self.warn(
                place,
                f"{code} is outside the form's slider, which runs from {slider[1]} to "
                f"{slider[2]}. Moving the slider would lose it.",
            )
        return True


def _outermost_function(at: Moment) -> ast.AST:
    """The function or method that holds a moment, or else its top-level statement."""
    node: ast.AST = at.statement
    while not isinstance(parent := at.unit.parents[node], ast.Module | ast.ClassDef):
        node = parent
    return node


def _reads_settings(inside: Moment, anchor: Moment) -> bool:
    """Whether a function takes any of that cell's numbers as a global, and not as a parameter."""
    function = _outermost_function(inside)
    if not isinstance(function, ast.FunctionDef):
        return True  # a lambda among the settings' own code
    lines = (each for each in anchor.unit.tree.body if isinstance(each, ast.Assign))
    numbers = (each for each in lines if isinstance(each.value, ast.Constant))
    return any(is_global(ast.unparse(each.targets[0]), [function]) for each in numbers)


def _is_commented(statement: ast.Assign, value: ast.AST | None, moment: Moment) -> bool:
    """Whether this is `name = value  # comment` on one line."""
    if statement.value is not value or statement.lineno != statement.end_lineno:
        return False
    line = moment.unit.lines[statement.lineno - 1].encode()
    return line[statement.end_col_offset :].lstrip().startswith(b"#") and b"@param" not in line


def _within(number: float, slider: re.Match[str]) -> bool:
    try:
        return float(slider[1]) <= number <= float(slider[2])
    except ValueError:
        return True
