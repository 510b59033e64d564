"""Phrases that messages share."""

from __future__ import annotations

from collections.abc import Iterable

LONGEST_QUOTE = 60


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(text: str) -> str:
    """The user's text, cut short and with its control characters shown."""
    return repr(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "...")


def unknown(what: str, word: str, known: Iterable[str]) -> str:
    import difflib

    choices = list(known)
    opening = f"unknown {what} {quoted(word)}"
    if close := difflib.get_close_matches(word[:LONGEST_QUOTE].lower(), choices, n=1):
        return f"{opening}; did you mean {close[0]!r}?"
    if not choices:
        return f"{opening}; there are none here."
    return f"{opening}; choose from {', '.join(choices)}."
