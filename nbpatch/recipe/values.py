"""The types of parameters and settings, and how typed text becomes a value of one."""

from __future__ import annotations

import ast
import keyword
import warnings

from nbpatch.model.frozen import frozen
from nbpatch.model.settings import ValueRange
from nbpatch.model.site import parse_locations
from nbpatch.model.wording import quoted, unknown
from nbpatch.recipe.model import Auto, Number, Percent
from nbpatch.recipe.numbers import parse_number
from nbpatch.recipe.shapes import (
    NUMBER,
    TEXT,
    Shape,
    choice,
)

MAX_CODE_DEPTH = 60

# Each kind of value, with one that stands in for a parameter while a recipe is checked.
KINDS = {"float": "0.5", "int": "1", "bool": "true", "str": "text", "name": "x", "code": "x"}
KINDS |= {"place": "auto"}
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


@frozen
class Code:
    """A Python expression. Only a parameter of type `code` or `name` gives one."""

    source: str


Value = Number | Auto | Percent | Code | bool | str


@frozen
class ValueType(ValueRange):
    """A parameter's or a setting's range, and how to read typed text as a value in it."""

    kind: str  # type: ignore[assignment]  # a parameter may be of any of KINDS

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("float", "int")

    @property
    def shape(self) -> Shape:
        return choice(self.choices) if self.choices else NUMBER if self.is_numeric else TEXT

    def stand_in(self) -> Value:
        return _read(self.kind, self.choices[0] if self.choices else KINDS[self.kind])

    def parse(self, text: str) -> Value:
        """Raises ValueError with the cause."""
        if self.is_numeric and text.strip().lower() == "auto":
            if not self.takes_auto:
                raise ValueError("it has no automatic value. Give a number.")
            return Auto()
        if self.takes_share and text.strip().endswith("%"):
            percent = parse_number(text.strip()[:-1], whole=False)
            if not 0 < percent.value < 100:
                raise ValueError(
                    f"{text.strip()} is out of range. A share lies between 0% and 100%."
                )
            return Percent(float(f"{percent.value / 100:.12g}"), f"{percent.text}%")
        value = _read(self.kind, text)
        if isinstance(value, Number) and not self._holds(value.value):
            cause = (
                "is negative" if value.value < 0 and not self._holds(-1e-99) else "is out of range"
            )
            raise ValueError(f"{text.strip()} {cause}. It must be {self.limits()}.")
        allowed = (_comparable(_read(self.kind, word)) for word in self.choices)
        if self.choices and _comparable(value) not in allowed:
            raise ValueError(unknown("choice", text, self.choices))
        return value

    def limits(self) -> str:
        """The choices or the range in words, or nothing."""
        if self.choices:
            return "one of " + ", ".join(self.choices)
        ends = {"at least": self.min, "above": self.above, "at most": self.max, "below": self.below}
        return " and ".join(f"{word} {end}" for word, end in ends.items() if end is not None)

    def _holds(self, number: float) -> bool:
        return (
            (self.min is None or number >= self.min)
            and (self.above is None or number > self.above)
            and (self.max is None or number <= self.max)
            and (self.below is None or number < self.below)
        )


def is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in text.split("."))


def parse_python(source: str) -> ast.Module:
    """Parse a recipe's code. Raises ValueError with the cause."""
    too_deep = f"the code is nested more than {MAX_CODE_DEPTH} levels deep."
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError as error:
        line = f" on its line {error.lineno}" if "\n" in source.strip() else ""
        raise ValueError(f"not valid Python{line}: {error.msg}.") from None
    except (RecursionError, MemoryError):
        raise ValueError(too_deep) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_CODE_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ValueError(too_deep)
    return tree


def parse_expression(source: str) -> ast.expr:
    match parse_python(source).body:
        case [ast.Expr(value)] if not isinstance(value, ast.Starred):
            # Brackets around it fail on a trailing comment or semicolon, which would leak out.
            try:
                parse_python(f"({source})")
            except ValueError:
                pass
            else:
                return value
    raise ValueError(f"{quoted(source)} is not one Python expression.")


def _read(kind: str, text: str) -> Value:
    word = text.strip()
    match kind:
        case "float" | "int":
            return parse_number(text, whole=kind == "int")
        case "bool":
            if word.lower() not in _TRUTH:
                raise ValueError(f"{quoted(text)} is neither true nor false.")
            return _TRUTH[word.lower()]
        case "name":
            if not is_dotted_name(word):
                raise ValueError(f"{quoted(text)} is not a Python name, such as cfg.device.")
            return Code(word)
        case "place":
            parse_locations(word)
        case "code":
            parse_expression(word)
            return Code(word)
    return text


def _comparable(value: Value) -> object:
    return value.value if isinstance(value, Number) else value
