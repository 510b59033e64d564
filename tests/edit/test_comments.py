import pytest

from nbpatch.edit.comments import stale_comments
from nbpatch.model.outcomes import CellChange


def stale_lines(before, after):
    return [note.place.line for note in stale_comments([CellChange(1, before, after)])]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("lr = 1e-3  # peak rate", "lr = 3e-4  # peak rate"),
        ("lr = 1e-3  # 0.001", "lr = 3e-4  # 0.001"),
        ("# lr = 1e-3\nlr = 1e-3", "# lr = 1e-3\nlr = 3e-4"),
        ("smoothing = 0  #@param", "smoothing = 0.1  #@param"),
        ("# the linear head\nhead = linear(x)", "# the linear head\nwith a:\n    head = linear(x)"),
        ("a(x)  # forward\nb(None)", "with w:\n    a(x)  # forward\n    b(1)"),
    ],
)
def test_a_comment_that_still_holds(before, after):
    assert stale_lines(before, after) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("lr = 1e-3  # the paper uses 0.001", "lr = 3e-4  # the paper uses 0.001"),
        ("total = None  # a stream has no length", "total = 5000  # a stream has no length"),
        ("# Linear decay\ns = LinearLR(opt)", "# Linear decay\ns = CosineAnnealingLR(opt)"),
        ("plan.step()  # once an epoch\na()", "# once an epoch\na()"),
    ],
)
def test_a_comment_that_the_edit_makes_false(before, after):
    assert stale_lines(before, after) == [1]
