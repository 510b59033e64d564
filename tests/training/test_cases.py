"""Every core recipe on every notebook in `cases/`, judged by running it before and after."""

import math
from zlib import crc32

import pytest
from pytest import approx

from tests.harness.expectations import (
    assert_clipped,
    assert_ramp,
    assert_same_otherwise,
    assert_schedule,
    clip_of,
    warmup_of,
)
from tests.harness.patching import applied, unchanged
from tests.harness.snippets import cells, inspect, patched
from tests.training.catalogue import load_cases

CASES = load_cases()
PEAK, CLIP, WARMUP = 0.004, 0.6, 6


# Every case gets the recipes together. Alone, a recipe runs where it could act differently.
ALONE = {
    "loops": [],
    "gates": [],
    "habits": [],
    "mistimed": [],
    "streams": ["cosine-decay"],
    "gradients": ["clip-grad-norm"],
    "losses": ["label-smoothing"],
    "settings": ["set-lr"],
    "schedulers": ["set-lr", "warmup", "cosine-decay"],
    "own_schedules": ["set-lr", "warmup", "cosine-decay"],
}


def each_case(recipe):
    def applies(case):
        alone = ALONE.get(case.name.partition("/")[0], [recipe])
        return recipe in (case.only or ["fix-stuck-loss", "inspect", *alone])

    def parameter(case):
        """A fixed fifth runs by default."""
        in_sample = crc32(f"{case.name} {recipe}".encode()) % 5 == 0
        return pytest.param(case, id=case.name, marks=() if in_sample else pytest.mark.matrix)

    return pytest.mark.parametrize("case", [parameter(case) for case in CASES if applies(case)])


def outcomes(case, recipe, **arguments):
    """The chosen runs before and after a recipe, in groups that share a loop."""
    arguments |= {"run": case.run, "files": case.files}
    if recipe in case.refuses:
        unchanged(recipe, cells(case.code), "refused", **arguments)
        return []
    before, after = case.original, case.train(applied(recipe, cells(case.code), **arguments)[1])
    for expression in case.kept:
        assert eval(expression, after.variables) == eval(expression, before.variables), expression
    chosen = []
    for number, (old, new) in enumerate(zip(before.runs, after.runs, strict=True), 1):
        if isinstance(case.run, int) and number != case.run:
            assert (new.rates, new.smoothings) == (old.rates, old.smoothings), "another run changed"
            assert clip_of(new) == approx(clip_of(old), rel=1e-3), "another run changed"
        else:
            assert_same_otherwise(old, new)
            chosen.append((old, new))
    groups = [chosen] if case.together else [[pair] for pair in chosen]
    return [tuple(zip(*group, strict=True)) for group in groups]


def peak_of(runs):
    return max(max(run.rates) for run in runs)


@each_case("fix-stuck-loss")
def test_fix_stuck_loss(case):
    arguments = {"lr": PEAK, "max_grad_norm": CLIP, "warmup_steps": WARMUP, **case.length}
    for olds, news in outcomes(case, "fix-stuck-loss", **arguments):
        assert_clipped(news, CLIP)
        for old, new in zip(olds, news, strict=True):
            peak = PEAK * max(old.rates) / peak_of(olds)
            assert_schedule(new.rates, peak, WARMUP, total=case.total, slack=case.slack)
            assert new.smoothings == ({0.0} if old.smoothings else set())


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.patched_twice], ids=lambda case: case.name
)
def test_a_patched_notebook_takes_other_values(case):
    first = patched("fix-stuck-loss", case.code, lr=PEAK, warmup_steps=WARMUP)
    second = patched("fix-stuck-loss", first, warmup_steps=9, min_lr_ratio=0.3, lr=0.002)
    assert_schedule(case.train(second).run.rates, 0.002, 9, floor=0.3)


@each_case("set-lr")
def test_set_lr(case):
    for olds, news in outcomes(case, "set-lr", lr=PEAK):
        assert peak_of(news) == approx(PEAK, rel=0.02)
        for old, new in zip(olds, news, strict=True):
            scaled = [rate * PEAK / peak_of(olds) for rate in old.rates]
            assert new.rates == approx(scaled, abs=0.1 * PEAK), "the schedule's shape changed"
            assert new.smoothings == old.smoothings


@each_case("clip-grad-norm")
def test_clip_grad_norm(case):
    for olds, news in outcomes(case, "clip-grad-norm", max_grad_norm=CLIP):
        assert_clipped(news, CLIP)
        assert [run.smoothings for run in news] == [run.smoothings for run in olds]
        assert peak_of(news) == peak_of(olds)


@each_case("label-smoothing")
def test_label_smoothing(case):
    for olds, news in outcomes(case, "label-smoothing", label_smoothing=0.15):
        assert all(run.smoothings == {0.15} for run in news)
        assert peak_of(news) == peak_of(olds)


@each_case("warmup")
def test_warmup(case):
    for olds, news in outcomes(case, "warmup", warmup_steps=WARMUP):
        for old, new in zip(olds, news, strict=True):
            assert_ramp(new.rates, WARMUP)
            assert case.peak_follows_warmup or max(new.rates) == approx(max(old.rates), rel=0.2)
            decays = [run.rates[-1] < 0.99 * max(run.rates) for run in (old, new)]
            assert decays[1] == decays[0], "the decay came or went"


@each_case("cosine-decay")
def test_cosine_decay(case):
    for olds, news in outcomes(case, "cosine-decay", min_lr_ratio=0.2, **case.length):
        for old, new in zip(olds, news, strict=True):
            assert abs(warmup_of(new) - warmup_of(old)) <= 1, "the warmup changed"
            assert max(new.rates) == approx(max(old.rates), rel=0.02), "the peak changed"
            decay, start = new.rates[warmup_of(new) :], warmup_of(new)
            total = case.total and case.total - start
            assert_schedule(decay, decay[0], 0, 0.2, total=total, slack=case.slack)


@each_case("inspect")
def test_inspect_agrees_with_the_run(case):
    summary, run = inspect(case.code, case.files).runs[0], case.original.runs[0]
    said = {
        name: reading.value if reading.status == "found" else reading.status
        for name, reading in summary.settings.items()
    }
    clip, warmup = clip_of(run), warmup_of(run)
    seen = {
        "lr": approx(peak_of(case.original.runs if case.together else [run]), rel=0.02),
        "max_grad_norm": "absent" if clip == math.inf else approx(clip, rel=1e-3),
        "label_smoothing": max(run.smoothings, default=0) or "absent",
        "warmup_steps": approx(warmup, abs=1) if warmup else "absent",
        "total_steps": approx(case.total or len(run.updates), abs=case.slack),
    }
    assert {name: said[name] for name in case.reads} == case.reads
    judged = {*seen, "schedule"} - case.reads.keys()
    assert {name for name in judged if said[name] == "unknown"} == set(case.unknown)
    for name in judged - set(case.unknown):
        value = max(said[name]) if isinstance(said[name], list) else said[name] or "absent"
        if name == "schedule":
            assert (value == "absent") == (len(set(run.rates[warmup:])) == 1), name
        else:
            assert value == seen[name], name
