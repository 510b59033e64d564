"""Makes a notebook's text fit to show: it carries no commands, and gives no credentials away."""

from __future__ import annotations

import re
from functools import lru_cache

from nbpatch.notebook.secrets import mask_secrets

# Control characters, line separators, changes of text direction, and what is no character at all.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub obeys a line that starts with `::`, invisible characters aside.
# It, Azure and TeamCity obey `##name[` anywhere in a line.
_CI_COMMAND = re.compile(r"^([^!-~\n]*):(?=[^ -~\n]*:)|#(?=#(?:vso|teamcity)?\[)", re.MULTILINE)


def printable(text: str) -> str:
    """Spells out, as Python escapes, whatever a terminal or a CI runner would act on."""
    text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
    return _CI_COMMAND.sub(lambda match: rf"{match[1] or ''}\x{ord(match[0][-1]):02x}", text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


@lru_cache(maxsize=1024)
def readable(text: str) -> str:
    return printable(mask_secrets(text))
