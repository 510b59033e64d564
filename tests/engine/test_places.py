"""A place is data, so a message's own numbers are never taken for one."""

from nbpatch.model.place import Place
from tests.harness.patching import apply

CELLS = ["import os", "a = 1\nb = 2", "stale(1)\nkeep(2)"]
ADD_LINES = 'rewrite: {find: stale(1), replace: "x = 1\\ny = 2\\nprint(1)"}\n  - '


def test_a_warning_keeps_its_words_and_moves_to_the_line_as_it_was_read():
    words = "compare with baseline 3 first"
    outcome, _ = apply(f"{ADD_LINES}rewrite: {{find: keep($X), warn: {words}}}", CELLS)
    assert [(note.message, note.place) for note in outcome.notes] == [(words, Place(3, 2))]
    assert outcome.warnings == (f"cell 3, line 2: {words}",)


def test_a_refusal_has_the_place_of_its_match_and_not_one_from_its_words():
    words = "Keep baseline 40 as it is."
    outcome, _ = apply(f"{ADD_LINES}rewrite: {{find: keep($X), refuse: {words}}}", CELLS)
    assert (outcome.place, outcome.problem.what) == (Place(3, 2), words)
    assert outcome.reason == f"cell 3, line 2: {words}"
