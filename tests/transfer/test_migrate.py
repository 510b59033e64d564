from itertools import permutations

import pytest

from nbpatch.engine.inspect import inspect_document
from nbpatch.engine.patch import patch_document
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.settings import ADAPTER_SETTINGS
from nbpatch.transfer.compare import compare_runs
from nbpatch.transfer.migrate import MIGRATED, read_source
from tests.transfer.experiments import (
    LIGHTNING,
    LOOP,
    PLAIN,
    TRAINER,
    assert_curve,
    code_of,
    experiment,
    watch,
)

# The code, its steps, its clip and decay, and its curve.
FRAMEWORKS = {
    "torch": (LOOP, 24, 0.5, 0.1, (2e-3, 4, "cosine", 0.1)),
    "transformers": (TRAINER, 30, 0.25, 0.05, (1e-3, 6, "linear", 0.0)),
    "lightning": (LIGHTNING, 36, 0.75, 0.02, (3e-3, 8, "cosine", 0.0)),
}
SOURCE = experiment(LOOP)


def only_run(document):
    (run,) = inspect_document(document).runs
    return run


def migrated(target, source=SOURCE, **options):
    outcome, document = read_source(source, **options).patch(target, None)
    assert outcome.reason == ""
    values = {name: reading.value for name, reading in only_run(document).settings.items()}
    return values, " ".join(outcome.warnings)


@pytest.mark.parametrize(("origin", "destination"), list(permutations(FRAMEWORKS, 2)))
def test_a_set_up_moves_between_any_two_frameworks(origin, destination, in_tmp_path):
    code, _, clip, decay, curve = FRAMEWORKS[origin]
    source, target = experiment(code), experiment(FRAMEWORKS[destination][0])
    names, migration = [*{*MIGRATED} - {*ADAPTER_SETTINGS}, "min_lr_ratio"], read_source(source)

    outcome, patched = migration.patch(target, None)

    assert (outcome.status, outcome.reason) == ("changed", "")
    rows = list(compare_runs(only_run(source), only_run(patched), names))
    assert {row.name: row.verdict for row in rows} == dict.fromkeys(names, "same")
    kept = ["batch_size", "total_steps", "betas"]
    assert {r.verdict for r in compare_runs(only_run(target), only_run(patched), kept)} == {"same"}
    assert migration.patch(patched, None)[0].status == "unchanged"
    seen = watch(patched)
    assert len(seen.rates) == FRAMEWORKS[destination][1]
    assert_curve(seen.rates, *curve)
    assert max(seen.norms) == pytest.approx(clip, rel=1e-3)
    assert seen.decays == {decay}


def test_a_rate_stays_within_its_family():
    values, warnings = migrated(experiment(PLAIN, "AdamW", "SGD"))
    assert (values["lr"], values["max_grad_norm"]) == (0.01, 0.5)
    assert "lr is left as it is" in warnings


def test_a_rate_that_the_user_names_applies_to_any_family():
    values, _ = migrated(experiment(PLAIN, "AdamW", "SGD"), arguments={"lr": "0.02"})
    assert values["lr"] == 0.02


def test_decay_and_a_penalty_are_not_exchanged():
    adam = experiment(PLAIN, "AdamW", "Adam", "lr=0.01", "lr=0.01, weight_decay=1e-4")
    values, warnings = migrated(adam)
    assert (values["lr"], values["weight_decay"]) == (2e-3, 1e-4)
    assert "L2 penalty" in warnings
    assert migrated(SOURCE, adam)[0]["weight_decay"] == 0.1


def test_adam_with_decoupled_decay_takes_adamws():
    target = experiment(PLAIN, "AdamW", "Adam", "lr=0.01", "lr=0.01, decoupled_weight_decay=True")
    assert migrated(target)[0]["weight_decay"] == 0.1


def test_a_warmup_that_would_fill_the_run_is_left():
    values, warnings = migrated(experiment(PLAIN, "range(20)", "range(4)"))
    assert (values["warmup_steps"], values["schedule"]) == (None, "cosine")
    assert "warmup_steps is left as it is" in warnings


def test_smoothing_is_left_out_of_a_regression():
    target = experiment(PLAIN, "F.cross_entropy(model(inputs), labels)", "model(inputs).std()")
    values, warnings = migrated(target)
    assert values["lr"] == 2e-3
    assert "label_smoothing is left as it is" in warnings


def test_what_the_source_lacks_stays():
    values, _ = migrated(SOURCE, experiment(PLAIN))
    assert values["lr"] == 0.01
    kept = [
        values[name] for name in ("max_grad_norm", "label_smoothing", "warmup_steps", "schedule")
    ]
    assert kept == [0.5, 0.1, 4, "cosine"]


def test_a_schedule_that_set_cannot_write_is_reported():
    source = experiment(LOOP, "LambdaLR(opt, factor)", "StepLR(opt, 5)")
    values, warnings = migrated(experiment(TRAINER), source)
    assert values["schedule"] == "linear"
    assert "the source's is step" in warnings


@pytest.mark.parametrize(("scaling", "rate"), [("linear", 8e-3), ("sqrt", 4e-3)])
def test_the_rate_scales_with_the_effective_batch(scaling, rate):
    target = experiment(TRAINER, "max_steps=30,", "max_steps=30, gradient_accumulation_steps=8,")
    values, _ = migrated(target, scaling=scaling)
    assert (values["lr"], values["batch_size"], values["accumulation"]) == (rate, 4, 8)


def test_scaling_refuses_a_batch_that_it_cannot_tell():
    with pytest.raises(Refusal, match="batch_size cannot be told"):
        read_source(SOURCE, scaling="linear").patch(experiment(PLAIN), None)


def test_a_source_with_different_runs_needs_a_choice():
    source = experiment(f"{LOOP}\n{PLAIN}")
    with pytest.raises(Refusal, match="--source-run"):
        read_source(source)
    assert read_source(source, 2).source.values["lr"] == "0.01"


def test_a_bad_value_is_an_error():
    with pytest.raises(NbpatchError, match="--set lr"):
        read_source(SOURCE, arguments={"lr": "-1"})


@pytest.mark.parametrize("optimizer", ["AdamW", "Adam", "SGD"])
def test_the_saved_recipe_does_what_the_migration_does(optimizer):
    migration, target = read_source(SOURCE), experiment(PLAIN, "AdamW", optimizer)
    steps = migration.outline(migration.source.values).bound("saved")
    direct = migration.patch(target, None)[1]
    assert code_of(patch_document(target, steps)[1]) == code_of(direct) != code_of(target)
