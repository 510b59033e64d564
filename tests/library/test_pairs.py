"""Any two recipes, in either order, give a sample that runs, or a refusal that is listed here.

Every pair is patched and read back. NBPATCH_PAIRS says how many are run as well: a number, or all.
"""

import json
import os
import random
from functools import cache
from itertools import islice, permutations
from pathlib import Path

import pytest

from tests.harness.patching import apply, settings
from tests.harness.running import execute

FOLDER = Path(__file__).parents[2] / "sample_notebooks"
SAMPLES = [
    "endless_stories",
    "finetune_groups",
    "main_with_defaults",
    "muon_recall",
    "pretrain",
    "stuck",
]
RECIPES = (
    *("checkpoint-resume", "early-stopping", "ema", "fix-stuck-loss", "grad-accumulation"),
    *("guard-non-finite", "linear-decay", "log-metrics", "mixed-precision", "no-decay-groups"),
    *("set-seed", "split-lr", "tf32", "mixed-precision precision=fp16"),
)
SCHEDULES = {"fix-stuck-loss", "linear-decay"}
# What the second recipe of a pair may change. It must leave any other setting reading as it did.
CHANGES = {
    "fix-stuck-loss": {
        "lr",
        "max_grad_norm",
        "label_smoothing",
        "warmup_steps",
        "schedule",
        "min_lr_ratio",
    },
    "linear-decay": {"schedule", "min_lr_ratio"},
    "grad-accumulation": {"accumulation", "total_steps", "warmup_steps"},
    "mixed-precision": {"precision"},
    "no-decay-groups": {"weight_decay"},
    "set-seed": {"seed"},
    "split-lr": {"lr"},
}
# Every outcome but "changed": of one recipe on a sample, and of a pair where that differs.
NO_EPOCHS, NO_VALIDATION = "the run has no epochs", "cannot tell which is the validation loss"
REFUSED = {
    "endless_stories": {"early-stopping": NO_EPOCHS},
    "main_with_defaults": {"early-stopping": NO_EPOCHS},
    "muon_recall": {
        "early-stopping": NO_EPOCHS,
        "split-lr": "it has several optimizers",
        ("grad-accumulation", "linear-decay"): "the warmup counts batches",
    },
    "pretrain": {"early-stopping": NO_VALIDATION},
    "stuck": {"early-stopping": NO_VALIDATION},
}
UNCHANGED = {
    "endless_stories": {"checkpoint-resume", "no-decay-groups"},
    "finetune_groups": {"early-stopping", "linear-decay", "no-decay-groups", "split-lr"},
    "main_with_defaults": {"linear-decay"},
    "muon_recall": {"fix-stuck-loss", "no-decay-groups"},
    "pretrain": {"checkpoint-resume", "grad-accumulation"},
}
# Pairs in which the first gives the second something to do after all.
CHANGED_AFTER = {("muon_recall", "grad-accumulation", "fix-stuck-loss")}
# These bring their work up to date with what another recipe has changed since.
FOLLOWERS = {"checkpoint-resume", *SCHEDULES}
# A run of a few steps goes through all of the patched code.
SHORTER = {
    '"MAX_STEPS": 150': '"MAX_STEPS": 24',
    "EPOCH_WINDOWS   = 1000": "EPOCH_WINDOWS   = 24",
    "make_dataset(1000)": "make_dataset(80)",
    "examples(3200)": "examples(320)",
    "main(steps=150)": "main(steps=18)",
    "3e-3, 120": "3e-3, 22",
}


def apply_to(code, recipe):
    name, *arguments = recipe.split()
    return apply(name, code, **dict(argument.split("=") for argument in arguments))


@cache
def after(sample, *recipes):
    """The last outcome, and the cells."""
    if recipes:
        return apply_to(after(sample, *recipes[:-1])[1], recipes[-1])
    listed = json.loads((FOLDER / f"{sample}.ipynb").read_text("utf-8"))["cells"]
    return None, ["".join(cell["source"]) for cell in listed if cell["cell_type"] == "code"]


@cache
def readings(sample, *recipes):
    return settings(after(sample, *recipes)[1])


def changes(sample, pair):
    return all(after(sample, *pair[:count])[0].status == "changed" for count in (1, 2))


def assert_outcome_as_listed(sample, *recipes):
    outcome, last = after(sample, *recipes)[0], recipes[-1]
    refusals = REFUSED.get(sample, {})
    is_there = last in UNCHANGED.get(sample, ()) and not set(recipes) >= SCHEDULES
    is_there = is_there and (sample, *recipes) not in CHANGED_AFTER
    if words := refusals.get(recipes) or refusals.get(last):
        assert outcome.status == "refused", recipes
        assert outcome.place and words in outcome.reason, recipes
    else:
        status = "unchanged" if is_there or last in recipes[:-1] else "changed"
        assert (outcome.status, outcome.reason) == (status, ""), recipes


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_recipe_alone(sample, recipe):
    assert_outcome_as_listed(sample, recipe)


@pytest.mark.matrix
@pytest.mark.parametrize("first", RECIPES)
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_recipe_followed_by_each_other(sample, first):
    for second in RECIPES if after(sample, first)[0].status == "changed" else ():
        assert_outcome_as_listed(sample, first, second)
        outcome, code = after(sample, first, second)
        name = second.split()[0]
        if outcome.status == "changed":
            old, new = readings(sample, first), readings(sample, first, second)
            assert {key for key in old if old[key] != new[key]} <= CHANGES.get(name, set()), second
            if first not in FOLLOWERS and first.split()[0] != name:
                assert apply_to(code, first)[0].status == "unchanged", second


def patched_twice():
    """The distinct programs that pairs make of the samples, in a seeded order."""
    everything = [(sample, pair) for sample in SAMPLES for pair in permutations(RECIPES, 2)]
    random.Random(0).shuffle(everything)
    seen = set()
    for sample, pair in (each for each in everything if changes(*each)):
        code = "\n".join(after(sample, *pair)[1])
        if code not in seen:
            seen.add(code)
            yield (sample, pair), code


@pytest.mark.matrix
def test_pairs_run(tmp_path, monkeypatch, capsys):
    wanted = os.environ.get("NBPATCH_PAIRS", "20")
    chosen = islice(patched_twice(), None if wanted == "all" else int(wanted))
    failures = {}
    for number, (label, code) in enumerate(chosen):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setattr("tempfile.tempdir", str(folder))
        for old, new in SHORTER.items():
            code = code.replace(old, new)
        try:
            updates = execute(code).runs[0].updates
            assert updates[-1].weights.isfinite().all(), "the weights are not finite"
            assert "held-out loss" in capsys.readouterr().out
        except Exception as error:
            failures[label] = repr(error)
    assert failures == {}
