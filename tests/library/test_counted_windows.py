"""Accumulation in loops whose index cannot tell where a window ends."""

import pytest
import torch

from tests.harness.patching import patched, refused, settings
from tests.harness.recording import weights
from tests.harness.running import execute
from tests.library.programs import TOP_LEVEL, program

STEP = """
def learn(batch):
    "One batch."
    optimizer.zero_grad()
    loss = F.cross_entropy(model(batch[0]), batch[1])
    loss.backward()
    optimizer.step()
    return loss.item()
"""
LOOPS = {
    "stream": TOP_LEVEL.replace("in loader:", "in (pair for pair in loader if pair):"),
    "skips": TOP_LEVEL.replace("loss.back", "if loss.isnan(): continue\n        loss.back"),
    "stages": TOP_LEVEL.replace("EPOCHS", "1") + TOP_LEVEL.replace("EPOCHS", "EPOCHS - 1"),
    "function": STEP
    + "for epoch in range(EPOCHS):\n    for batch in loader:\n        learn(batch)",
    "map": STEP + "def fit():\n    for _ in range(EPOCHS):\n        sum(map(learn, loader))\nfit()",
}
LARGE_BATCHES = """
for x, y in zip(inputs.repeat(3, 1).split(12), labels.repeat(3).split(12)):
    optimizer.zero_grad()
    F.cross_entropy(model(x), y).backward()
    optimizer.step()
"""


@pytest.mark.parametrize("loop", LOOPS)
def test_windows_that_span_epochs_match_the_large_batch(loop):
    code = patched("grad-accumulation", program(LOOPS[loop]), accumulation=3)
    small, large = (weights(execute(each)["model"]) for each in (code, program(LARGE_BATCHES)))
    torch.testing.assert_close(small, large, atol=1e-4, rtol=0)
    assert settings(code)["accumulation"] == 3


def test_a_scheduler_in_the_caller_waits_for_the_step():
    decay = "decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(loader))"
    code = program(LOOPS["function"] + "\n        decay.step()", decay)
    ran = execute(patched("grad-accumulation", code, accumulation=3))
    assert len(ran.updates) == ran["decay"].T_max == ran["decay"].last_epoch == 10


@pytest.mark.parametrize(
    ("loop", "old", "new", "words"),
    [
        ("skips", "optimizer.step", "if loss > 9: continue\n        optimizer.step", "pass over"),
        ("stream", "optimizer.step", "if is_due(): optimizer.step", "pass over"),
        ("skips", "continue", "optimizer.zero_grad(); continue", "tied to its step"),
        ("stream", "    for x", "    model.zero_grad()\n    for x", "between epochs"),
        ("function", "for epoch", "learn((inputs, labels))\nfor epoch", "before the loop"),
        (
            "stream",
            "optimizer.step()",
            "optimizer.step()\n        decay.step()",
            "fit the schedule",
        ),
    ],
)
def test_what_would_break_a_window_is_refused(loop, old, new, words):
    before = "decay = torch.optim.lr_scheduler.StepLR(optimizer, 10)"
    refused("grad-accumulation", program(LOOPS[loop].replace(old, new), before), words)
