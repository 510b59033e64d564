"""What Lightning really does with a module's schedulers, rate and clip."""

import pytest
from pytest import approx

from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import apply, patched, read, refused

ADAM = "optim.AdamW(self.parameters(), lr=self.lr)"


def fitted(configure=f"return {ADAM}", options="max_epochs=2", more="", between="", before=""):
    return f"""{before}
# %%
LIGHTNING_MODULE
class Lit(Base):
    def __init__(self):
        super().__init__()
        self.lr = 1e-3
    def configure_optimizers(self):
        {configure}
    {more}
lit, trainer = Lit(), L.Trainer({options}, **quiet)
{between}
trainer.fit(lit, loader)
"""


def test_a_schedule_takes_its_length_from_the_modules_own_trainer():
    assert "self.trainer.estimated_stepping_batches" in patched("cosine-decay", fitted())[-1]


def test_a_scheduler_that_is_stepped_now_and_then_is_replaced():
    configure = f"""opt = {ADAM}
        decay = optim.lr_scheduler.CosineAnnealingLR(opt, 20)
        return [opt], [{{"scheduler": decay, "interval": "step", "frequency": 5}}]"""
    rates = train(patched("cosine-decay", fitted(configure), min_lr_ratio=0)).run.rates
    assert rates[-1] < 0.02 * rates[0]


GROWING = "callbacks=[L.pytorch.callbacks.GradientAccumulationScheduler({1: 4})]"


@pytest.mark.parametrize(
    ("code", "why"),
    [
        (fitted(options="max_epochs=-1"), "no bound"),
        (fitted(options="max_time='00:01:00:00'"), "no bound"),
        (fitted(options=f"max_epochs=2, {GROWING}"), "leaves this out"),
        (fitted(more="def lr_scheduler_step(self, scheduler, metric): pass"), "itself"),
    ],
)
def test_a_decay_is_refused_where_its_clock_cannot_be_told(code, why):
    refused("cosine-decay", code, why)


def test_a_fused_optimizer_is_not_clipped_under_mixed_precision():
    fused = "return optim.AdamW(self.parameters(), fused=True)"
    refused("clip-grad-norm", fitted(fused, "precision='bf16-mixed'"), "fused")
    refused("mixed-precision", fitted(fused, "gradient_clip_val=1"), "fused")
    assert read(patched("clip-grad-norm", fitted(fused)), "max_grad_norm") == 1


def test_the_tuner_does_not_overwrite_a_rate_that_is_set():
    code = fitted(between="L.pytorch.tuner.Tuner(trainer).lr_find(lit, loader, num_training=25)")
    assert read(code) == "unknown"
    outcome, result = apply("set-lr", code, lr="5e-4")
    assert "lr=5e-4" in result[-1] and "lr_find" in " ".join(outcome.warnings)


def test_old_versions_get_what_they_accept():
    code = fitted(before="!pip install pytorch-lightning==1.2.0")
    result = patched("cosine-decay", code)
    assert "estimated_stepping_batches" not in result[-1]
    assert train([result[0], result[-1]]).run.rates[-1] == approx(1e-4, rel=0.1)
    refused("cosine-decay", code.replace("lit, loader", "lit, data"), "pytorch-lightning 1.6")
    assert "precision=16" in patched("mixed-precision", code, precision="fp16")[-1]


def test_lightnings_default_length_is_not_taken_for_the_runs():
    refused("cosine-decay", fitted(options="devices=1"), "Give the trainer max_epochs")


STEPPED = f"""opt = {ADAM}
        decay = optim.lr_scheduler.LinearLR(opt, 1.0, 0.0, total_iters=20)
        return [opt], [{{"scheduler": decay, "interval": "step", "name": "rate"}}]"""


def test_a_scheduler_that_is_stepped_each_step_keeps_its_name_and_its_options():
    result = patched("cosine-decay", fitted(STEPPED))
    assert "decay = optim.lr_scheduler.LambdaLR(opt, lr_factor)" in result[-1]
    assert '"name": "rate"' in result[-1]
    assert_schedule(train(result).run.rates, 1e-3, 0)


def test_with_no_bound_a_decay_keeps_the_length_of_the_old_one():
    result = patched("cosine-decay", fitted(STEPPED, options="devices=1"))
    result[-1] = result[-1].replace("devices=1", "max_steps=30")
    assert_schedule(train(result).run.rates, 1e-3, 0, total=20)


def test_a_module_that_is_made_anew_gets_the_automatic_rate():
    assert read(patched("fix-stuck-loss", fitted().replace("1e-3", "1e-5"))) == 3e-4
