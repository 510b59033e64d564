"""What each recipe claims, as a check on the runs before and after it.

A check's message up to its first colon is the kind of the fault.
"""

import math
from dataclasses import dataclass
from itertools import takewhile

import torch
from pytest import approx

from tests.generated.notebooks import compose, text_of
from tests.generated.observing import Observation, observe
from tests.harness.expectations import assert_clipped, assert_ramp, assert_schedule, warmup_of

PEAK, CLIP, WARMUP, WINDOW, SMOOTHING = 0.004, 0.3, 4, 4, 0.15
EPOCHS = 5  # of every generated notebook


@dataclass
class Pair:
    habits: dict
    outcome: object
    cells: list  # as patched
    before: Observation
    after: Observation

    @property
    def runs(self):
        return list(zip(self.before.runs, self.after.runs, strict=True))

    @property
    def loops(self):
        """The runs afterwards, in groups that share a loop."""
        size = 2 if self.habits.get("optimizer") == "two" and len(self.after.runs) > 1 else 1
        return [self.after.runs[at : at + size] for at in range(0, len(self.after.runs), size)]

    @property
    def is_own_loop(self):
        return self.habits.get("framework") in (None, "accelerate")

    def length_of(self, run):
        """The steps that a decay spans: the run's, unless the report says it kept the old ones."""
        if any("the schedule's own length" in step.detail for step in self.outcome.steps):
            return eval(text_of("total", self.habits), self.before.variables)
        return len(run.updates)

    def is_warned_of(self, word):
        return any(word in warning for warning in self.outcome.warnings)


def same_length(pair):
    old, new = ([len(run.updates) for run in side.runs] for side in (pair.before, pair.after))
    assert new == old, f"the number of steps changed: {old} to {new}"


def same_training(pair):
    same_length(pair)
    for old, new in pair.runs:
        assert _same_weights(old.updates[-1], new.updates[-1]), "it trains to other weights"


def peak_is_set(pair):
    same_length(pair)
    for loop in pair.loops:
        peak = max(rate for run in loop for rate in run.rates)
        assert peak == approx(PEAK, rel=0.06), f"the peak is off: {peak}"


def is_clipped(pair):
    same_length(pair)
    for loop in pair.loops:
        # What the notebook's own clip takes in stays its choice.
        if pair.after.clips_more and "clip_grad_norm_" in "".join(compose(pair.habits)):
            assert all(each.used_norm < 1.01 * CLIP for each in loop[0].updates), "not clipped"
        else:
            _as("not clipped", assert_clipped, loop, CLIP)


def warms_up(pair):
    same_length(pair)
    for old, new in pair.runs:
        rates = new.rates
        # A plateau stays, and may cut the rate in the ramp. So may a cosine that runs past its end.
        kind, lowest = pair.habits.get("schedule"), old.rates.index(min(old.rates))
        rises_again = kind == "cosine by epoch" and max(old.rates[lowest:]) > 0.9 * max(old.rates)
        if kind == "plateau" or (rises_again and lowest):
            rates = [
                now / was for now, was in zip(new.rates, old.rates[: WARMUP + 1], strict=False)
            ]
        _as(f"no such warmup: {_shown(new)}", assert_ramp, rates, WARMUP, start=0.4)


def decays(shape, floor):
    def check(pair):
        same_length(pair)
        for _, new in pair.runs:
            rates = [each.rates[0] for each in new.updates]  # A later group starts on its own.
            decay = rates[rates.index(max(rates)) :]
            total = pair.length_of(new) - (len(rates) - len(decay))
            _as("the decay is off", assert_schedule, decay, decay[0], 0, floor, shape, total, 2)
        resumes_at_its_rate(pair)

    return check


def is_unstuck(pair):
    is_clipped(pair)
    for _, new in pair.runs:
        assert new.smoothings <= {0.0}, "smoothing is left"
        wanted = max(new.rates), WARMUP, 0.1, "cosine", pair.length_of(new)
        _as("the schedule is off", assert_schedule, new.rates, *wanted, slack=2)
    peak_is_set(pair)
    resumes_at_its_rate(pair)


def resumes_at_its_rate(pair):
    """Where the notebook resumes by itself, and its checkpoint held all that sets the rate."""
    style = pair.habits.get("checkpoint")
    is_whole = style == "resumes" or (style == "resumes by name" and "schedule" not in pair.habits)
    # Its own checkpoint has no history, so it cannot resume even as it was.
    is_whole &= pair.habits.get("evaluation") != "history is read"
    is_whole &= pair.habits.get("schedule") != "function of a count"  # which it does not save
    if is_whole and not {"accumulation", "turns", "data", "shape", "optimizer"} & {*pair.habits}:
        whole, rest = pair.after.runs[0], _resumed(pair).runs[0]
        is_right = rest.rates == approx(whole.rates[-len(rest.rates) :])
        assert is_right or pair.is_warned_of("checkpoint"), (
            f"resumes at other rates: {_shown(rest)}"
        )


def is_smoothed(pair):
    same_length(pair)
    if pair.habits.get("framework") != "transformers":  # It smooths without `cross_entropy`.
        assert all(SMOOTHING in new.smoothings for _, new in pair.runs), "not smoothed"


def accumulates(pair):
    per_turn = 2 if pair.habits.get("loss") == "two backward passes" else 1
    for old, new in pair.runs:
        # A step with no gradients moves nothing, and ends no window.
        was, now = ([u.backward_passes for u in run.updates if u.raw_norm] for run in (old, new))
        shown = f"{was} to {now}"
        # A trainer ends a window with the epoch, however short that is.
        is_whole_epochs = not pair.is_own_loop and now == [sum(was) // EPOCHS] * EPOCHS
        is_short_epoch = is_whole_epochs and now[0] < WINDOW * per_turn
        first = now[0] if new.updates[0].raw_norm else new.updates[0].backward_passes
        assert WINDOW * per_turn in (now[0], first) or is_short_epoch, (
            f"the first window is off: {shown}"
        )
        has_epochs = pair.is_own_loop and pair.habits.get("shape") != "counts steps"
        if pair.habits.get("accumulation") == "flushed after the loop" and has_epochs:
            assert sum(now) == sum(was) and max(now) == now[0], f"the flush is off: {shown}"
        if "accumulation" not in pair.habits:
            assert max(now) <= WINDOW * per_turn, f"a window is too long: {shown}"
            is_bounded = pair.habits.get("length") == "steps" and pair.is_warned_of("max_steps")
            is_rounded = pair.habits.get("length") == "part of the data"
            is_same = 0 <= sum(was) - sum(now) < WINDOW * per_turn
            assert is_same or is_bounded or is_rounded, f"it trains on other data: {shown}"
        is_fitted = not pair.is_warned_of("does not follow the accumulation")
        if is_fitted and old.rates[-1] < 0.1 * max(old.rates) and len(now) > 6:
            assert new.rates[-1] < 0.4 * max(new.rates), f"the decay does not end: {_shown(new)}"


def guards(pair):
    """A run that diverges by itself is meant to train otherwise from there on."""
    same_length(pair)
    for old, new in pair.runs:
        sound = list(takewhile(lambda each: math.isfinite(each.raw_norm), old.updates))
        last = len(sound) - 1
        assert _same_weights(old.updates[last], new.updates[last]), "it trains to other weights"
        if len(sound) < len(old.updates):
            assert new.updates[-1].weights.isfinite().all(), "the weights are not kept finite"


def is_averaged(pair):
    same_training(pair)
    steps = [len(loop[0].updates) for loop in pair.loops]
    updates = list(pair.after.averaged.values())
    assert updates == steps, f"the average misses steps: {updates} of {steps}"


def is_logged(pair):
    same_training(pair)
    if pair.is_own_loop:
        steps = sum(len(loop[0].updates) for loop in pair.loops)
        assert len(pair.after.logged) == steps, f"steps are not logged: {len(pair.after.logged)}"


def resumes(pair):
    same_training(pair)
    if pair.outcome.status == "changed" and not pair.is_warned_of("save_steps"):
        rest = _resumed(pair)
        whole, last = pair.after.runs[-1], rest.runs[-1]
        taken = [sum(len(run.updates) for run in side.runs) for side in (rest, pair.after)]
        assert taken[0] < taken[1], "it starts afresh"
        assert last.rates == approx(whole.rates[-len(last.rates) :]), "resumes at other rates"
        is_same = _same_weights(whole.updates[-1], last.updates[-1])
        assert is_same or not pair.is_own_loop, "resumes to other weights"


def stops_early(pair):
    if pair.is_own_loop and pair.habits.get("shape") != "folds":
        losses = pair.before.evaluations
        stalled = (n for n in range(3, len(losses) + 1) if min(losses[:n]) == min(losses[: n - 2]))
        wanted, epochs = next(stalled, len(losses)), len(pair.after.evaluations)
        assert epochs == wanted, f"stops at the wrong epoch: {epochs}, on {losses}"


def runs_in_bf16(pair):
    same_length(pair)
    assert torch.bfloat16 in pair.after.dtypes, "no layer runs in bf16"


def spares_vectors(pair):
    same_length(pair)
    for old, new in pair.runs:
        was, now = _options(old, "weight_decay"), _options(new, "weight_decay")
        if pair.habits.get("framework") != "transformers":
            assert now == sorted((dim, value * (dim > 1)) for dim, value in was), f"decays: {now}"
        assert new.rates == approx(old.rates), "the rates changed"


def speeds_up_the_head(pair):
    same_length(pair)
    for _, new in pair.runs:
        rates = new.updates[warmup_of(new)].rates
        assert max(rates) > 2 * min(rates), f"the head has no rate of its own: {rates}"


def repeats(pair):
    same_length(pair)
    again = observe(pair.cells, seed=1).runs[-1]
    assert _same_weights(again.updates[-1], pair.after.runs[-1].updates[-1]), "does not repeat"


def uses_tf32(pair):
    same_training(pair)
    assert pair.after.tf32, "TF32 is off"


# Each recipe's parameters, and its check.
CLAIMS = {
    "set-lr": ({"lr": PEAK}, peak_is_set),
    "clip-grad-norm": ({"max_grad_norm": CLIP}, is_clipped),
    "warmup": ({"warmup_steps": WARMUP}, warms_up),
    "cosine-decay": ({"min_lr_ratio": 0.2}, decays("cosine", 0.2)),
    "linear-decay": ({"min_lr_ratio": 0.0}, decays("linear", 0.0)),
    "label-smoothing": ({"label_smoothing": SMOOTHING}, is_smoothed),
    "fix-stuck-loss": ({"lr": PEAK, "max_grad_norm": CLIP, "warmup_steps": WARMUP}, is_unstuck),
    "grad-accumulation": ({"accumulation": WINDOW}, accumulates),
    "checkpoint-resume": ({"every": 5}, resumes),
    "early-stopping": ({"patience": 2}, stops_early),
    "ema": ({}, is_averaged),
    "guard-non-finite": ({}, guards),
    "log-metrics": ({}, is_logged),
    "mixed-precision": ({}, runs_in_bf16),
    "no-decay-groups": ({}, spares_vectors),
    "split-lr": ({}, speeds_up_the_head),
    "set-seed": ({}, repeats),
    "tf32": ({}, uses_tf32),
}


def _resumed(pair):
    steps = sum(len(run.updates) for run in pair.after.runs)
    return observe(pair.cells, cut_after=steps * 3 // 4)


def _options(run, name):
    groups = run.optimizer.param_groups
    return sorted((p.dim(), group.get(name, 0)) for group in groups for p in group["params"])


def _same_weights(one, other):
    return torch.allclose(one.weights, other.weights, atol=1e-5, equal_nan=True)


def _shown(run):
    return " ".join(f"{rate / max(run.rates):.2f}" for rate in run.rates)


def _as(kind, check, *args, **kwargs):
    try:
        check(*args, **kwargs)
    except AssertionError as error:
        raise AssertionError(f"{kind}: {error}") from None
