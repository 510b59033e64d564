"""Whether a model starts from trained weights."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Op, Value
from nbpatch.training.program import Program

NOT_WEIGHTS = ("Tokenizer", "Processor", "Config", "Extractor", "Scheduler")


def weights_loaded(program: Program, models: Iterable[Value], start: Moment) -> Call | None:
    """The call that loads trained weights into one of the models, before training starts."""
    parts = {part for model in models for part in sources(model)}
    for call in program.calls("load_state_dict"):
        always = not any(frame.kind == "branch" for frame in call.moment.path)
        is_mine = call.receiver and parts.intersection(sources(call.receiver, _is_object))
        if always and is_mine and call.time < start.time:
            return call
    loads = (part for part in parts if isinstance(part, Call) and _loads_weights(part))
    return min(loads, key=lambda call: call.time, default=None)


def _is_object(root: Value) -> bool:
    return not isinstance(root, Op)


def _loads_weights(call: Call) -> bool:
    if (
        call.short_name in ("from_pretrained", "load_from_checkpoint")
        or call.name == "torch.hub.load"
    ):
        return not any(word in call.callee.text for word in NOT_WEIGHTS)
    flag = call.keywords.get("pretrained") or call.keywords.get("weights")
    flag = flag or next((each for each in call.args[:2] if each.known is True), None)
    is_model = (
        call.name.startswith(("torchvision.models.", "timm.")) or "pretrained" in call.keywords
    )
    return bool(is_model and flag and flag.known not in (None, False))
