"""Where a notebook's own text speaks of a setting that a patch has changed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from nbpatch.model.outcomes import StepOutcome
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.model.settings import LABEL_SMOOTHING, LR, MAX_GRAD_NORM, SCHEDULE, WARMUP_STEPS
from nbpatch.notebook.document import Document
from nbpatch.notebook.lexer import tokens

MOST_CELLS_NAMED = 8
_RATE = r"(?:learning[ _]rate|\blr\b)"
# For each setting: what to call it, and the words that are about it.
TOPICS = {
    SCHEDULE: (
        "the schedule",
        rf"schedul|annealing|cosine decay|(?:reduc|decay|decreas|constant|static).{{0,12}}{_RATE}"
        rf"|{_RATE}.{{0,12}}(?:reduc|decay|decreas|constant)",
    ),
    WARMUP_STEPS: ("the warmup", r"warm[- ]?up\b"),
    MAX_GRAD_NORM: ("clipping", r"gradient clipping|clip\w* (?:the |our )?gradient|`clip`"),
    LABEL_SMOOTHING: ("label smoothing", r"label[ -]smoothing"),
}


def outdated_prose(
    document: Document, outcomes: Sequence[StepOutcome], edited: Collection[int]
) -> Iterator[Note]:
    """One note for all of it. The comments of `edited` cells are checked against their code."""
    changed = [each for each in outcomes if each.status == "changed"]
    topics = dict(TOPICS[each.name] for each in changed if each.name in TOPICS)
    if rates := {re.escape(each.old) for each in changed if each.name == LR and each.old}:
        old = rf"(?<![\w.])(?:{'|'.join(sorted(rates))})(?!\d)"
        topics["the old rate"] = rf"{_RATE}[^=\n]*{old}|{old}.*{_RATE}"
    found: dict[int, Place] = {}
    names: list[str] = []
    for name, words in topics.items():
        places = list(_mentions(document, re.compile(words, re.IGNORECASE), edited))
        names += [name] * bool(places)
        found = {place.cell: place for place in reversed(places)} | found
    if found:
        first, *others = sorted(found.values())
        cells = ", ".join(str(place.cell) for place in others[:MOST_CELLS_NAMED])
        more = " and more" * (len(others) > MOST_CELLS_NAMED)
        where = f", here and in cell{'s' * (len(others) > 1)} {cells}{more}" if others else ""
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        message = f"the text speaks of {listed}{where}. Check that it still holds."
        yield Note(message, first)


def _mentions(
    document: Document, words: re.Pattern[str], edited: Collection[int]
) -> Iterator[Place]:
    for cell in document.form.prose:
        if match := words.search(cell.source):
            yield Place(cell.number, cell.source.count("\n", 0, match.start()) + 1)
    for cell in (each for each in document.cells if words.search(each.source)):
        for token in tokens(cell.source):
            is_docstring = token.kind == "string" and token.text.endswith(('"""', "'''"))
            is_comment = token.kind == "comment" and cell.number not in edited
            if (is_docstring or is_comment) and (match := words.search(token.text)):
                yield Place(
                    cell.number, cell.source.count("\n", 0, token.start + match.start()) + 1
                )
