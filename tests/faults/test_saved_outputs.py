import json
import math

import pytest

from nbpatch import api
from nbpatch.diagnose.static.files import diagnose_static
from nbpatch.faults.printed_losses import printed_losses
from tests.mend.catalogue import PRELUDE

CLASSIFIES = "fit(nn.Linear(8, 4), F.cross_entropy)"
TRAINER = "from transformers import Trainer\nTrainer(model, arguments).train()"
BROADCAST = (
    "UserWarning: Using a target size (torch.Size([{0}])) that is different to the input size "
    "(torch.Size([{0}, 1])). This will likely lead to incorrect results due to broadcasting."
)


def printed(text):
    return {"output_type": "stream", "name": "stdout", "text": text.splitlines(keepends=True)}


def table(*losses):
    rows = "".join(f"<tr>\n<td>{at}</td>\n<td>{loss}</td>\n</tr>" for at, loss in enumerate(losses))
    page = f"<table><thead><tr><th>Step</th>\n<th>Training Loss</th></tr></thead>{rows}</table>"
    return {"output_type": "display_data", "data": {"text/html": page}, "metadata": {}}


@pytest.fixture
def saved(tmp_path):
    def write(code, *outputs, counts=(1, 2), encoding="utf-8"):
        cells = [
            {
                "cell_type": "code",
                "source": source,
                "outputs": listed,
                "execution_count": count,
                "metadata": {},
            }
            for source, listed, count in zip((PRELUDE, code), ([], outputs), counts, strict=True)
        ]
        notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
        (tmp_path / "run.ipynb").write_text(json.dumps(notebook), encoding)
        return diagnose_static(tmp_path / "run.ipynb")

    return write


@pytest.mark.parametrize(
    "text",
    [
        "Epoch [1/2], Step [5/9], Loss: 0.5000\nEpoch [2/2], Step [9/9], Loss: 0.2500",
        "step 1: train loss 0.5, val loss 0.9\nstep 2: train loss 0.25, val loss 0.8",
        "{'loss': '0.5', 'epoch': 1}\n{'eval_loss': 0.7}\n{'loss': '2.5e-01', 'epoch': 2}",
        "10%|#| 1/9 [00:01<00:09, loss=0.5, lr=0.1]\n20%|##| 2/9 [00:02<00:08, loss=0.25]",
        "loss tensor(0.5000, grad_fn=<NllLossBackward0>)\nloss tensor(0.2500)",
        "Loss: 0.5\nTest set: Average loss: 0.7\nTest set: Average loss: 0.7\nLoss: 0.25.",
        "epoch  train_loss  valid_loss\n1      0.5         0.9\n2      0.25        0.8",
    ],
)
def test_the_training_loss_is_read_however_it_is_printed(text):
    assert printed_losses(text) == [0.5, 0.25]


@pytest.mark.parametrize(
    ("code", "output", "causes"),
    [
        (CLASSIFIES, printed("loss 1.2\nloss 9.1\nloss nan\n"), ["non-finite"]),
        (CLASSIFIES, printed("best loss inf\nloss 0.2\nno loss information\n"), []),
        (CLASSIFIES, printed(f"loss {math.log(4):.3f}\n" * 5), ["loss-stuck"]),
        (CLASSIFIES, printed(f"loss {math.log(3):.3f}\n" * 5), []),
        (CLASSIFIES, printed("loss 1.39\nloss 1.38\nloss 1.1\nloss 0.4\n"), []),
        ("fit(Net(), F.mse_loss)", printed(BROADCAST.format(32)), ["loss-shape-broadcast"]),
        ("fit(Net(), F.mse_loss)", printed(BROADCAST.format(1)), []),
        (
            "fit(Net(), nn.BCEWithLogitsLoss())",
            printed("loss -3.1\n" * 3),
            ["targets-out-of-range"],
        ),
        (TRAINER, table("0.000000", "0.000000", "0.000000"), ["all-labels-ignored"]),
        (TRAINER, table("No log", "2.100000", "nan"), ["non-finite"]),
        (TRAINER, table("2.1", "0.1", "0.000000"), []),
        (CLASSIFIES, {"output_type": "stream", "text": 7, "data": []}, []),
    ],
)
def test_what_the_outputs_show(saved, code, output, causes):
    diagnosis = saved(code, output)
    assert [cause.code for cause in diagnosis.causes] == causes
    assert diagnosis.verdict == ("cause-found" if causes else "healthy")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_outputs_are_read_in_any_encoding_that_the_notebook_is(saved, encoding):
    assert saved(CLASSIFIES, printed("loss nan"), encoding=encoding).causes[0].code == "non-finite"


@pytest.mark.parametrize(("loss", "is_cause"), [(1.386, True), (0.4, False)])
def test_a_linear_model_is_a_cause_only_if_its_loss_is_stuck(saved, loss, is_cause):
    code = "fit(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 4)), F.cross_entropy)"
    diagnosis = saved(code, printed(f"loss {loss}\n" * 5))
    (found,) = diagnosis.causes if is_cause else diagnosis.notes
    assert found.recipe == "add-activation" and bool(diagnosis.causes) == is_cause


def test_a_symptom_becomes_evidence_for_its_cause(saved):
    code = "fit(nn.Sequential(nn.Linear(8, 4), nn.ReLU()), F.cross_entropy)"
    (cause,) = saved(code, printed("loss 1.386\n" * 5)).causes
    assert cause.code == "relu-on-output" and "ln(4)" in cause.related[-1].message


@pytest.mark.parametrize(
    ("counts", "is_doubted"), [((1, 2), False), ((5, 2), True), ((1, None), True)]
)
def test_outputs_that_may_be_older_than_the_code_say_so(saved, counts, is_doubted):
    (cause,) = saved(CLASSIFIES, printed("loss nan"), counts=counts).causes
    assert any("older than the code" in note.message for note in cause.related) == is_doubted


def test_memory_that_ran_out_is_placed_on_its_line(saved):
    error = {"output_type": "error", "ename": "OutOfMemoryError", "evalue": "CUDA out of memory."}
    (cause,) = saved(
        f"pass\n{CLASSIFIES}", error | {"traceback": [f"\x1b[0;32m----> 2\x1b[0m {CLASSIFIES}"]}
    ).causes
    assert (cause.code, str(cause.place)) == ("out-of-memory", "cell 2, line 2")


def test_the_schedulers_warning_is_a_note(saved):
    diagnosis = saved(
        CLASSIFIES, printed("Detected call of `lr_scheduler.step()` before `optimizer.step()`.")
    )
    assert not diagnosis.causes and "before the optimizer" in diagnosis.notes[0].message


def test_a_saved_warning_tells_the_mend_where_to_act(saved):
    path = saved("fit(Net(), F.mse_loss)", printed(BROADCAST.format(32))).path
    assert "model(x).view_as(y)" in api.patch(path, "match-loss-shapes").changes[0].after
    assert not diagnose_static(path).causes
