"""Numbers as people type them. Each function raises ValueError with the cause."""

from __future__ import annotations

import re
from decimal import Decimal

from nbpatch.model.wording import quoted
from nbpatch.recipe.model import Number

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?P<body>(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})"
    r"(?:[eE][-+]?[0-9]{1,4})?) ?(?P<suffix>[kKmMbBgGtT]?)"
)
# One comma may be a decimal comma. Two cannot, and a space never is.
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:(?:,[0-9]{3}){2,}|(?:\s[0-9]{3})+)")
_POWERS = {"": 0, "k": 3, "m": 6, "b": 9, "g": 9, "t": 12}
_LONGEST = 60
_LARGEST_WHOLE = 10**18


def parse_number(text: str, *, whole: bool) -> Number:
    typed = text.strip().replace("\N{MINUS SIGN}", "-")
    if _THOUSANDS.fullmatch(typed):
        typed = re.sub(r"[,\s]", "_", typed)
    match = _NUMBER.fullmatch(typed) if len(typed) <= _LONGEST else None
    if match is None:
        raise ValueError(_why_not(typed, whole))
    sign, body, suffix = match["sign"].strip("+"), match["body"], match["suffix"]
    if suffix == "m" and not whole:
        raise ValueError(f"{typed} could mean thousandths or millions. Write it in digits.")
    exact = Decimal(sign + body).scaleb(_POWERS[suffix.lower()])
    is_integer_literal = body.replace("_", "").isdigit() and not suffix
    if whole and not suffix and re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", body):
        raise ValueError(_ambiguous(typed, "."))
    if whole and exact != exact.to_integral_value():
        raise ValueError(f"{typed} is not a whole number.")
    if whole or is_integer_literal:
        if abs(exact) > _LARGEST_WHOLE:
            raise ValueError(f"{typed} is too large.")
        value = int(exact)
        if is_integer_literal and not body.startswith("0"):
            return Number(value, sign + body)
        return Number(value, f"{value:_}" if abs(value) >= 10_000 else str(value))
    fraction = float(exact)
    if abs(fraction) == float("inf") or (exact and not fraction):
        raise ValueError(f"{typed} is too {'large' if fraction else 'small'} for a float.")
    return Number(fraction, repr(fraction) if suffix else sign + body)


def _why_not(typed: str, whole: bool) -> str:
    word = typed.lower().lstrip("+-.")
    if word == "nan":
        return "NaN is not a number. Give a finite one."
    if word in ("inf", "infinity"):
        return f"{typed} is infinite. Give a finite number."
    if len(typed) <= _LONGEST and re.fullmatch(r"[-+]?[0-9]*,[0-9]+(?:[eE][-+]?[0-9]+)?", typed):
        return _ambiguous(typed, ",")
    example = "2000, 2_000 or 6B" if whole else "0.1 or 3e-4"
    if typed.endswith("%"):
        return f"{quoted(typed)} is a percentage. Give a plain number, such as {example}."
    return f"{quoted(typed)} is not a number. Write one such as {example}."


def _ambiguous(typed: str, mark: str) -> str:
    fraction = typed.replace(mark, ".")
    if not re.fullmatch(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}", fraction):
        return f"{typed} is ambiguous: the comma may be a decimal mark or a list. Write {fraction}."
    name = "comma" if mark == "," else "point"
    return (
        f"{typed} is ambiguous: the {name} may mark decimals or thousands. "
        f"Write {float(fraction):g} or {typed.replace(mark, '')}."
    )
