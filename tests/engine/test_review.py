"""The check that a patch leaves no name undefined."""

import pytest

from nbpatch.engine.places import cell_changes
from nbpatch.engine.review import check_result
from nbpatch.model.errors import Refusal
from nbpatch.notebook.files import document_from_sources


def check(before, after, later):
    original = document_from_sources([before, later])
    patched = original.with_sources({1: after})
    return check_result(original, patched, list(cell_changes(original, patched)))


@pytest.mark.parametrize(
    ("before", "after", "later"),
    [
        ("rate = 1\nsize = 2", "size = 2", "print(rate)"),
        ("import math as rate\nsize = 2", "size = 2", "def show(): print(rate.pi)"),
        ("def rate(): pass", "pass", "rate()"),
        ("def f():\n    global rate\n    rate = 1", "def f():\n    rate = 1", "print(rate)"),
        ("def f(rate):\n    return rate", "def f():\n    return rate", "pass"),
        ("size = 2", "size = 2 * rate", "pass"),
        ("size = 2", "size = f'{rate=}'", "pass"),
        ("%time size = 2", "%time size = dict(a=rate)", "pass"),
    ],
)
def test_a_name_that_would_be_undefined_is_refused(before, after, later):
    with pytest.raises(Refusal, match="rate would be undefined"):
        check(before, after, later)


@pytest.mark.parametrize(
    ("before", "after", "later"),
    [
        ("size = 2", "size = dict(rate=2)  # the rate", "print(size.rate)"),
        ("size = rate", "size = 2", "print(rate)"),
        ("size = 2", "size = 2 * rate", "print(rate)"),
    ],
    ids=["no variable", "a reading that goes", "undefined before"],
)
def test_a_name_that_the_patch_does_not_break_is_let_be(before, after, later):
    assert check(before, after, later) is None
