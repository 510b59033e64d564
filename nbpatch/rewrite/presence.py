"""Recognising code that a recipe has inserted before, whatever its layout and quotes are now."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from nbpatch.notebook.bindings import is_taken
from nbpatch.recipe.template import substitute

HOLE = "nbpatch_hole"


@dataclass
class InsertedCode:
    statements: list[ast.stmt]
    names: dict[str, str]


class Shape:
    """Statements in which `$anything` stands for any code.

    A name of the recipe's `own` matches the name `chosen` for it, or else `name` and `name_2`.
    """

    def __init__(
        self, code: str, own: Sequence[str] = (), chosen: Mapping[str, str] | None = None
    ) -> None:
        self.tree = ast.parse(substitute(code, lambda hole: HOLE if hole.is_code else None))
        self.chosen = dict(chosen or {})
        self.own = [name for name in own if is_taken(name, [self.tree])]
        self.open_names = [name for name in self.own if name not in self.chosen]

    @property
    def is_own(self) -> bool:
        """Whether a match is sure to be the recipe's code, and not the user's."""
        return bool(self.own)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        pieces, seen = [], set()
        for piece in re.split(r"(\w+)", _text(self.tree.body)):
            if piece == HOLE:
                pieces.append(".+")
            elif piece in self.open_names:
                pieces.append(
                    f"(?P={piece})" if piece in seen else rf"(?P<{piece}>{piece}(?:_\d+)?)"
                )
                seen.add(piece)
            else:
                pieces.append(re.escape(self.chosen.get(piece, piece)))
        return re.compile("".join(pieces))

    def find(self, blocks: Iterable[list[ast.stmt]]) -> InsertedCode | None:
        kinds = [type(statement) for statement in self.tree.body]
        for block in blocks:
            for start in range(len(block) - len(kinds) + 1):
                row = block[start : start + len(kinds)]
                is_alike = kinds == [type(statement) for statement in row]
                if is_alike and (match := self._pattern.fullmatch(_text(row))):
                    return InsertedCode(row, match.groupdict())
        return None


def rename(code: str, names: Mapping[str, str]) -> str:
    """Rename whole words, but no attribute and no role."""
    return re.sub(r"(?<![\w.$])\w+", lambda word: names.get(word[0], word[0]), code)


def _text(statements: list[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, statements))
