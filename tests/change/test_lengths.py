"""A run's length is written in the notebook's own names, and follows them."""

import pytest

from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import expand, patched, refused

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"


@pytest.mark.parametrize(
    ("bare", "named"),
    [("range(3)", "range(num_epochs)"), ("range(1, 4)", "range(1, num_epochs + 1)")],
)
def test_the_schedule_follows_a_loop_whose_bound_was_a_bare_number(bare, named):
    result = patched("cosine-decay", ADAM + expand("EACH_BATCH").replace("range(3)", bare))
    assert named in result[1]
    result[1] = result[1].replace("num_epochs = 3", "num_epochs = 5")
    rates = train(result).run.rates
    assert len(rates) == 50
    assert_schedule(rates, 1e-3, 0)


def test_a_loop_over_steps_runs_to_the_schedules_total():
    code = f"{ADAM}x, y = X, Y\nfor step in range(30):\n    UPDATE"
    result = patched("cosine-decay", code)
    assert "total_steps = 30" in result[1] and "range(total_steps)" in result[1]
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_a_bound_is_not_named_in_a_branch_that_the_loop_does_not_need():
    code = f"""{ADAM}DECAY = True
if DECAY:
    scheduler = optim.lr_scheduler.StepLR(optimizer, 5)
EACH_BATCH
        if DECAY:
            scheduler.step()"""
    result = patched("cosine-decay", code)
    result[1] = result[1].replace("DECAY = True", "DECAY = False")
    assert set(train(result).run.rates) == {1e-3}


def test_the_lengths_of_two_calls_get_names_that_the_schedule_follows():
    code = f"""def fit(optimizer, epochs):
    for epoch in range(epochs):
        for x, y in loader:
            UPDATE
{ADAM}fit(optimizer, epochs=1)
fit(optimizer, epochs=2)"""
    result = patched("cosine-decay", code)
    result[1] = result[1].replace("more_epochs = 2", "more_epochs = 4")
    rates = train(result).run.rates
    assert len(rates) == 50
    assert_schedule(rates, 1e-3, 0)


def test_runs_in_several_cells_name_their_lengths_alike():
    code = f"{ADAM}x, y = X, Y\nfor step in range({{}}):\n    UPDATE"
    result = patched("cosine-decay", f"{code.format(20)}\n# %%\n{code.format(30)}", run="all")
    assert "total_steps = 20" in result[1] and "total_steps = 30" in result[2]
    for run in train(result).runs:
        assert_schedule(run.rates, 1e-3, 0)


def test_an_epoch_that_is_passed_over_leaves_no_sum_that_cancels():
    code = f"""{ADAM}EPOCHS = 3
for epoch in range(EPOCHS + 1):
    if epoch > 0:
        for x, y in loader:
            UPDATE"""
    assert "total_steps = EPOCHS * len(loader)" in patched("cosine-decay", code)[1]


@pytest.mark.parametrize(
    ("source", "length", "steps"),
    [
        ("pairs", "len(pairs)", 20),
        ("pairs[1:]", "len(pairs[1:])", 18),
        ("pairs[:8:2]", "len(pairs[:8:2])", 8),
    ],
)
def test_a_list_or_a_slice_of_one_is_measured_by_its_name(source, length, steps):
    code = f"""def batches(rows):
    for row in rows:
        if row[0].isfinite().all():
            yield row
pairs = list(batches(loader))
{ADAM}for epoch in range(2):
    for x, y in {source}:
        UPDATE"""
    result = patched("cosine-decay", code)
    rates = train(result).run.rates
    assert length in result[1] and len(rates) == steps
    assert_schedule(rates, 1e-3, 0)


def test_a_loop_over_a_fresh_permutation_is_as_long_as_what_it_permutes():
    code = f"""{ADAM}for index in torch.randperm(len(X)):
    x, y = X[index][None], Y[index][None]
    UPDATE"""
    result = patched("cosine-decay", code)
    assert "total_steps = len(X)" in result[1]
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_the_bounds_of_several_stages_are_named_in_order():
    second = "for epoch in range(2):\n    for x, y in loader:\n        UPDATE"
    result = patched("cosine-decay", f"{ADAM}EACH_BATCH\n{second}")
    assert "num_epochs = 3\nmore_epochs = 2\n" in result[1]


def test_a_single_epoch_is_named_so_that_the_schedule_follows_it():
    result = patched("cosine-decay", ADAM + expand("EACH_BATCH").replace("range(3)", "range(1)"))
    result[1] = result[1].replace("num_epochs = 1", "num_epochs = 2")
    rates = train(result).run.rates
    assert len(rates) == 20
    assert_schedule(rates, 1e-3, 0)


@pytest.mark.parametrize(
    ("batches", "line"),
    [
        ("full_batches(torch.arange(40), 6)", "size = 6"),
        ("torch.split(torch.randperm(40), 7)", "batch_size = 7"),
        ("range(0, 40, 7)", "batch_size = 7"),
    ],
)
def test_a_batch_size_in_a_loops_header_is_named_as_one(batches, line):
    code = f"""def full_batches(rows, size):
    rows = rows[: len(rows) // size * size]
    for start in range(0, len(rows), size):
        yield rows[start : start + size]
{ADAM}x, y = X, Y
for epoch in range(5):
    for batch in {batches}:
        UPDATE"""
    result = patched("cosine-decay", code)
    rates = train(result).run.rates
    assert f"\n{line}\n" in result[1] and len(rates) == 30
    assert_schedule(rates, 1e-3, 0)


def test_torchtexts_data_pipes_have_no_length():
    code = "from torchtext.datasets import IMDB\nloader = DataLoader(IMDB(split='train'))\n"
    refused("cosine-decay", f"{code}{ADAM}EACH_BATCH", "a stream")


def test_a_length_is_taken_from_the_functions_own_argument():
    code = f"""def fit(loaders):
    {ADAM}    for epoch in range(3):
        for phase in ["train"]:
            for x, y in loaders[phase]:
                UPDATE
fit(dict(train=loader))"""
    assert 'len(loaders["train"])' in patched("cosine-decay", code)[1]


@pytest.mark.parametrize(("reset", "steps"), [("pass", 25), ("done = 0", 40)])
def test_a_budget_on_a_global_count_spans_the_callers_epochs(reset, steps):
    code = f"""{ADAM}done = 0
def run_epoch():
    global done
    for x, y in loader:
        UPDATE
        done += 1
        if done >= 25:
            break
for epoch in range(4):
    {reset}
    run_epoch()
    if done >= 25:
        break"""
    rates = train(patched("cosine-decay", code)).run.rates
    assert len(rates) == steps
    assert_schedule(rates, 1e-3, 0)
