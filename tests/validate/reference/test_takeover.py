import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbpatch.model.errors import Refusal
from nbpatch.validate.reference.settings import TrainerSettings
from nbpatch.validate.reference.takeover import take_over
from tests.validate.reference.builders import CPU, TINY, UNKNOWN, summary, tiny_task, train


def taken(run, other=None):
    result, account = take_over(run, TINY, CPU, other)
    return result, {entry.setting: entry for entry in account}


def test_known_settings_are_taken_as_they_are():
    curve = (0.0, 1.0, 0.5)
    values = {"max_grad_norm": 0.5, "label_smoothing": 0.1, "accumulation": 2}
    result, account = taken(
        summary(rate_curve=curve, lr=1e-3, weight_decay=[0.1, 0], betas=[0.9, 0.95], **values)
    )
    assert result == TrainerSettings(
        rates=(1e-3,), curve=curve, weight_decays=(0.1, 0.0), betas=(0.9, 0.95), **values
    )
    assert {entry.status for entry in account.values()} == {"taken"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_grad_norm", UNKNOWN),
        ("schedule", UNKNOWN),
        ("warmup_steps", UNKNOWN),
        ("precision", UNKNOWN),
        ("schedule", "plateau"),
        ("label_smoothing", 2),
        ("betas", [0.9, 1.5]),
        ("weight_decay", -1),
        ("accumulation", "auto"),
    ],
)
def test_what_cannot_be_taken_over_is_listed_and_left_at_its_default(name, value):
    result, account = taken(summary(lr=1e-3, **{name: value}))
    assert [entry.setting for entry in account.values() if entry.status == "not taken"] == [name]
    assert account[name].why
    assert result == taken(summary(lr=1e-3))[0]


def test_an_unknown_rate_is_not_guessed():
    with pytest.raises(Refusal, match=r"it comes from an import.\n.*set-lr"):
        taken(summary(lr=UNKNOWN))


@pytest.mark.parametrize(
    ("dotted", "used", "status"),
    [
        *(
            (f"torch.optim.{name}", name, "taken")
            for name in ("Adam", "Adamax", "NAdam", "RAdam", "Adagrad", "Adadelta", "Adafactor")
        ),
        *((f"torch.optim.{name}", name, "taken") for name in ("SGD", "ASGD", "RMSprop", "Rprop")),
        ("torch.optim.Muon", "Muon", "adapted"),
        ("bitsandbytes.optim.PagedAdamW8bit", "AdamW", "adapted"),
        ("torch.optim.SparseAdam", "Adam", "adapted"),
        ("lion_pytorch.Lion", "AdamW", "not taken"),
        ("torch.optim.LBFGS", "AdamW", "not taken"),
    ],
)
def test_an_optimizer_or_its_stand_in_trains(dotted, used, status):
    result, account = taken(summary(dotted, lr=1e-3, weight_decay=0.01, momentum=0.9))
    assert (result.optimizer, account["optimizer"].status) == (used, status)
    trace = train(tiny_task(), result, steps=3)
    assert trace.heldout_loss < trace.initial_loss


def test_a_schedule_known_by_its_numbers_keeps_its_shape_when_compressed():
    run = summary(lr=1, schedule="cosine", warmup_steps=2000, total_steps=10_000, min_lr_ratio=0.1)
    factors = taken(run)[0].factors(100)
    assert factors[:20] == pytest.approx([(step + 0.5) / 20 for step in range(20)], abs=0.01)
    assert (factors[60], factors[-1]) == pytest.approx((0.54, 0.1), abs=0.01)


def test_a_run_of_unknown_length_borrows_it_from_across_the_patch_or_says_that_it_assumed():
    run = summary(lr=1, warmup_steps=500, total_steps=UNKNOWN)
    assert taken(run, summary(total_steps=1000))[0].factors(2) == pytest.approx([0.5, 1])
    assert "assumed" in taken(run)[1]["warmup_steps"].why


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=2, max_size=40), st.integers(1, 100))
def test_compression_keeps_the_area_under_the_curve(curve, steps):
    factors = TrainerSettings(rates=(1.0,), curve=tuple(curve)).factors(steps)
    area = (sum(curve) - (curve[0] + curve[-1]) / 2) / (len(curve) - 1)
    assert len(factors) == steps
    assert statistics.fmean(factors) == pytest.approx(area)
