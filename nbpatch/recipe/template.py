"""The `$name` placeholders in a recipe's Python, and how a value is written in place of one."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import Literal

from nbpatch.model.frozen import frozen
from nbpatch.model.wording import quoted
from nbpatch.recipe.model import Auto, Number, Percent
from nbpatch.recipe.values import Code, Value, parse_expression

Surrounding = Literal["code", "comment", "string", "format"]

_PLACEHOLDER = re.compile(r"(\$\$\$|\$)([A-Za-z_]\w*)|\$\{([a-z_]\w*)\}", re.ASCII)
_STRING_START = re.compile(r"""(?:(?<!\w)([rRbBuUfF]{1,2}))?('''|\"\"\"|'|")""")
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.List, ast.Dict, ast.Set)


@frozen
class _Frame:
    """Where the scanner is. A field of an f-string is code that keeps its string's quote."""

    surrounding: Surrounding
    quote: str = ""
    prefix: str = ""


@frozen
class Placeholder:
    start: int
    end: int
    name: str
    is_many: bool
    surrounding: Surrounding
    prefix: str
    quotes: str  # those of every string around it

    @property
    def is_code(self) -> bool:
        return self.surrounding == "code"


def placeholders(code: str) -> Iterator[Placeholder]:
    """Every placeholder in `code`, with whether it stands in code, a string or a comment.

    `tokenize` will not do: it rejects `$`, and sees inside f-strings only from Python 3.12.
    """
    frames = [_Frame("code")]
    at = 0
    while at < len(code):
        frame = frames[-1]
        match = _PLACEHOLDER.match(code, at)
        if match and not (match[3] and "f" in frame.prefix):
            quotes = "".join({outer.quote[:1] for outer in frames})
            name, is_many = match[2] or match[3], match[1] == "$$$"
            yield Placeholder(
                at, match.end(), name, is_many, frame.surrounding, frame.prefix, quotes
            )
            at = match.end()
        elif frame.surrounding == "code":
            at += _scan_code(code, at, frames)
        else:
            at += _scan_text(code, at, frames)


def _scan_code(code: str, at: int, frames: list[_Frame]) -> int:
    frame, character = frames[-1], code[at]
    if start := _STRING_START.match(code, at):
        frames.append(_Frame("string", start[2], (start[1] or "").lower()))
        return len(start[0])
    if not frame.quote:
        if character == "#":
            frames.append(_Frame("comment"))
    elif character in "([{":
        frames.append(frame)
    elif character in ")]}":
        frames.pop()
    elif character == ":" and frames[-2].surrounding != "code":
        frames[-1] = _Frame("format", frame.quote, frame.prefix)
    return 1


def _scan_text(code: str, at: int, frames: list[_Frame]) -> int:
    frame, character = frames[-1], code[at]
    if frame.surrounding == "comment":
        if character in "\r\n":
            frames.pop()
    elif character == "\\" and not code.startswith("{", at + 1):
        return 2
    elif frame.surrounding == "string" and code.startswith(frame.quote, at):
        frames.pop()
        return len(frame.quote)
    elif character == "{" and "f" in frame.prefix:
        if frame.surrounding == "string" and code.startswith("{{", at):
            return 2
        frames.append(_Frame("code", frame.quote, frame.prefix))
    elif character == "}" and frame.surrounding == "format":
        frames.pop()
    return 1


def substitute(code: str, text_for: Callable[[Placeholder], str | None]) -> str:
    """Replace each placeholder for which `text_for` has an answer."""
    parts, done = [], 0
    for placeholder in placeholders(code):
        if (text := text_for(placeholder)) is not None:
            parts += [code[done : placeholder.start], text]
            done = placeholder.end
    return "".join(parts) + code[done:]


def write_value(value: Value, at: Placeholder, code: str) -> str:
    """The text that puts `value` at a placeholder of `code`. Raises ValueError if none is safe."""
    if isinstance(value, Percent):
        raise ValueError(f"{value.text} is a percentage, and it goes into code. Give a number.")
    if isinstance(value, Auto):
        raise ValueError("it goes into code, so it has no automatic value. Give a number.")
    text = (
        value.text
        if isinstance(value, Number)
        else value.source
        if isinstance(value, Code)
        else str(value)
    )
    if at.surrounding == "comment":
        return "".join(c if c.isprintable() else " " for c in text).replace("$", "$ ")
    if not at.is_code:
        return _inside_string(text, at)
    if isinstance(value, str):
        quote = "'" if '"' in at.quotes else '"'
        text = quote + _escaped(value, quote) + quote
    elif _needs_brackets(value, code[: at.start].rstrip(" "), code[at.end :].lstrip(" ")):
        text = f"({text})"
    if at.quotes and any(character in text for character in at.quotes + "\\#\n"):
        raise ValueError(f"{quoted(text)} cannot stand between the braces of an f-string.")
    return text


def _needs_brackets(value: Value, before: str, after: str) -> bool:
    if isinstance(value, Number):
        return after.startswith(".") or (value.value < 0 and after.startswith("**"))
    if not isinstance(value, Code):
        return False
    node = parse_expression(value.source)
    if isinstance(node, (*_ATOMS, ast.Constant)):
        is_set_in_field = before.endswith("{") and value.source.startswith("{")
        return is_set_in_field or (isinstance(node, ast.Constant) and after.startswith("."))
    if isinstance(node, ast.Tuple | ast.NamedExpr | ast.Yield | ast.YieldFrom):
        return bool(before or after)
    opens = re.search(r"(?:^|[(\[,]|(?<![=!<>])=)\Z", before[-2:])
    return not (opens and after[:1] in ("", ")", "]", ",", "\n"))


def _inside_string(text: str, at: Placeholder) -> str:
    escaped = _escaped(text, at.quotes)
    takes_escapes = "r" not in at.prefix and at.surrounding == "string" and len(at.quotes) == 1
    if (
        (escaped != text and not takes_escapes)
        or ("b" in at.prefix and not text.isascii())
        or (at.surrounding == "format" and re.search("[{}]", text))
    ):
        raise ValueError(f"{quoted(text)} needs escapes that the recipe's string cannot hold.")
    return escaped.replace("{", "{{").replace("}", "}}") if "f" in at.prefix else escaped


def _escaped(text: str, quotes: str) -> str:
    # A `$` is escaped so that no later stage can take the value for a role or a capture.
    special = {"\\": "\\\\", "$": "\\x24"} | {quote: "\\" + quote for quote in quotes}
    return "".join(special.get(c, c if c.isprintable() else ascii(c)[1:-1]) for c in text)
