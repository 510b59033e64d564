"""Parse new code with libcst, and give it a cell's indentation, quotes and line length."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import libcst as cst

from nbpatch.edit.brackets import code_of
from nbpatch.edit.folding import Room, fold, fold_part
from nbpatch.edit.lines import BLANK, Line, is_blank, lines_of
from nbpatch.edit.style import SHORTEST_WIDTH, Style
from nbpatch.model.errors import Refusal
from nbpatch.notebook.lexer import is_safe_for_libcst
from nbpatch.notebook.syntax import try_parse

LIBCST_ERRORS = (cst.ParserSyntaxError, cst.CSTValidationError, UnicodeError, RecursionError)

# A recipe writes the same code into many files, and libcst's nodes are immutable.
_parse_module = lru_cache(maxsize=256)(cst.parse_module)
_parse_expression = lru_cache(maxsize=256)(cst.parse_expression)


def parse_expression(code: str) -> cst.BaseExpression:
    """Also what is an expression only within brackets, such as `a := 1` or one of two lines."""
    node = _parse_expression(f"({code})")
    return node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1])


def expression(
    code: str, style: Style, margin: str = "", replaces: str = "", quote: str = ""
) -> cst.BaseExpression:
    """`margin` goes before each further line. Strings taken from `replaces` keep their quotes."""
    code = code.strip()
    _check(code, f"({code})", f"_[{code}]")
    with _readable(code):
        node = _parse_expression(f"({code})")
        if '"' in code or "\n" in code:
            node = cst.ensure_type(
                node.visit(_Restyle(style, margin, replaces, quote)),
                cst.BaseExpression,  # type: ignore[type-abstract]
            )
        return node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1])


def folded(node: cst.BaseExpression, style: Style, before: str, after: str) -> Any:
    """The expression, broken over lines if it is too long to stand between these texts."""
    if len(before + code_of(node) + after) <= SHORTEST_WIDTH:
        return node
    margin = before[: len(before) - len(before.lstrip())]
    # One more than the margin, since at the start of a line `fold` would add no brackets.
    column = max(len(before), len(margin) + 1)
    return fold(node, Room(style.width, style.indent, margin, column, len(after)))


def statements(code: str, style: Style, indent: str, replaces: str = "") -> list[Line]:
    """The lines of new code for a block at `indent`, with no blank one at either end."""
    # After a first statement, libcst holds leading comments as part of the block.
    anchored = "pass\n" + code.strip("\n").rstrip() + "\n"
    _check(code, anchored)
    with _readable(code):
        module = _parse_module(anchored)
        if '"' in code or "\n" in code.strip():
            is_styled = '"' not in code or style.quote == '"'
            is_styled &= "\n " not in code or style.indent == "    "
            module = module.visit(_Restyle(style, "", replaces, "", blocks_only=is_styled))
        if len(indent) + max(map(len, code.split("\n"))) > SHORTEST_WIDTH:
            module = module.visit(_Fold(style.width - len(indent), style.indent))
        lines = lines_of(module.body[1:], module.footer)
        return [BLANK if is_blank(line) else line for line in lines]


@lru_cache(maxsize=256)
def _check(code: str, *forms: str) -> None:
    for form in forms:
        if isinstance(error := try_parse(form), SyntaxError):
            raise _refusal(code, f"does not parse ({error.msg})", "Mend the recipe.")
    if not is_safe_for_libcst(forms[0]):
        raise _refusal(code, "is too long or too deeply nested", "Split it up.")


@contextmanager
def _readable(code: str) -> Iterator[None]:
    try:
        yield
    except LIBCST_ERRORS:
        raise _refusal(code, "is more than libcst can read", "Write it another way.") from None


def _refusal(code: str, fault: str, advice: str) -> Refusal:
    return Refusal(f"the new code `{' '.join(code.split())[:60]}` {fault}", advice=advice)


class _Restyle(cst.CSTTransformer):
    def __init__(
        self, style: Style, margin: str, replaces: str, quote: str, blocks_only: bool = False
    ) -> None:
        self._skipped = (
            cst.BaseExpression | cst.BaseSmallStatement
            if blocks_only
            else cst.FormattedString | cst.Name
        )
        self._style, self._margin, self._replaces, self._quote = style, margin, replaces, quote

    def on_visit(self, node: cst.CSTNode) -> bool:
        return not isinstance(node, self._skipped)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        match node := updated_node:
            case cst.SimpleString():
                return node.with_changes(value=self._requote(node.value))
            case cst.FormattedString(end='"'):
                quote = self._requote(code_of(node.with_changes(lpar=(), rpar=())))[-1]
                return node.with_changes(start=node.start[:-1] + quote, end=quote)
            case cst.IndentedBlock() | cst.Match():
                return node.with_changes(indent=self._style.indent)
            case cst.EmptyLine(comment=cst.Comment()):
                return node.with_changes(whitespace=self._hang(node.whitespace))
            case cst.ParenthesizedWhitespace():
                return node.with_changes(last_line=self._hang(node.last_line))
        return node

    def _hang(self, space: cst.SimpleWhitespace) -> cst.SimpleWhitespace:
        # Any other width lines up with a bracket, and stays.
        levels = {" " * 4: 1, " " * 8: 2}.get(space.value)
        hanging = self._style.indent * levels if levels else space.value
        return cst.SimpleWhitespace(self._margin + hanging)

    def _requote(self, string: str) -> str:
        plain = string.count('"') == 2 and "'" not in string
        if not plain or (string in self._replaces and not self._quote):
            return string
        return string.replace('"', self._quote or self._style.quote)


class _Fold(cst.CSTTransformer):
    def __init__(self, width: int, step: str) -> None:
        self._width, self._step = width, step

    def on_visit(self, node: cst.CSTNode) -> bool:
        self._width -= len(self._step) * isinstance(node, cst.IndentedBlock)
        return not isinstance(node, cst.BaseExpression | cst.SimpleStatementSuite)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        self._width += len(self._step) * isinstance(node, cst.IndentedBlock)
        room = Room(self._width, self._step)
        if isinstance(node, cst.Assign | cst.AugAssign | cst.Return) and node.value:
            return fold_part(node, "value", room)
        if isinstance(node, cst.Expr) and isinstance(node.value, cst.Call):
            return fold_part(node, "value", room)
        if isinstance(node, cst.If):
            room = Room(self._width, self._step, column=len("if "), tail=len(":"))
            return node.with_changes(test=fold(node.test, room))
        comment = isinstance(node, cst.SimpleStatementLine) and node.trailing_whitespace.comment
        if comment and not room.holds(code_of(node.with_changes(leading_lines=()))):
            above = [*node.leading_lines, cst.EmptyLine(comment=comment)]
            return cst.SimpleStatementLine(node.body, above)
        return node
