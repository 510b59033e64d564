"""A patch that is read back from the first trace comes out as it does from a second one."""

from dataclasses import replace
from unittest import mock

import pytest

from nbpatch.frameworks import discovery
from tests.harness.snippets import apply

ADAM = "optimizer = optim.Adam(model.parameters(), lr=LR)\n"
TRAIN = ADAM + "EACH_BATCH"
COSINE = "scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, 50)\n"
STEPS = COSINE.replace("CosineAnnealingLR", "StepLR")
PROBED = """
class Thaw(nn.Module):
    def on_epoch(self):
        optimizer.add_param_group({"params": [], "lr": 0.5})
thaw = Thaw()
"""
UNCALLED = """
class Tuner:
    def adapt(self):
        return optim.lr_scheduler.StepLR(optim.SGD(model.parameters(), lr=0.5), 2)
tuner = Tuner()
"""
STEERS_NOTHING = {
    "an optimizer in an uncalled method": f"LR = 1e-3\n{UNCALLED}{TRAIN}",
    "variable": f"LR = 1e-3\n{TRAIN}",
    "printed": f"LR = 1e-3\nprint(f'rate {{LR}}')\n{TRAIN}",
    "entry": f"config = {{'é': 1, 'rate': 1e-3}}\nLR = config['rate']\n{TRAIN}",
    "scheduled": f"LR = 1e-3\n{ADAM}{STEPS}EACH_BATCH\n    scheduler.step()",
    "scaled by an unknown": f"LR = 1e-3\n{TRAIN}\n    shown = LR / (epoch + 1)",
    "two runs": f"LR = 1e-3\n{TRAIN}\n# %%\nLR = 2e-3  # again\n{TRAIN}",
}
NEEDS_A_TRACE = {
    "branch": f"LR = 1e-3\n{ADAM}if LR > 0.01:\n    print(missing)\nEACH_BATCH",
    "share of a floor": f"LR = 1e-3\n{ADAM}{COSINE}EACH_BATCH\n    scheduler.step()",
    "key": f"LR = 1e-3\nsizes = {{1e-3: 4}}\nsize = sizes[LR]\n{TRAIN}",
    "text": f"LR = 1e-3\nname = f'run{{LR}}'\n{TRAIN}",
    "equal cells": f"LR = 1e-3\n# %%\nLR = 1e-3\n# %%\n{TRAIN}",
    "integer": f"LR = 1\n{TRAIN}",
    "new argument": TRAIN.replace(", lr=LR", ""),
    "probed": f"LR = 1e-3\n{PROBED}{TRAIN}",
    "quoted": f"import lib\nlib.make({ADAM.replace(' = ', ' := ').replace('LR', '1e-3').strip()})"
    ".go([{}])\nEACH_BATCH",
}


def traces_needed(code, run="all"):
    def patch():
        outcome, sources = apply("set-lr", code, run=run, lr=0.05)
        return replace(outcome, path=None), sources

    with mock.patch("nbpatch.engine.patch.plan_without_tracing", return_value=None):
        in_full = patch()
    with mock.patch.object(discovery, "analyse", wraps=discovery.analyse) as analyse:
        assert patch() == in_full
    return analyse.call_count


@pytest.mark.parametrize("name", STEERS_NOTHING)
def test_a_float_that_steers_nothing_needs_no_second_trace(name):
    assert traces_needed(STEERS_NOTHING[name]) == 1


@pytest.mark.parametrize("name", NEEDS_A_TRACE)
def test_any_other_edit_is_traced(name):
    assert traces_needed(NEEDS_A_TRACE[name]) == 2


def test_the_runs_that_were_not_chosen_are_still_compared():
    assert traces_needed(STEERS_NOTHING["two runs"], run=1) == 2
