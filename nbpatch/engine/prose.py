"""Where a notebook's own text speaks of a setting that a patch has changed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from nbpatch.model.outcomes import StepOutcome
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.model.settings import LABEL_SMOOTHING, LR, MAX_GRAD_NORM, SCHEDULE, WARMUP_STEPS
from nbpatch.notebook.document import Document
from nbpatch.notebook.lexer import tokens

MOST_CELLS_NAMED = 8
_MARK = "X"  # not in text in lower case, and part of a word, as a digit is
_RATE = r"(?:learning[ _]rate|\blr\b)"


class Topic(NamedTuple):
    """`words` match a line in lower case. Every match holds a `clue`, which is quicker to find.

    In `words`, `_MARK` stands for that clue. A pattern for each rate would be slow to compile.
    """

    name: str
    clues: tuple[str, ...]
    words: str

    def line_in(self, text: str) -> int | None:
        """How many lines come before the first mention."""
        text = text.lower()
        clues = [clue for clue in self.clues if clue in text]
        for number, line in enumerate(text.split("\n") if clues else ()):
            for clue in clues:
                marked = line.replace(clue, _MARK) if _MARK in self.words else line
                if clue in line and re.search(self.words, marked):
                    return number
        return None


TOPICS = {
    SCHEDULE: Topic(
        "the schedule",
        ("schedul", "annealing", "reduc", "decay", "decreas", "constant", "static"),
        rf"schedul|annealing|cosine decay|(?:reduc|decay|decreas|constant|static).{{0,12}}{_RATE}"
        rf"|{_RATE}.{{0,12}}(?:reduc|decay|decreas|constant)",
    ),
    WARMUP_STEPS: Topic("the warmup", ("warm",), r"warm[- ]?up\b"),
    MAX_GRAD_NORM: Topic(
        "clipping", ("clip",), r"gradient clipping|clip\w* (?:the |our )?gradient|`clip`"
    ),
    LABEL_SMOOTHING: Topic("label smoothing", ("smoothing",), r"label[ -]smoothing"),
}


def outdated_prose(
    document: Document, outcomes: Sequence[StepOutcome], edited: Collection[int]
) -> Iterator[Note]:
    """One note for all of it. The comments of `edited` cells are checked against their code."""
    changed = [each for each in outcomes if each.status == "changed"]
    topics = [*dict.fromkeys(TOPICS[each.name] for each in changed if each.name in TOPICS)]
    if rates := sorted({each.old.lower() for each in changed if each.name == LR and each.old}):
        old = rf"(?<![\w.]){_MARK}(?![\d{_MARK}])"
        topics.append(Topic("the old rate", (*rates,), rf"{_RATE}[^=\n]*{old}|{old}.*{_RATE}"))
    found: dict[int, Place] = {}
    names: list[str] = []
    for topic in topics:
        places = list(_mentions(document, topic, edited))
        names += [topic.name] * bool(places)
        found = {place.cell: place for place in reversed(places)} | found
    if found:
        first, *others = sorted(found.values())
        cells = ", ".join(str(place.cell) for place in others[:MOST_CELLS_NAMED])
        more = " and more" * (len(others) > MOST_CELLS_NAMED)
        where = f", here and in cell{'s' * (len(others) > 1)} {cells}{more}" if others else ""
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        message = f"the text speaks of {listed}{where}. Check that it still holds."
        yield Note(message, first)


def _mentions(document: Document, topic: Topic, edited: Collection[int]) -> Iterator[Place]:
    for cell in document.form.prose:
        if (line := topic.line_in(cell.source)) is not None:
            yield Place(cell.number, line + 1)
    for cell in (each for each in document.cells if topic.line_in(each.source) is not None):
        for token in tokens(cell.source):
            is_docstring = token.kind == "string" and token.text.endswith(('"""', "'''"))
            is_comment = token.kind == "comment" and cell.number not in edited
            if (is_docstring or is_comment) and (line := topic.line_in(token.text)) is not None:
                yield Place(cell.number, cell.source.count("\n", 0, token.start) + line + 1)
