"""What `warmup_steps: auto` comes to: a sound warmup stays, and any other follows the run."""

from __future__ import annotations

from nbpatch.analysis.numeric import compute, unknown_leaves, walk
from nbpatch.analysis.operators import operate
from nbpatch.analysis.values import Const, NewLiteral, Ref, Value, signature
from nbpatch.model.settings import AUTO_WARMUP_SHARE, LONGEST_AUTO_WARMUP, WARMUP_STEPS
from nbpatch.training.sizes import Sizes

SOUND_SHARES = (0.01, 0.25)  # of the run
LEAST_BLIND_SHARE = 0.02  # for a warmup that was chosen with no length in view
HARMLESS_STEPS = 500  # a fixed warmup that is kept where the run's length is not known
SIZES_TRIED = (100, 10_000, 1_000_000)  # for data whose size is not in the code
KEPT = "auto: the notebook's own warmup stays"
RULE = f"auto: {LONGEST_AUTO_WARMUP}, or a tenth of the run if that is less"


def is_sound(warmup: Value, total: Value | None, sizes: Sizes, is_blind: bool = False) -> bool:
    steps, length = sizes.number(warmup), sizes.number(total)
    least, most = LEAST_BLIND_SHARE if is_blind else SOUND_SHARES[0], SOUND_SHARES[1]
    if steps is not None:
        if length is None:
            return 1 < steps <= HARMLESS_STEPS
        return min(least * length, LONGEST_AUTO_WARMUP) <= steps <= most * length and steps > 1
    if isinstance(warmup.root, Ref):
        return True  # set in a module that cannot be read, so nothing speaks against it
    # A formula is sound if it follows the length.
    leaves = unknown_leaves([warmup, *filter(None, [total])]).values()
    if not total or not {signature(each) for each in walk([warmup])} & set(unknown_leaves([total])):
        return False
    trials = ({leaf: size for group in leaves for leaf in group} for size in SIZES_TRIED)
    pairs = [(compute(warmup, given), compute(total, given)) for given in trials]
    are_numbers = all(isinstance(each, int | float) for pair in pairs for each in pair)
    return are_numbers and pairs[-1][0] > 1 and all(ramp <= most * whole for ramp, whole in pairs)


def auto_warmup(
    total: Value,
    sizes: Sizes,
    present: Value | None = None,
    as_number: bool = True,
    is_blind: bool = False,
) -> tuple[Value, str]:
    """The warmup, and the reason for it. A formula stays right when the run is made shorter."""
    if present and is_sound(present, total, sizes, is_blind):
        return present, KEPT
    steps = sizes.number(total)
    reason = RULE if steps is None else f"{RULE}; the run has {int(steps):,} steps"
    if steps is not None and as_number:
        warmup = min(LONGEST_AUTO_WARMUP, int(steps) // AUTO_WARMUP_SHARE)
        return NewLiteral(warmup, str(warmup), WARMUP_STEPS), reason
    longest: Value = Const(LONGEST_AUTO_WARMUP)
    if steps is None and present and HARMLESS_STEPS < (present.number or 0) < LONGEST_AUTO_WARMUP:
        longest, reason = present, "auto: the notebook's own, or a tenth of the run if that is less"
    return operate("min", longest, operate("FloorDiv", total, Const(AUTO_WARMUP_SHARE))), reason


def meant_warmup(meant: Value, total: Value, sizes: Sizes) -> tuple[Value, str] | None:
    """Where the notebook has a setting for it that nothing read. It is never more than is sound."""
    reason = "auto: the notebook's own setting, which nothing read"
    if sizes.number(total) is not None:
        return (meant, reason) if is_sound(meant, total, sizes) else None
    if not 1 < (meant.number or 0) <= LONGEST_AUTO_WARMUP:
        return None
    tenth = operate("FloorDiv", total, Const(AUTO_WARMUP_SHARE))
    return operate("min", meant, tenth), f"{reason}, or a tenth of the run if that is less"
