"""New code as libcst writes it in a cell's style. Importing this module imports libcst."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import libcst as cst

from nbpatch.edit.style import Style
from nbpatch.model.errors import Refusal
from nbpatch.notebook.lexer import is_safe_for_libcst
from nbpatch.notebook.syntax import try_parse

_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.List, cst.Dict, cst.Set)
_LITERALS = (cst.BaseNumber, cst.SimpleString, cst.FormattedString)
_NOT_ITEMS = (cst.Tuple, cst.NamedExpr, cst.Yield, cst.GeneratorExp)


@dataclass(frozen=True)
class Expression:
    code: str
    fits_anywhere: bool
    is_literal: bool
    fits_in_a_list: bool

    @property
    def as_item(self) -> str:
        return self.code if self.fits_in_a_list else f"({self.code})"


def expression(
    code: str, style: Style, margin: str = "", replaces: str = "", quote: str = ""
) -> Expression:
    """`margin` goes before each further line. Strings taken from `replaces` keep their quotes."""
    # The brackets let in what is an expression only in some places, such as `a := 1`.
    bracketed = f"({code.strip()})"
    with _checked(code, bracketed, f"_[{code.strip()}]"):
        node = cst.parse_expression(bracketed).visit(_Restyle(style, margin, replaces, quote))
        assert isinstance(node, cst.BaseExpression)
        has_brackets = len(node.lpar) > 1
        return Expression(
            code=cst.Module([]).code_for_node(node)[1:-1],
            fits_anywhere=has_brackets or isinstance(node, _ATOMS),
            is_literal=isinstance(node, _LITERALS),
            fits_in_a_list=has_brackets or not isinstance(node, _NOT_ITEMS),
        )


def statements(code: str, style: Style, indent: str, replaces: str = "") -> str:
    """Whole lines, with no blank one at either end."""
    # After a first statement, libcst holds leading comments as part of the block.
    anchored = "pass\n" + code.strip("\n").rstrip() + "\n"
    with _checked(code, anchored):
        module = cst.parse_module(anchored).visit(_Restyle(style, "", replaces, ""))
        if not indent:
            return module.code.removeprefix("pass\n")
        block = cst.IndentedBlock(module.body, indent=indent, footer=module.footer)
        return module.code_for_node(block).removeprefix(f"\n{indent}pass\n")


def is_simple_line(code: str) -> bool:
    """Whether the code can stand between semicolons."""
    line = code.strip()
    return (
        "\n" not in line
        and isinstance(try_parse(f"pass; {line}; pass"), ast.Module)
        and "#" not in line
    )


@contextmanager
def _checked(code: str, *forms: str) -> Iterator[None]:
    shown = " ".join(code.split())[:60]
    for form in forms:
        if isinstance(error := try_parse(form), SyntaxError):
            raise Refusal(f"the new code `{shown}` does not parse ({error.msg}). Mend the recipe.")
    too_large = Refusal(f"the new code `{shown}` is too long or too deeply nested. Split it up.")
    if not is_safe_for_libcst(forms[0]):
        raise too_large
    try:
        yield
    except RecursionError:
        raise too_large from None
    except (cst.ParserSyntaxError, cst.CSTValidationError, UnicodeError):
        raise Refusal(f"libcst cannot read the new code `{shown}`. Write it another way.") from None


class _Restyle(cst.CSTTransformer):
    def __init__(self, style: Style, margin: str, replaces: str, quote: str) -> None:
        self._style, self._margin, self._replaces, self._quote = style, margin, replaces, quote

    def on_visit(self, node: cst.CSTNode) -> bool:
        return not isinstance(node, cst.FormattedString)

    def leave_SimpleString(
        self, original_node: cst.SimpleString, updated_node: cst.SimpleString
    ) -> cst.SimpleString:
        return updated_node.with_changes(value=self._requote(updated_node.value))

    def leave_FormattedString(
        self, original_node: cst.FormattedString, updated_node: cst.FormattedString
    ) -> cst.FormattedString:
        text = self._requote(
            cst.Module([]).code_for_node(updated_node.with_changes(lpar=(), rpar=()))
        )
        if len(updated_node.end) > 1:
            return updated_node
        return updated_node.with_changes(start=updated_node.start[:-1] + text[-1], end=text[-1])

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return updated_node.with_changes(indent=self._style.indent)

    def leave_Match(self, original_node: cst.Match, updated_node: cst.Match) -> cst.Match:
        return updated_node.with_changes(indent=self._style.indent)

    def leave_EmptyLine(
        self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine
    ) -> cst.EmptyLine:
        if updated_node.comment is None:
            return cst.EmptyLine(indent=False)
        return updated_node.with_changes(whitespace=self._hang(updated_node.whitespace))

    def leave_ParenthesizedWhitespace(
        self, original_node: cst.ParenthesizedWhitespace, updated_node: cst.ParenthesizedWhitespace
    ) -> cst.ParenthesizedWhitespace:
        return updated_node.with_changes(last_line=self._hang(updated_node.last_line))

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
