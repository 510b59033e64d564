"""Give a cause the places that a person would edit, in the file as it was read."""

from __future__ import annotations

from dataclasses import replace

from nbpatch.diagnose.causes import KINDS
from nbpatch.diagnose.results import Cause
from nbpatch.engine.inspect import inspect_document
from nbpatch.engine.places import move_place
from nbpatch.model.outcomes import RunChoice
from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document


def moved(note: Note, source: Document, original: Document) -> Note:
    return note.moved(lambda place: move_place(place, source, original))


def placed(cause: Cause, source: Document, original: Document, run: RunChoice = None) -> Cause:
    """`source` is the document that it was found in. A setting is placed where its value is."""
    place = cause.place
    if cause.code in KINDS and (setting := KINDS[cause.code].setting):
        runs = [each for each in inspect_document(source).runs if run in (None, "all", each.number)]
        place = (runs[-1].settings[setting].place if runs else None) or place
    related = tuple(moved(note, source, original) for note in cause.related)
    return replace(cause, place=move_place(place, source, original), related=related)
