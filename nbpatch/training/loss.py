"""What a loss is made of: label smoothing, and the precision that it is worked out in."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.analysis.numeric import sources, walk
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import Alias, Call, Const, Op, Ref, Unknown, Value, as_call
from nbpatch.training.known.signature import argument
from nbpatch.training.program import Program
from nbpatch.training.setting import Setting, absent, found, traced, unknown

_OPTIONS = "weight, size_average, ignore_index, reduce, reduction, label_smoothing=0.0"
# Each cross-entropy's signature, and the parameter that smooths it.
CROSS_ENTROPIES = {
    "cross_entropy": (f"input, target, {_OPTIONS}", "label_smoothing"),
    "CrossEntropyLoss": (_OPTIONS, "label_smoothing"),
    "LabelSmoothingCrossEntropy": ("smoothing=0.1", "smoothing"),
}
ONES = ("ones", "ones_like")
DTYPES = {"bfloat16": "bf16", "float16": "fp16", "half": "fp16", "float32": "fp32"}


class Loss:
    """`results` are the values that are backpropagated; what is older than `since` is no part."""

    def __init__(self, program: Program, results: Iterable[Value], since: int) -> None:
        self.program = program

        def stops(root: Value) -> bool:
            is_old = isinstance(root, Call) and root.time < since
            return is_old or bool(_criteria(root))

        self.parts = list(dict.fromkeys(part for each in results for part in sources(each, stops)))
        self.calls = [part for part in self.parts if isinstance(part, Call) and part.time >= since]
        self.criteria = list(dict.fromkeys(each for part in self.parts for each in _criteria(part)))

    @property
    def amounts(self) -> list[Value]:
        entropies = [call for call in self.criteria if call.short_name in CROSS_ENTROPIES]
        return [amount for call in entropies if (amount := _amount(call))]

    @property
    def stray(self) -> Call | None:
        """A smoothed cross-entropy that is made, and then used in a way that is not followed."""
        made = [call for call in self.program.calls("CrossEntropyLoss") if call.moment.live]
        smoothed = [call for call in made if (amount := _amount(call)) and amount.number != 0]
        if self.criteria or not smoothed:
            return None
        followed = {
            each for call in self.program.trace.calls if not call.name for each in _criteria(call)
        }
        return next((call for call in smoothed if call not in followed), None)

    @property
    def by_hand(self) -> list[Value]:
        """The `s` of `1 - s`, in a function that takes a log-softmax."""
        scopes = {call.moment.scope for call in self.calls if call.short_name == "log_softmax"}
        nearby = [call for call in self.program.trace.calls if call.moment.scope in scopes]
        names = {call.short_name for call in nearby}
        if not scopes or ("kl_div" in names and "fill_" not in names):
            return []
        in_place = [
            each for call in nearby if call.short_name.endswith("_") for each in call.arguments
        ]
        return [
            part.operands[1]
            for part in walk([*self.parts, *in_place])
            if isinstance(part, Op)
            and part.name == "Sub"
            and part.operands[0].number == 1
            and isinstance(part.operands[1], Alias)
            and isinstance(part.operands[1].root, Const)
            and 0 <= (part.operands[1].number or 0) < 0.5
        ]

    @property
    def passed_on(self) -> list[Value]:
        """What an external loss function is given as `label_smoothing`."""
        given = (call.keywords.get("label_smoothing") for call in self.calls if _leaves_torch(call))
        return [] if self.criteria else [amount for amount in given if amount]

    @property
    def soft_target(self) -> Value | None:
        """The 0.9 of `0.9 * torch.ones(n)` or `torch.full(size, 0.9)`, given to a criterion."""
        calls = (part for part in self.parts if isinstance(part, Call) and _criteria(part))
        for part in (part for call in calls for each in call.args[1:2] for part in sources(each)):
            factors = list(part.operands) if isinstance(part, Op) and part.name == "Mult" else []
            if isinstance(part, Call) and part.name in ("torch.full", "torch.full_like"):
                factors = part.args[1:2]
            elif not any(getattr(each.root, "short_name", "") in ONES for each in factors):
                continue
            if level := next((each for each in factors if 0.5 < (each.number or 0) < 1), None):
                return level
        return None

    @property
    def unseen(self) -> Value | None:
        """External code that may hold a cross-entropy."""
        if self.criteria:
            return None
        for part in self.parts:
            if isinstance(part, Unknown) or (part in self.calls and _leaves_torch(part)):
                return part
        return None

    def smoothing(self) -> Setting:
        if amounts := self.amounts or self.by_hand or self.passed_on:
            return traced(amounts, zero_is_absent=True)
        if stray := self.stray:
            return unknown("this loss is smoothed, and its use cannot be followed", stray.place)
        if level := self.soft_target:
            return unknown("the targets are softened by hand", level.place)
        if unseen := self.unseen:
            return unknown("the loss depends on code that cannot be read here", unseen.place)
        is_nll = any(call.short_name in ("NLLLoss", "nll_loss") for call in self.calls)
        return absent("NLLLoss has no smoothing" if is_nll else "the loss is no cross-entropy")

    def precision(self) -> Setting:
        # The model's own calls count too: often they alone are under autocast.
        given = [each for call in self.calls for each in call.arguments]
        moments = [each.root.moment for each in (*self.calls, *given)]
        frames = (frame for moment in moments if moment for frame in moment.path)
        for manager in dict.fromkeys(frame.value for frame in frames if frame.kind == "with"):
            casts = [
                root
                for root in manager.alternatives
                if getattr(root, "short_name", "") == "autocast"
            ]
            if casts and isinstance(cast := casts[0], Call):
                enabled = truth(cast.argument_or("enabled", None, True))
                if enabled is None or len(manager.alternatives) > 1:
                    return unknown("autocast is on or off, as the machine allows", cast.place)
                if enabled:
                    return _cast_type(cast)
        return found("fp32", None)


def _amount(entropy: Call) -> Value | None:
    signature, name = CROSS_ENTROPIES[entropy.short_name]
    return entropy.store.get(name) or argument(entropy, signature, name)


def _cast_type(cast: Call) -> Setting:
    dtype = cast.argument("dtype", None if ".cuda." in cast.name else 1)
    if (
        dtype
        and isinstance(dtype.root, Ref)
        and (name := DTYPES.get(dtype.root.name.rpartition(".")[2]))
    ):
        return found(name, cast.place)
    device = Const("cuda") if ".cuda." in cast.name else cast.argument("device_type", 0)
    if not dtype and device and device.known in ("cuda", "cpu"):
        return found("fp16" if device.known == "cuda" else "bf16", cast.place)
    return unknown("autocast's type depends on the machine", cast.place)


def _criteria(root: Value) -> list[Call]:
    """The loss functions, or the constructors of the loss modules, that this is a call of."""
    if not isinstance(root, Call):
        return []
    module = root.receiver if root.short_name == "forward" and root.receiver else root.callee
    made = [root] if root.name else [as_call(each) for each in module.alternatives]
    return [
        call
        for call in made
        if call
        and (
            call.short_name in CROSS_ENTROPIES
            or (call.name.startswith("torch.nn.") and _is_other_loss(call.short_name))
        )
    ]


def _is_other_loss(name: str) -> bool:
    # These two take log-probabilities, around which smoothing is written by hand.
    builds_on_more = name in ("nll_loss", "kl_div", "KLDivLoss")
    return not builds_on_more and (name.lower().endswith("loss") or "cross_entropy" in name)


def _leaves_torch(call: Value) -> bool:
    assert isinstance(call, Call)
    if call.name:
        return not call.name.startswith(("torch.", "numpy.", "einops.", "sum", "next"))
    if call.receiver:
        return "loss" in call.short_name or call.short_name in ("forward", "training_step")
    made = [as_call(each) for each in call.callee.alternatives]
    return not all(maker and maker.name.startswith("torch.nn.") for maker in made)
