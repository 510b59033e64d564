"""A parameter that a patch adds is required only where no caller can do without it."""

import pytest

from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import patched

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"


def notebook(parameters="optimizer", arguments="optimizer", rest=""):
    return f"""def one_epoch({parameters}):
    for x, y in loader:
        UPDATE
{ADAM}for epoch in range(3):
    one_epoch({arguments})
{rest}"""


@pytest.mark.parametrize(
    ("parameters", "arguments", "declared", "passed"),
    [
        ("optimizer", "optimizer", "optimizer, scheduler", "optimizer, scheduler"),
        ("optimizer, log=0", "optimizer", "optimizer, scheduler, log=0", "optimizer, scheduler"),
        (
            "optimizer, log=0, **rest",
            "optimizer, log=1",
            "optimizer, scheduler, log=0, **rest",
            "optimizer, log=1, scheduler=scheduler",
        ),
        (
            "optimizer, *, log",
            "optimizer, log=1",
            "optimizer, *, log, scheduler=None",
            "optimizer, log=1, scheduler=scheduler",
        ),
        (
            "optimizer, log=0",
            "optimizer, 1",
            "optimizer, log=0, scheduler=None",
            "optimizer, 1, scheduler=scheduler",
        ),
    ],
)
def test_the_parameter_stands_where_every_call_still_fits(parameters, arguments, declared, passed):
    result = patched("cosine-decay", notebook(parameters, arguments))
    assert f"def one_epoch({declared}):" in result[1] and f" one_epoch({passed})" in result[1]
    assert ("is not None" in result[1]) == ("=None" in declared)
    assert_schedule(train(result).run.rates, 1e-3, 0)


@pytest.mark.parametrize(
    "rest",
    [
        "def unused():\n    one_epoch(optimizer)",
        "kinds = {'plain': one_epoch}",
        "# %%\n%timeit -n 1 one_epoch(optimizer)",
        "#| export",
    ],
)
def test_it_stays_optional_where_other_code_may_call_the_function(rest):
    result = patched("cosine-decay", notebook(rest=rest), run=1)
    assert "def one_epoch(optimizer, scheduler=None):" in result[1]


def test_it_stays_optional_for_a_scheduler_that_may_be_switched_off():
    code = f"""def one_epoch(optimizer):
    for x, y in loader:
        UPDATE
def fit(optimizer, decay):
    scheduler = None
    if decay:
        print("with decay")
        scheduler = optim.lr_scheduler.StepLR(optimizer, 1)
    for epoch in range(3):
        one_epoch(optimizer)
        if decay:
            scheduler.step()
{ADAM}fit(optimizer, True)"""
    result = patched("cosine-decay", code)
    result[1] = result[1].replace("optimizer, True", "optimizer, False")
    assert set(train(result).run.rates) == {1e-3}


def test_runs_that_share_the_function_all_pass_it():
    again = f"# %%\n{ADAM}for epoch in range(2):\n    one_epoch(optimizer)"
    result = patched("cosine-decay", notebook(rest=again), run="all")
    assert "def one_epoch(optimizer, scheduler):" in result[1]
    for run in train(result).runs:
        assert_schedule(run.rates, 1e-3, 0)


def test_an_optional_parameter_is_annotated_as_such():
    code = notebook("optimizer: optim.Optimizer", rest="kinds = [one_epoch]")
    result = patched("cosine-decay", f"from typing import Dict, Tuple\n{code}")
    assert "from typing import Dict, Optional, Tuple\n" in result[1]
    assert "scheduler: Optional[optim.lr_scheduler.LambdaLR] = None" in result[1]
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_a_header_in_blacks_layout_gets_a_line_for_each_parameter_once_it_is_too_long():
    names = ["optimizer", *(f"unused_parameter_number_{n}" for n in range(3))]
    names[-1] = "third_unused_one"
    code = notebook(f"\n    {', '.join(names)}\n", "optimizer, 0, 0, 0")
    listed = "".join(f"    {name},\n" for name in [*names, "scheduler"])
    assert f"def one_epoch(\n{listed}):" in patched("cosine-decay", code)[1]
