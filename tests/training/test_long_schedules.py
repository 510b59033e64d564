"""A schedule over millions of steps is read like a short one."""

import pytest

from tests.harness.snippets import apply, patched, read

LOOP = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\nEACH_BATCH"


@pytest.mark.parametrize("total", [10**3, 10**6, 10**7, 10**9])
def test_the_floor_of_a_long_cosine_is_no_warmup(total):
    result = patched("cosine-decay", LOOP, total_steps=total)
    assert read(result, "schedule") == "cosine"
    assert read(result, "min_lr_ratio") == 0.1
    assert read(result, "warmup_steps") == "absent"
    assert apply("cosine-decay", result, total_steps=total)[0].status == "unchanged"
