"""Each notebook, fold and trial resumes from a checkpoint of its own, in every framework."""

import sys
from itertools import product
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace

import pytest

from tests.harness.patching import applied, patched, refused
from tests.harness.running import execute
from tests.library.programs import BREAK, LIGHTNING, OPTIMIZER, SETUP, TOP_LEVEL, TRAINER

pytestmark = pytest.mark.usefixtures("fresh_frameworks")


def parts(code, first):
    """What is run once, and the training, which takes 30 steps."""
    head, _, rest = code.partition(first)
    return head + BREAK, first + rest


SHORTER = LIGHTNING.replace("max_epochs=6", "max_epochs=3").replace("loader, loader", "loader")
FRAMEWORKS = {
    "loop": (SETUP + BREAK, OPTIMIZER + TOP_LEVEL),
    "transformers": parts(TRAINER, "args = Training"),
    "lightning": parts(SHORTER, "trainer = L."),
}
REPEATS = {
    "counted": "for fold in range(2):\n{}",
    "alike at first": "for size, part in [(8, 'a'), (8, 'b')]:\n{}",
    "uncounted": "for rows, held_out in zip(inputs.split(20), labels.split(20)):\n{}",
    "calls": "def fit(data, name):\n{}\nfit(inputs, 'a')\nfit(inputs, 'b')",
    "calls alike": "def fit(data):\n{}\nfit(inputs)\nfit(inputs)",
    "a call and a loop": "def fit(name):\n{}\nfit('a')\nfor each in ['b']:\n    fit(each)",
    "trials": """import optuna
def objective(trial):
    RATE = trial.suggest_float("rate", 0.01, 0.1)
{}
optuna.create_study().optimize(objective, n_trials=2)""",
}
every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


def repeated(framework, repeat):
    head, training = FRAMEWORKS[framework]
    return f"{head}\n{REPEATS[repeat].format(indent(training, '    '))}"


@pytest.fixture(autouse=True)
def draws(monkeypatch):
    """Stands in for Optuna, whose trials draw these."""
    drawn = [0.02, 0.03]

    def optimize(objective, n_trials):
        for number in range(n_trials):
            trial = SimpleNamespace(number=number, params={})
            trial.suggest_float = lambda name, *_, t=trial: t.params.setdefault(
                name, drawn[t.number]
            )
            objective(trial)

    study = SimpleNamespace(optimize=optimize)
    monkeypatch.setitem(sys.modules, "optuna", SimpleNamespace(create_study=lambda: study))
    return drawn


def steps(code):
    return [len(run.updates) for run in execute(code, BREAK_AT=0).runs]


def cut(code, at):
    with pytest.raises(InterruptedError):
        execute(code, BREAK_AT=at)


QUICK = {("transformers", "uncounted"), ("lightning", "calls"), *(("loop", r) for r in REPEATS)}
PAIRS = [
    pytest.param(*pair, marks=() if pair in QUICK else pytest.mark.matrix)
    for pair in product(FRAMEWORKS, REPEATS)
]


@pytest.mark.parametrize(("framework", "repeat"), PAIRS)
def test_only_the_rest_of_the_run_that_was_cut_is_trained(framework, repeat):
    code = patched("checkpoint-resume", repeated(framework, repeat), run="all", every=10)
    cut(code, 30 + 25)
    assert steps(code) == [10]


@every_framework
def test_a_trial_with_other_parameters_starts_afresh(framework, draws):
    code = patched("checkpoint-resume", repeated(framework, "trials"), every=10)
    assert steps(code) == [30, 30]
    draws[1] = 0.04
    assert steps(code) == [30]


@every_framework
def test_runs_that_nothing_tells_apart_are_refused(framework):
    code = repeated(framework, "a call and a loop").replace("['b']", "range(9)")
    refused("checkpoint-resume", code, "of its own", run="all")


def test_a_run_after_the_search_is_no_trial():
    code = repeated("loop", "trials") + "\n" + FRAMEWORKS["loop"][1]
    assert '"example.checkpoint-run2.pt"' in patched("checkpoint-resume", code, run=2)


def test_a_parameter_that_is_drawn_among_the_trainers_arguments(draws):
    draw = 'trial.suggest_float("rate", 0.01, 0.1)'
    code = repeated("transformers", "trials").replace(f"RATE = {draw}", "")
    code = patched("checkpoint-resume", code.replace("rate=RATE", f"rate={draw}"), every=10)
    assert steps(code) == [30, 30]
    draws[0] = 0.04
    assert steps(code) == [30]


def test_trainers_that_share_their_arguments():
    code = "".join(FRAMEWORKS["transformers"])
    code += code[code.index("trainer = Trainer") :]
    refused("checkpoint-resume", code, "same arguments", run=1)
    code = patched("checkpoint-resume", code, run="all", every=10)
    cut(code, 30 + 25)
    assert steps(code) == [10]


def test_an_earlier_runs_checkpoints_are_taken_only_when_asked():
    old = "".join(FRAMEWORKS["transformers"]).replace("logging_steps", "save_steps")
    cut(old, 23)
    assert steps(patched("checkpoint-resume", old)) == [30]
    new = patched("checkpoint-resume", patched("set-lr", old, lr=0.03), path="out")
    rates = execute(new, BREAK_AT=0).run.rates
    assert rates == pytest.approx([0.03 * (30 - step) / 30 for step in range(20, 30)])


def test_a_folder_that_other_code_counts_on_stays():
    head, training = FRAMEWORKS["transformers"]
    outcome, code = applied("checkpoint-resume", f"{head}{training}trainer.save_model()")
    assert '"out",' in code
    assert sum("folder stays" in warning for warning in outcome.warnings) == 1
    folds = repeated("transformers", "counted") + "    trainer.save_model()"
    refused("checkpoint-resume", folds, "one output_dir")
    patched("checkpoint-resume", folds.replace('"out"', 'f"out-{fold}"'))


@pytest.mark.parametrize(
    ("framework", "old", "new"),
    [
        ("transformers", "use_cpu", 'save_strategy="no", use_cpu'),
        ("transformers", '"out", ', ""),
        ("lightning", "logger", "enable_checkpointing=False, logger"),
        ("lightning", "max_epochs=3", "max_steps=30"),
    ],
)
def test_saving_is_switched_on(framework, old, new):
    code = patched("checkpoint-resume", "".join(FRAMEWORKS[framework]).replace(old, new), every=10)
    cut(code, 25)
    assert steps(code) == [10]


def test_lightning_saves_by_steps_where_no_epoch_ends():
    code = "".join(FRAMEWORKS["lightning"]).replace("max_epochs=3", "max_steps=8")
    code = patched("checkpoint-resume", patched("linear-decay", code))
    cut(code, 6)
    rates = execute(code, BREAK_AT=0).run.rates
    assert rates == pytest.approx([rates[0] * left / 4 for left in (4, 3, 2, 1)])


def test_lightning_keeps_a_schedule_by_epochs_in_a_run_of_so_many_steps():
    made = "torch.optim.AdamW(self.parameters(), lr=RATE)"
    code = "".join(FRAMEWORKS["lightning"]).replace("max_epochs=3", "max_steps=40")
    scheduled = "[own], [torch.optim.lr_scheduler.StepLR(own, 1, 0.5)]"
    code = code.replace(f"return {made}", f"own = {made}\n        return {scheduled}")
    cut(code := patched("checkpoint-resume", code), 25)
    assert execute(code, BREAK_AT=0).run.rates == [0.05 / 4] * 10 + [0.05 / 8] * 10


@pytest.mark.parametrize("options", ["", "save_weights_only=True", "save_last=True"])
def test_lightning_leaves_the_notebooks_own_checkpoints_alone(options):
    own = f'callbacks=[L.pytorch.callbacks.ModelCheckpoint("mine", {options})], logger'
    old = "".join(FRAMEWORKS["lightning"]).replace("logger", own)
    assert steps(old) == [30]
    code = patched("checkpoint-resume", old)
    cut(code, 25)
    assert steps(code) == [10]
    assert Path("mine/epoch=2-step=30.ckpt").is_file()
