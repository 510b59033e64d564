"""Text that is edited in place: the words of a shell line, and parts of a string literal."""

from __future__ import annotations

import ast

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Const, Value, Word


def word_at(constant: object, moment: Moment, line: int, start: int, end: int) -> Word:
    node = ast.Constant(None, lineno=line, col_offset=start, end_lineno=line, end_col_offset=end)
    return Word(constant, node, moment)


def part_of(text: Value, start: int, end: int | None = None) -> Value:
    """A slice of a known string. It has a place only if the source spells the string plainly."""
    *_, origin = text.hops()
    whole, node = text.known, origin.node
    part = whole[start:end]
    if isinstance(origin, Const) and origin.moment and isinstance(node, ast.expr):
        spelling = origin.text if node.lineno == node.end_lineno else ""
        if whole in (spelling, spelling[1:-1]):
            first = node.col_offset + (whole != spelling) + len(whole[:start].encode())
            return word_at(part, origin.moment, node.lineno, first, first + len(part.encode()))
    return Const(part)


def as_word(text: Value, number: object) -> Value | None:
    """A word that is converted to a number, such as YAML's `3e-4`, is still the place to edit."""
    *_, origin = text.hops()
    is_text = isinstance(origin, Word) and isinstance(origin.constant, str)
    return Word(number, origin.node, origin.moment) if is_text else None


def typed(text: Value) -> Value:
    """The number or other literal that a string spells, or else the string."""
    try:
        literal = ast.literal_eval(text.known) if isinstance(text.known, str) else text
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
    if not isinstance(literal, int | float):
        return text
    word = part_of(text, 0)
    word.constant = literal
    return word
