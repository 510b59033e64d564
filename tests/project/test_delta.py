import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbpatch.project import delta

PIECES = st.lists(st.sampled_from([b"a" * 70, b"ab" * 50, b"\n", bytes(range(200))])).map(b"".join)


@settings(derandomize=True, deadline=None)
@given(PIECES, PIECES)
def test_any_bytes_come_back(target, base):
    assert delta.decode(delta.encode(target, base), base) == target


def test_outputs_between_two_edits_cost_nothing():
    outputs = random.Random(0).randbytes(5_000_000)
    before = b"lr = 1e-3" + outputs + b"step()" + outputs[::-1]
    after = b"import math; lr = 3e-4" + outputs + b"clip(); step()" + outputs[::-1]
    stored = delta.encode(before, after)
    assert len(stored) < 1000
    assert delta.decode(stored, after) == before


def test_a_damaged_delta_is_an_error():
    with pytest.raises(ValueError, match="truncated"):
        delta.decode(delta.encode(b"abc", b"")[:-3], b"")
