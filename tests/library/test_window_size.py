"""A loop that accumulates already gets windows of the new size, however it spells the old one."""

import pytest

from tests.harness.running import train
from tests.harness.snippets import patched, refused

LOOP = """
size = 3
optimizer = optim.Adam(model.parameters())
for epoch in range(2):
    for i, (x, y) in enumerate(loader):
        if {opens}:
            optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        if {closes}:
            optimizer.step()
    if {flushes}:
        optimizer.step()
"""
TESTS = [
    ("i % 3 == 0", "i % 3 == 2", "i % 3 != 2"),
    ("i % 3 == 0", "(i + 1) % 3 == 0", "len(loader) % 3"),
    ("i % size == 0", "i % size == size - 1", "(i + 1) % size"),
    ("i % size == 0", "i % size == 2", "i % 3 != 3 - 1"),
]


@pytest.mark.parametrize(("opens", "closes", "flushes"), TESTS)
@pytest.mark.parametrize(("size", "windows"), [(2, [2] * 10), (4, [4, 4, 2] * 2)])
def test_every_test_on_the_window_follows(opens, closes, flushes, size, windows):
    code = LOOP.format(opens=opens, closes=closes, flushes=flushes)
    result = patched("grad-accumulation", code, accumulation=size)
    assert [update.backward_passes for update in train(result).updates] == windows
    assert ("if i % 3 == 0" in result[1], "size = 3" in result[1]) == (False, "size" not in closes)


def test_a_remainder_that_the_new_window_never_reaches_is_refused():
    code = LOOP.format(opens="i % 8 == 6", closes="i % 8 == 5", flushes="False")
    refused("grad-accumulation", code, "where the new windows should end")
