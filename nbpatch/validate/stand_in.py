"""`--stand-in`: text that a run gets in place of the data sets that it would download.

This side prepares the text and words the report. `probe/stand_in.py` hands the text out.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document
from nbpatch.validate.record import Record
from nbpatch.validate.training_text import generate_text, read_text

DOWNLOAD_ADVICE = (
    "It needs the network. Connect, or fetch the files beforehand. For a text data set, "
    "--stand-in runs the notebook on bundled text; --reference runs none of it."
)

_WORDS = 1000
_CHARACTERS = 3_000_000
# Mostly short, as in a web corpus, and some long enough to pass a filter on the context length.
_ROW_LENGTHS = (150, 300, 500, 250, 900, 400, 200, 4500)
_ROW_END = re.compile(r"\n|\. ")
_LONGEST_SENTENCE = 500
_TEXT_COLUMNS = ("text", "content", "raw_content", "story", "article", "document", "code", "Text")
_REMOVED_COLUMNS = re.compile(r"remove_columns\s*[=(]\s*(\[[^\]]*\]|\"\w+\"|'\w+')")
_OWN_MISTAKES = {"SyntaxError", "NameError"}


def write_stand_in(document: Document, data: Path | None, scratch: Path) -> str:
    """Writes the rows and their column names for the probe, and returns the file's path."""
    text = read_text(data) if data else generate_text(_WORDS, _CHARACTERS)
    code = "\n".join(cell.source for cell in document.cells)
    content = {"rows": list(_rows(text.decode())), "columns": _columns(code)}
    path = scratch / "stand-in.json"
    path.write_text(json.dumps(content), encoding="utf-8")
    return str(path)


def _rows(text: str) -> Iterator[str]:
    start, lengths = 0, cycle(_ROW_LENGTHS)
    while start < len(text):
        end = start + next(lengths)
        if pause := _ROW_END.search(text, end, end + _LONGEST_SENTENCE):
            end = pause.end()
        if row := text[start:end].strip():
            yield row
        start = end


def _columns(code: str) -> list[str]:
    """The real columns are unknown without the download, so they are those that the code names."""
    indexed = re.findall(r"(?<=[\w\])])\[[\"'](\w+)[\"']\]", code)
    quoted = re.findall(r"[\"'](\w+)[\"']", code)
    read = [name for name in indexed if name in _TEXT_COLUMNS]
    read = read or [name for name in quoted if name in _TEXT_COLUMNS][:1] or ["text"]
    removed = re.findall(r"[\"'](\w+)[\"']", " ".join(_REMOVED_COLUMNS.findall(code)))
    # A column that the code also indexes is either made by it, or data that text cannot replace.
    return list(dict.fromkeys([*read, *(name for name in removed if name not in indexed)]))


def notes(record: Record, data: Path | None) -> list[Note]:
    """What a report has to say of a run that was made with `--stand-in`."""
    if not record.stand_ins:
        return [Note("--stand-in replaced nothing: the run downloaded no text data set.")]
    text = f"the text of {data}" if data else "generated text"
    first = {replaced.message: replaced for replaced in reversed(record.stand_ins)}
    return [
        Note(
            f"The data was not the notebook's: {text} stood in for {replaced.message}. The result "
            "is about the model, the loop and the settings, and says nothing about the data.",
            replaced.place,
        )
        for replaced in reversed(first.values())
    ]


def remedy(record: Record) -> str:
    """What to do about an error that the stand-in may have caused. Empty for any other."""
    if not (record.stand_ins and record.error) or _OWN_MISTAKES.intersection(record.error.kinds):
        return ""
    return (
        "The stand-in may be the cause: it is a few thousand rows of plain text, with no labels. "
        "Give a sample of the real text with --data FILE, or run without --stand-in."
    )
