"""Mask syntax that libcst knows and this Python does not, keeping every position.

Importing this module imports libcst.
"""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from nbpatch.notebook.lexer import is_safe_for_libcst
from nbpatch.notebook.syntax import try_parse
from nbpatch.notebook.text import Splice, byte_length, line_starts, splice

_SWAP_QUOTES = str.maketrans("\"'", "'\"")


def mask_newer_syntax(code: str) -> str:
    """Code that `ast` can parse, or `code` unchanged if libcst cannot parse it either."""
    if not is_safe_for_libcst(code):
        return code
    try:
        module = cst.parse_module(code)
        return splice(code, sorted(_Masker(code, module).masks(module)))
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError, ValueError):
        return code


class _Masker:
    def __init__(self, code: str, module: cst.Module) -> None:
        self._code, self._starts = code, line_starts(code + "\n")
        self._ranges = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)

    def masks(self, node: cst.CSTNode) -> Iterator[Splice]:
        children = node.children
        match node:
            case cst.TypeParameters():
                start, end, text = self._extent(node.lbracket, node.rbracket)
                yield Splice(start, end, _blank(text).replace("\n", "\\\n"))
                return
            case cst.TypeAlias():
                start, end, text = self._extent(node, [node.value, *node.value.rpar][-1])
                yield Splice(start, end, _unknown(text))
                return
            case cst.ExceptHandler(type=cst.Tuple(lpar=[]) as exceptions):
                start, end, text = self._extent(exceptions)
                yield Splice(start, end, text.replace(",", "|"))
                children = [node.body]
            case cst.BaseString():
                start, end, text = self._extent(node)
                if not _parses(text):
                    # Swapping the quotes within the braces keeps those expressions readable.
                    swapped = splice(text, sorted(self._swaps(node, start)))
                    yield Splice(start, end, swapped if _parses(swapped) else _unknown(text))
                return
        for child in children:
            yield from self.masks(child)

    def _swaps(self, node: cst.CSTNode, origin: int) -> Iterator[Splice]:
        if isinstance(node, cst.FormattedStringExpression):
            start, end, text = self._extent(node.expression)
            yield Splice(start - origin, end - origin, text.translate(_SWAP_QUOTES))
        else:
            for child in node.children:
                yield from self._swaps(child, origin)

    def _extent(self, first: cst.CSTNode, last: cst.CSTNode | None = None) -> Splice:
        places = self._ranges[first].start, self._ranges[last or first].end
        start, end = (self._starts[place.line - 1] + place.column for place in places)
        return Splice(start, end, self._code[start:end])


def _parses(expression: str) -> bool:
    return not isinstance(try_parse(f"({expression})", "eval"), SyntaxError)


def _blank(text: str) -> str:
    return "\n".join(" " * byte_length(line) for line in text.split("\n"))


def _unknown(text: str) -> str:
    """An ellipsis in brackets that open and close where `text` does."""
    first, line_break, rest = _blank(text).partition("\n")
    if line_break:
        return f"(...{first[4:]}\n{rest[:-1]})"
    return f"(...{first[5:]})" if len(first) >= len("(...)") else "...".ljust(len(first))
