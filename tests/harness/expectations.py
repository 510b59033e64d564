"""What a recorded run must look like after each recipe."""

import itertools
import math

from pytest import approx

DECAYS = {
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
    "constant": lambda progress: 1,
}


def assert_schedule(rates, peak, warmup, floor=0.1, shape="cosine", total=None, slack=1):
    """People count steps from 0 or from 1, so each rate may lie anywhere between the two."""
    total = total or len(rates)

    def ideal(step, end):
        if step < warmup:
            return max(step, 0) / warmup if warmup else 1
        decay = DECAYS[shape](min(1, (step - warmup) / max(1, end - warmup)))
        return floor + (1 - floor) * decay

    shares = [rate / peak for rate in rates]
    shown = " ".join(f"{share:.2f}" for share in shares)
    assert max(shares) == approx(1, rel=0.005), f"peak is off: {shown}"
    for step, share in enumerate(shares):
        near = itertools.product((step - 1, step, step + 1), (total - slack, total + slack))
        bounds = [ideal(*each) for each in near]
        assert min(bounds) - 0.005 <= share <= max(bounds) + 0.005, f"step {step}: {shown}"


def assert_ramp(rates, warmup, start=0.25):
    """A decay that is already there may bend the ramp, but the top stays where it was asked."""
    top = rates.index(max(rates))
    assert abs(top - warmup) <= 1, f"peaks at step {top}"
    assert rates[0] <= start * rates[top]
    assert all(rate <= following for rate, following in itertools.pairwise(rates[: top + 1]))


def assert_clipped(runs, limit):
    """Optimizers of one loop may be clipped together or each alone."""
    for step, updates in enumerate(zip(*(run.updates for run in runs), strict=False)):
        raw = math.hypot(*(update.raw_norm for update in updates))
        together = [update.raw_norm * min(1, limit / (raw or 1)) for update in updates]
        alone = [min(update.raw_norm, limit) for update in updates]
        used = [update.used_norm for update in updates]
        assert used in (approx(together, rel=2e-3), approx(alone, rel=2e-3)), f"step {step}"
        assert all(update.drift < 1e-4 for update in updates), f"step {step}: not clipped once"


def clip_of(run):
    """The norm that a run's gradients were cut to, or infinity."""
    cut = [each.used_norm for each in run.updates if each.used_norm < 0.999 * each.raw_norm]
    return max(cut, default=math.inf)


def warmup_of(run):
    return run.rates.index(max(run.rates))


def assert_same_otherwise(before, after):
    """No core recipe changes a run's length, its groups' ratios or the optimizer's options."""
    assert len(after.updates) == len(before.updates), "the number of steps changed"
    assert type(after.optimizer).__name__ == type(before.optimizer).__name__
    assert after.option("weight_decay") == before.option("weight_decay")
    assert after.option("eps") == before.option("eps")
    old, new = (run.updates[warmup_of(run)].rates for run in (before, after))
    assert [rate / max(new) for rate in new] == approx([rate / max(old) for rate in old], rel=1e-3)
