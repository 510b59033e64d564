"""A trainer is cut short, patched and resumed: it goes on as if it had always had the patch."""

import shutil

import pytest
import torch

from tests.harness.patching import applied, patched
from tests.harness.running import execute
from tests.library.programs import BREAK, LIGHTNING, SETUP, TRAINER

pytestmark = pytest.mark.usefixtures("fresh_frameworks")

ON_TRAINER = (
    TRAINER.replace(SETUP, SETUP + BREAK)
    .replace("logging_steps=5", "save_steps=7")
    .replace("trainer.train()", "trainer.train(resume_from_checkpoint=RESUME)")
)
ON_LIGHTNING = (
    LIGHTNING.replace(SETUP, SETUP + BREAK)
    .replace("logger=False", 'logger=False, callbacks=[L.pytorch.callbacks.ModelCheckpoint("out")]')
    .replace("loader, loader)", "loader, ckpt_path=RESUME)")
)


def with_own(scheduler):
    made = f"""optimizer = torch.optim.AdamW(
    [{{"params": model[0].parameters(), "lr": RATE / 5}}, {{"params": model[3].parameters()}}], RATE
)
scheduler = {scheduler}
trainer = Trainer("""
    code = ON_TRAINER.replace("trainer = Trainer(", made).replace("learning_rate=RATE, ", "")
    return code.replace("eval_dataset=dev", "optimizers=(optimizer, scheduler)")


def scheduled(scheduler, interval):
    returned = f"""optimizer = torch.optim.AdamW(self.parameters(), lr=RATE)
        scheduler = torch.optim.lr_scheduler.{scheduler}
        return [optimizer], [{{"scheduler": scheduler, "interval": "{interval}"}}]"""
    return ON_LIGHTNING.replace("return torch.optim.AdamW(self.parameters(), lr=RATE)", returned)


RUNS = {
    "trainer": ON_TRAINER,
    "own optimizer": with_own("None"),
    "own lambda": with_own("torch.optim.lr_scheduler.LambdaLR(optimizer, lambda s: 0.9**s)"),
    "own cosine": with_own("torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)"),
    "lightning": ON_LIGHTNING,
    "by epoch": scheduled("StepLR(optimizer, 1, 0.5)", "epoch"),
    "by step": scheduled("CosineAnnealingLR(optimizer, 60)", "step"),
}
RATE, ALL = "set: {lr: 0.02}", "set: {lr: 0.02, schedule: cosine, warmup_steps: 24}"
WARMUP, DECAY = "set: {warmup_steps: 24}", "set: {weight_decay: 0.3, betas: [0.8, 0.9]}"


def matrix(*values):
    return pytest.param(*values, marks=pytest.mark.matrix)


@pytest.mark.parametrize(
    ("name", "recipes"),
    [
        ("trainer", [ALL]),
        ("trainer", [RATE, DECAY]),
        ("own optimizer", [ALL, DECAY]),
        ("own lambda", [RATE, ALL]),
        ("own cosine", [RATE]),
        ("lightning", [ALL, DECAY]),
        ("by epoch", [RATE, WARMUP]),
        matrix("trainer", [WARMUP]),
        matrix("lightning", [RATE]),
        matrix("by epoch", [ALL]),
        matrix("by step", [RATE]),
        matrix("by step", [ALL]),
    ],
    ids=str,
)
def test_an_old_checkpoint_goes_on_at_the_right_point_of_the_new_settings(name, recipes):
    old = new = RUNS[name]
    for recipe in recipes:
        outcome, new = applied(recipe, new)
        assert not [warning for warning in outcome.warnings if "checkpoint" in warning]
    whole = execute(new, BREAK_AT=0, RESUME=None).run
    is_trainer = "TrainingArguments" in old
    path, done = ("out/checkpoint-14", 14) if is_trainer else ("out/epoch=1-step=20.ckpt", 20)
    for saver in (old, new):
        shutil.rmtree("out")
        with pytest.raises(InterruptedError):
            execute(saver, BREAK_AT=done + 3, RESUME=None)
        rest = execute(new, BREAK_AT=0, RESUME=path).run
        assert rest.rates == pytest.approx(whole.rates[done:])
        assert settings(rest) == settings(whole)
        assert {int(each["step"]) for each in rest.optimizer.state.values()} == {len(whole.rates)}
    assert torch.allclose(rest.updates[-1].weights, whole.updates[-1].weights, atol=1e-6)


def settings(run):
    groups = run.optimizer.param_groups
    return [(pytest.approx(g["lr"]), g["weight_decay"], tuple(g["betas"])) for g in groups]


@pytest.mark.parametrize("name", ["trainer", "lightning"])
def test_a_run_that_does_not_resume_gets_no_callback(name):
    assert "Callback" not in patched(RATE, RUNS[name].replace("RESUME", "None"))


@pytest.mark.parametrize(
    ("code", "recipe", "words"),
    [
        (ON_TRAINER.replace("use_cpu", 'deepspeed="ds.json", use_cpu'), RATE, "DeepSpeed"),
        (RUNS["own cosine"], "use: linear-decay", "cannot load the state of CosineAnnealingLR"),
        (scheduled("ReduceLROnPlateau(optimizer)", "epoch"), RATE, "past losses"),
        (f"%pip install lightning==1.7.7\n{ON_LIGHTNING}", RATE, "before 1.8"),
    ],
    ids=["deepspeed", "other state", "plateau", "old version"],
)
def test_what_a_callback_cannot_mend_gets_one_warning(code, recipe, words):
    (warning,) = [each for each in applied(recipe, code)[0].warnings if "checkpoint" in each]
    assert words in warning
