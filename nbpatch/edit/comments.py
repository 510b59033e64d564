"""The author's comments: which an edit would lose, and which it may have made false."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from textwrap import shorten

from nbpatch.model.outcomes import CellChange
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.lexer import tokens
from nbpatch.notebook.line_diff import differences
from nbpatch.notebook.syntax import try_parse

# A number, or a word of a name: `CosineAnnealingLR` gives "cosine" and "annealing".
_TERM = re.compile(
    r"(?<![\w.])(\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?)|([A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z]))"
)
_OFF = {"none", "false", 0.0}  # A comment on one of these tends to say why a thing is off.
_FILLER = {"and", "else", "for", "from", "get", "not", "return", "self", "torch", "with"}
# Words by which a comment vouches for a value, or says how large it is.
_CITES = re.compile(
    r"(?i)\b(?:paper|based on|recommended|default|tuned|best|aggressive|conservative|gentle"
    r"|(?:low|high|small|slow|fast|strong)(?:er)?|larger?|reduced|lowered|increased)\b"
)
_FOR_A_TOOL = re.compile(r"#\s*(?:@|noqa|type:|pylint:|fmt:|%%)")


def comments_in(code: str) -> list[str]:
    found = tokens(code) if "#" in code else ()
    return [token.text.rstrip() for token in found if token.kind == "comment"]


def lost_comments(old: str, new: str) -> list[str]:
    return list((Counter(comments_in(old)) - Counter(comments_in(new))).elements())


def stale_comments(changes: Iterable[CellChange]) -> Iterator[Note]:
    """A note, at its place in the old code, for each comment that a change may have made false."""
    for change in changes:
        if "#" in change.before:
            for line, message in _stale(change.before.split("\n"), change.after.split("\n")):
                yield Note(message, Place(change.cell, line + 1, change.module))


def _stale(old: list[str], new: list[str]) -> Iterator[tuple[int, str]]:
    hunks = list(differences(old, new))
    arrived = {new[at].strip() for _, added in hunks for at in added}
    for removed, added in hunks:
        if all(old[at].strip() in arrived for at in removed):
            continue  # these lines have only moved
        was, now = [_parts(old[at]) for at in removed], [_parts(new[at]) for at in added]
        if not any(code for code, _ in was):
            continue
        all_gone = _terms(*(code for code, _ in was)) - _terms(*(code for code, _ in now))
        code_beside = {comment: code for code, comment in now}
        for at in range(max(removed.start - 1, 0), removed.stop):
            code, comment = _parts(old[at])
            if not comment or (code and at not in removed) or _FOR_A_TOOL.match(comment):
                continue
            subject = f"the comment `{shorten(comment, 60, placeholder='...')}`"
            new_code = code_beside.get(comment, "")
            gone = all_gone & _terms(code) if code else all_gone
            headed_it = not (code or added or at in removed or _is_code(comment))
            if (code and not new_code) or headed_it:
                yield at, f"{subject} is left from code that is gone. Remove it if it is stale."
            elif (code and (gone & _OFF or (gone and _CITES.search(comment)))) or (
                gone & _terms(comment) and not _is_code(comment)
            ):
                yield at, f"{subject} may no longer be true. Check it against the new code."


def _parts(line: str) -> tuple[str, str]:
    """A line's code and its comment."""
    comment = "".join(comments_in(line))
    return line.rstrip().removesuffix(comment).strip(), comment


def _terms(*texts: str) -> set[object]:
    found = (match for text in texts for match in _TERM.findall(text))
    return {word.lower() or float(number.replace("_", "")) for number, word in found} - _FILLER


def _is_code(comment: str) -> bool:
    """Code that is commented out, or a bare earlier value, claims nothing."""
    parsed = try_parse(comment.lstrip("# "))
    is_word = comment.lstrip("# ").isidentifier()
    return isinstance(parsed, ast.Module) and not is_word
