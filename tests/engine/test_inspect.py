"""What `inspect` says of a notebook."""

from pathlib import Path

import pytest
from pytest import approx

from nbpatch import api
from nbpatch.engine.inspect import inspect_document
from nbpatch.model.place import Place
from nbpatch.notebook.files import document_from_sources
from tests.harness.snippets import inspect, read

SAMPLES = Path(__file__).parents[2] / "sample_notebooks"
SCHEDULED = """
    from torch.optim.lr_scheduler import *
    optimizer = optim.Adam(model.parameters())
    scheduler = {}
    EACH_BATCH
            scheduler.step()
"""


@pytest.mark.parametrize(
    "name", ["pretrain", "endless_stories", "finetune_groups", "main_with_defaults", "muon_recall"]
)
def test_each_sample_is_read_and_takes_a_new_rate(name, tmp_path):
    def rates(path):
        (run,) = api.inspect(path).runs
        value = run.settings["lr"].value
        return value if isinstance(value, list) else [value]

    sample, result = SAMPLES / f"{name}.ipynb", tmp_path / "patched.ipynb"
    outcome = api.patch(sample, "set-lr", {"lr": "7e-4"}, output=result)
    old = rates(sample)
    assert outcome.status == "changed"
    assert rates(result) == approx([rate * 7e-4 / max(old) for rate in old], rel=1e-3)


def test_a_reading_has_its_origin_and_the_trail_to_it():
    code = """
        base = 2e-3
        config = {"rate": base}
        # %%
        optimizer = optim.AdamW(model.parameters(), config["rate"])
        EACH_BATCH
    """
    (run,) = inspect(code).runs
    rate = run.settings["lr"]
    assert (run.framework, run.optimizer) == ("torch", "torch.optim.AdamW")
    assert (rate.value, rate.place) == (2e-3, Place(2, 1))
    assert "config" in " ".join(rate.trail)


def test_a_librarys_default_counts_as_found():
    code = "optimizer = optim.AdamW(model.parameters())\nEACH_BATCH"
    names = ["lr", "weight_decay", "betas", "batch_size", "epochs", "precision"]
    assert [read(code, name) for name in names] == [1e-3, 0.01, [0.9, 0.999], 4, 3, "fp32"]


@pytest.mark.parametrize(
    ("scheduler", "schedule"),
    [
        ("StepLR(optimizer, 5)", "step"),
        ("MultiStepLR(optimizer, [5])", "step"),
        ("ExponentialLR(optimizer, 0.9)", "other"),
        ("CosineAnnealingWarmRestarts(optimizer, 5)", "cosine"),
        ("OneCycleLR(optimizer, 0.1, 30)", "onecycle"),
        ("LinearLR(optimizer, 1.0, 0.0, 30)", "linear"),
        ("LinearLR(optimizer, 0.1, 1.0, 5)", "absent"),
        ("LambdaLR(optimizer, lambda step: 1 - step / 30)", "linear"),
        ("LambdaLR(optimizer, lambda step: 1.0)", "absent"),
        ("__import__('project').Schedule(optimizer)", "unknown"),
    ],
)
def test_the_schedule_is_the_decay_after_warmup(scheduler, schedule):
    assert read(SCHEDULED.format(scheduler), "schedule") == schedule


@pytest.mark.parametrize(
    ("context", "precision"),
    [
        ("torch.autocast('cuda', dtype=torch.bfloat16)", "bf16"),
        ("torch.cuda.amp.autocast()", "fp16"),
        ("torch.autocast('cuda', enabled=False)", "fp32"),
    ],
)
def test_precision(context, precision):
    code = f"""
        optimizer = optim.Adam(model.parameters())
        for x, y in loader:
            with {context}:
                loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
    """
    assert read(code, "precision") == precision


def test_a_setting_that_never_takes_effect_is_pointed_out_with_its_recipe():
    code = "MAX_GRAD_NORM = 1.0\noptimizer = optim.Adam(model.parameters())\nEACH_BATCH"
    (run,) = inspect(code).runs
    (note,) = (note for note in run.notes if "MAX_GRAD_NORM" in note.message)
    assert (note.place, note.recipe) == (Place(2, 1), "clip-grad-norm")


def test_only_runs_that_execute_are_listed_and_in_their_order():
    code = """
        def fit(rate):
            optimizer = optim.Adam(model.parameters(), rate)
            EACH_BATCH
        def unused():
            fit(0.5)
        TUNE = False
        if TUNE:
            fit(0.4)
        for rate in [0.2, 0.1]:
            fit(rate)
    """
    assert [run.settings["lr"].value for run in inspect(code).runs] == [0.2, 0.1]


def test_training_through_a_library_that_is_not_read_is_named():
    inspection = inspect_document(document_from_sources(["import keras", "net.fit(x, y)"]))
    assert inspection.warnings == (
        "cell 2, line 1: it trains through Keras, which nbpatch does not read.",
    )
