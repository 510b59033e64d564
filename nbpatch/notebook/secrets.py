"""Finds the credentials in a notebook's text, so that no report or recipe gives one away."""

from __future__ import annotations

import re

MASK = "***"

_KNOWN_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9])
    ( hf_(?=[A-Za-z0-9]{20}) | api_org_ | gh[pousr]_(?=[A-Za-z0-9]{20}) | github_pat_ | glpat-
    | sk-(?=[\w-]{20}) | [sr]k_(?:live|test)_ | xox[a-z]- | AIza | A[KS]IA(?=[A-Z0-9]{16})
    | (?:gsk|r8|npm)_(?=[A-Za-z0-9]{20}) | pypi-(?=Ag) | wandb_v1_ | KGAT_ | ya29\. | eyJ
    ) [\w.=+/-]{12,}""",
    re.VERBOSE,
)
# Weights & Biases and Kaggle keys are bare hexadecimal.
_HEX_KEY = re.compile(r"(?<![A-Za-z0-9])(?:[0-9a-f]{40}|[0-9a-f]{32})(?![A-Za-z0-9])")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,100}:)[^\s/@{$]{1,200}(?=@)")
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----)(.*?)(?=-----END|\Z)", re.DOTALL
)
_PASSWORD = "pass(?:word|wd|phrase)"
_SECRET_WORD = "secret|credentials?|login|authorization"
# A name whose value is a secret, whatever that value looks like.
SECRET_NAME = re.compile(
    rf"{_PASSWORD}|{_SECRET_WORD}|webhook|^(?:token|pwd|auth)$"
    r"|(?:api|access|auth|private|account|hub|hf|face|wandb|github|kaggle|bot)[_-]?(?:key|token)",
    re.IGNORECASE,
)
# A name that may hold a secret, and then its value: assigned, in a dict, in a call or in a shell.
# The value is matched by lookahead, since in `login(api_key = ...)` it is itself such a name.
_NAMED_VALUE = re.compile(
    rf"(?: (?P<password>{_PASSWORD}|pwd) | {_SECRET_WORD}"
    r"""  | token(?!s|iz) | (?:key|auth)(?![a-z]) | bearer
        ) [\w-]{0,30}+ (?:\\?["'])? \]? (?:[ ]?:[ ]?str)?
        (?: [ \t]{0,40} (?: (?P<assigned>[=:]) [ ]?\(? | [(,] ) \s{0,40} | [ ] )
        (?= [bru]?\\?["'] (?P<quoted>[^"'\n]{1,2000}+) ["']
          | (?P<bare>[\w+/-]{8,2000}+) (?![.(\[]) )""",
    re.VERBOSE | re.IGNORECASE,
)


def mask_secrets(text: str) -> str:
    """Keeps the number of lines."""
    text = _PRIVATE_KEY.sub(lambda match: match[1] + re.sub(r"[^\n]+", MASK, match[2]), text)
    text = _mask_named_values(text)
    text = _KNOWN_TOKEN.sub(rf"\1{MASK}", text)
    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    return _HEX_KEY.sub(MASK, text)


def masked_lines(text: str, shown: range) -> dict[int, str]:
    """Some lines of `mask_secrets(text)`, by their index. Much quicker for a few of many."""
    lines = text.split("\n")
    # A secret's name may be on the line above it, and a private key may begin anywhere.
    first = next((at for at in range(shown.start - 1, 0, -1) if lines[at].strip()), 0)
    first = 0 if "PRIVATE KEY" in text else first
    return dict(enumerate(mask_secrets("\n".join(lines[first : shown.stop])).split("\n"), first))


def _mask_named_values(text: str) -> str:
    pieces, position = [], 0
    for match in _NAMED_VALUE.finditer(text):
        start, end = match.span("quoted" if match["quoted"] else "bare")
        if start >= position and _is_secret(match):
            pieces += [text[position:start], MASK]
            position = end
    return "".join([*pieces, text[position:]])


def _is_secret(match: re.Match[str]) -> bool:
    """Tells a key from `pad_token = "<pad>"`, `key = "val_top5"` and a variable's name."""
    value = match["quoted"] or match["bare"]
    if match["quoted"] and match["password"] and match["assigned"]:
        return True
    if match["quoted"] and re.search("[A-Za-z0-9]{16}", value):
        return True
    return len(value) >= 12 and len(re.findall("[0-9][A-Za-z]", value)) >= 2
